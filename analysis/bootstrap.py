"""Bootstrap draws of out-of-fold errors that count what the maps learned, with no refit.

A conversation's weight acts on its own error and on its effect as a training row. Each map's λ moves too.
`benchmarks/intervals.py` measures the coverage that the constants here give.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

# Part of an effect is chance likeness between a training row and a test row, which the test row's error
# holds as well. Counted in full it doubles that variance; this share of it restores it, (1 + κ)² / 2 = 1.
PAIRED_SHARE = 2**0.5 - 1
# More for the ceiling, whose interval decides whether there is any signal, and for the rungs that end in a
# map between answers, where the two rows' parts are far from symmetric.
CAUTIOUS_SHARE = 0.8
# The least spread of log λ between samples. Folds share most of their rows, so they can all agree by chance.
_LEAST_SPREAD, _FALLS_FROM_ROWS = 0.35, 300


class FoldEffects(NamedTuple):
    """What one fold's fit owes to chance, by predictor."""

    train: Tensor
    rows: dict[str, Tensor]  # each training row's effect on the fold's summed error
    lambdas: dict[
        tuple[str, str], tuple[float, float]
    ]  # and by map: its log λ, and the error's slope by that


def by_fold(folds: Sequence[FoldEffects], name: str, n: int) -> np.ndarray:
    """Effects (folds, n) about each fold's mean, which is no sampling error; NaN for its test rows."""
    effects = np.full((len(folds), n), np.nan)
    for row, fold in zip(effects, folds, strict=True):
        values = fold.rows[name].cpu().numpy()
        row[fold.train.cpu().numpy()] = values - values.mean()
    return effects


def summed(effects: np.ndarray, paired_share: float) -> np.ndarray:
    """Each row's whole effect (n). What differs from fold to fold depends on the test rows, and is shrunk."""
    totals, counts = np.nansum(effects, 0), (~np.isnan(effects)).sum(0)
    scatter = (counts * np.nansum(effects**2, 0) - totals**2) / np.maximum(counts - 1, 1)
    paired = min(scatter.sum() / (totals @ totals), 1.0) if totals @ totals > 0 else 0.0
    return totals * (1 - paired * (1 - paired_share**2)) ** 0.5


def lambda_errors(folds: Sequence[FoldEffects], name: str, n: int) -> dict[str, float]:
    """By map: how far one standard deviation of its log λ moves the summed error."""
    least, errors = _LEAST_SPREAD * min(1.0, _FALLS_FROM_ROWS / n), {}
    for role in [role for predictor, role in folds[0].lambdas if predictor == name]:
        logs, slopes = np.transpose([fold.lambdas[name, role] for fold in folds])
        errors[role] = max(logs.std(ddof=1) if len(logs) > 1 else 0.0, least) * slopes.sum()
    return errors
