"""Bootstrap draws of out-of-fold errors that include the variance of training, without refitting.

A conversation's weight acts on its own error and on its effect as a training row. Each map's λ varies too.
`benchmarks/intervals.py` measures the coverage that the constants here give.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..resampling import normals
from ..ridge.selection import Choice

# Part of an effect is chance likeness between a training row and a test row, which the test row's error
# holds as well. Counted in full it doubles that variance; this share of it restores it, (1 + κ)² / 2 = 1.
PAIRED_SHARE = 2**0.5 - 1
# More for the ceiling, whose interval decides whether there is any signal, and for the rungs that end in a
# map between answers, where the two rows' parts are far from symmetric.
CAUTIOUS_SHARE = 0.8
# How much more the best log λ varies between samples than between folds, which share most of their rows.
_BETWEEN_SAMPLES = 1.8


class FoldEffects(NamedTuple):
    """How one fold's errors depend on its training sample, by predictor."""

    train: Tensor
    rows: dict[str, Tensor]  # each training row's effect on the fold's summed error
    lambdas: dict[str, np.ndarray]  # what each draw's other values of λ add to that error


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


def lambda_steps(choices: Sequence[Choice], label: str, draws: int) -> np.ndarray:
    """By how many points of the grid (folds, draws) another sample's best λ lies from each fold's choice."""
    steps = np.zeros((len(choices), draws))
    if len(inside := {fold: choice for fold, choice in enumerate(choices) if choice.step}) > 1:
        best = [np.log(choice.strength) + choice.offset * choice.step for choice in inside.values()]
        moves = _BETWEEN_SAMPLES * np.std(best, ddof=1) * normals(label, draws)
        for fold, choice in inside.items():
            steps[fold] = np.round(choice.offset + moves / choice.step)
    return steps
