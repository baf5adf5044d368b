"""From out-of-fold predictions to R², its bootstrap and its null."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .bootstrap import CAUTIOUS_SHARE, PAIRED_SHARE, FoldEffects, by_fold, lambda_errors, summed
from .draws import Draws
from .folds import Fold
from .linalg import centre
from .resampling import bootstrap_weights
from .results import Reduction, r_squared, ratio
from .rows import Rows
from .side import Side
from .spans import Block
from .split import Split
from .unit import Unit

NULL_PERCENTILE = 97.5


def squared_errors(prediction: Rows | Draws, target: Split) -> Tensor:
    """‖y - ŷ‖² (..., test rows)."""
    return (prediction - target.truth).squares()


class Scores:
    """Named predictors' errors on the target cell's `side`. Add each one's folds in order.

    A name that was never added is undefined: None as a number, NaN in an array.
    """

    def __init__(self, unit: Unit, side: Side, ceiling: str = "ceiling") -> None:
        self._unit, self._side, self._ceiling = unit, side, ceiling
        self._errors: defaultdict[str, list[Tensor]] = defaultdict(list)
        self._null_errors: defaultdict[str, list[Tensor]] = defaultdict(list)
        positions = unit.scored.cpu().numpy()
        self._by_id = positions.argsort()
        self._positions = positions[self._by_id]
        self.ids = [unit.ids[position] for position in self._positions]
        self._effects: list[FoldEffects] = []

    def add_all(self, errors: Mapping[str, Tensor]) -> None:
        for name, values in errors.items():
            self._errors[name].append(values)

    def add_effects(self, effects: FoldEffects) -> None:
        self._effects.append(effects)

    def add_all_null(self, errors: Mapping[str, Tensor]) -> None:
        """Errors on the first fold, of one draw (rows) or of many (draws, rows)."""
        for name, values in errors.items():
            self._null_errors[name].append(values.sum(-1).flatten())

    def errors(self, name: str) -> np.ndarray:
        if name not in self._errors:
            return np.full(len(self.ids), np.nan)
        return torch.cat(self._errors[name]).cpu().numpy()[self._by_id]

    @cached_property
    def total_errors(self) -> np.ndarray:
        return self._spread(self._unit.folds).cpu().numpy()[self._by_id]

    def r2(self, name: str) -> float | None:
        return r_squared(self.errors(name).sum(), self.total_errors.sum()) if name in self._errors else None

    def first_fold_r2(self, name: str) -> float | None:
        if name not in self._errors:
            return None
        return r_squared(float(self._errors[name][0].sum()), self._first_fold_total)

    def draws(self, name: str) -> np.ndarray:
        """Bootstrap R² (draws)."""
        unit, count = self._unit, self._unit.settings.bootstrap_draws
        if name not in self._errors or not count:
            return np.full(count, np.nan)
        terms = np.stack([self._training_effects(name), np.zeros(unit.n)])
        terms[:, self._positions] += self.errors(name), self.total_errors
        errors, totals = terms @ bootstrap_weights(unit.groups, unit.settings, unit.workspace)
        errors += lambda_errors(self._effects, name, unit.settings.seed, count)
        return 1 - errors / np.where(totals > 0, totals, np.nan)

    def _training_effects(self, name: str) -> np.ndarray:
        own, ceiling = (by_fold(self._effects, each, self._unit.n) for each in (name, self._ceiling))
        whole = summed(ceiling, CAUTIOUS_SHARE)
        if name == self._ceiling:
            return whole
        # What a rung has in common with the ceiling is shrunk alike in both, so it cancels in a recovery.
        common = np.clip(ratio(self.r2(name) or 0.0, self.r2(self._ceiling) or 0.0) or 0.0, 0, 1.5)
        share = CAUTIOUS_SHARE if name in ("rung_8", "rung_9") else PAIRED_SHARE
        return common * whole + summed(own - common * ceiling, share)

    def null(self, name: str) -> tuple[float | None, float | None]:
        if name not in self._null_errors:
            return None, None
        return null_summary(torch.cat(self._null_errors[name]), self._first_fold_total)

    def top_dimension_share(self) -> float | None:
        variances = self._side.target.data.square().sum(0)
        return ratio(float(variances.max()), float(variances.sum()))

    def reduction(self) -> Reduction | None:
        unit, target = self._unit, self._side.target
        if unit.k is None:
            return None
        # A lifted prediction lies in the basis, so its error grows by what the basis misses of the truth.
        missed = 0.0
        for fold in unit.folds:
            axes, origin = self._side.basis(target, fold)
            truth = target.data[fold.test] + (target.mean - origin)
            missed += float((truth - truth @ axes.T @ axes).square().sum())
        total = float(centre(target.data[unit.scored])[0].square().sum())
        return Reduction(
            k=unit.k,
            captured_source_x=self._captured(unit.x, unit.x.source),
            captured_source_y=self._captured(unit.y, unit.y.source),
            captured_target_x=self._captured(unit.x, unit.x.target),
            captured_target_y=self._captured(unit.y, unit.y.target),
            lifted_r2={name: r_squared(self.errors(name).sum() + missed, total) for name in self._errors},
        )

    @cached_property
    def _first_fold_total(self) -> float:
        return float(self._spread(self._unit.folds[:1]).sum())

    def _spread(self, folds: tuple[Fold, ...]) -> Tensor:
        """‖y - m‖² of these folds' test rows about their one mean, each row in its own fold's basis."""
        target = self._side.target
        deviations = centre(target.data[torch.cat([fold.test for fold in folds])])[0]
        if self._side.k is not None:
            parts = zip(deviations.split([len(fold.test) for fold in folds]), folds, strict=True)
            deviations = torch.cat([part @ self._side.basis(target, fold)[0].T for part, fold in parts])
        return deviations.square().sum(1)

    def _captured(self, side: Side, block: Block) -> float | None:
        def held_out_energy(data: Tensor, fold: Fold) -> float:
            return float((data[fold.test] - data[fold.train].mean(0)).square().sum())

        kept = sum(held_out_energy(side.in_basis(block, fold).data, fold) for fold in self._unit.folds)
        return ratio(kept, sum(held_out_energy(block.data, fold) for fold in self._unit.folds))


def null_summary(summed_errors: Tensor, total: float) -> tuple[float | None, float | None]:
    """The mean and the 97.5th percentile of R², from each draw's summed error."""
    if total <= 0 or not len(summed_errors):
        return None, None
    draws = 1 - summed_errors.cpu().numpy() / total
    return float(draws.mean()), float(np.percentile(draws, NULL_PERCENTILE))
