"""From out-of-fold predictions to R², its bootstrap and its null."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.folds import Fold
from ..linalg import centre
from ..paired_cells import PairedCells
from ..resampling import bootstrap_weights
from ..results import Reduction, fit_fields, r_squared, ratio
from ..ridge.dual_form import Rows
from ..ridge.fold_split import FoldSplit
from ..ridge.gram import GramArray
from ..ridge.null_draws import Draws
from ..ridge.paired_arrays import PairedArrays
from .bootstrap import CAUTIOUS_SHARE, PAIRED_SHARE, FoldEffects, by_fold, summed

NULL_PERCENTILE = 97.5


def squared_errors(prediction: Rows | Draws, target: FoldSplit) -> Tensor:
    """‖y - ŷ‖² (..., test rows)."""
    return (prediction - target.truth).squares()


class Scores:
    """Named predictors' squared errors on the target cell's `side`.

    `errors` and `effects` have an item for each fold, in order. An item of `null_errors` is on the first
    fold, of one draw (rows) or of many (draws, rows). A name that has no errors is undefined: None as a
    number, NaN in an array.
    """

    def __init__(
        self,
        pair: PairedCells,
        side: PairedArrays,
        errors: Sequence[Mapping[str, Tensor]],
        null_errors: Iterable[Mapping[str, Tensor]] = (),
        effects: Sequence[FoldEffects] = (),
        ceiling: str = "ceiling",
    ) -> None:
        self._pair, self._side, self._effects, self._ceiling = pair, side, effects, ceiling
        self._errors = {name: [fold[name] for fold in errors] for name in errors[0]}
        self._null_errors: defaultdict[str, list[Tensor]] = defaultdict(list)
        for draws in null_errors:
            for name, values in draws.items():
                self._null_errors[name].append(values.sum(-1).flatten())
        positions = pair.scored.cpu().numpy()
        self._by_id = positions.argsort()
        self._positions = positions[self._by_id]
        self.ids = [pair.ids[position] for position in self._positions]

    def errors(self, name: str) -> np.ndarray:
        if name not in self._errors:
            return np.full(len(self.ids), np.nan)
        return torch.cat(self._errors[name]).cpu().numpy()[self._by_id]

    @cached_property
    def total_errors(self) -> np.ndarray:
        return self._spread(self._pair.folds).cpu().numpy()[self._by_id]

    def r2(self, name: str) -> float | None:
        return r_squared(self.errors(name).sum(), self.total_errors.sum()) if name in self._errors else None

    def first_fold_r2(self, name: str) -> float | None:
        if name not in self._errors:
            return None
        return r_squared(float(self._errors[name][0].sum()), self._first_fold_total)

    def draws(self, name: str) -> np.ndarray:
        """Bootstrap R² (draws)."""
        pair, count = self._pair, self._pair.settings.bootstrap_draws
        if name not in self._errors or not count:
            return np.full(count, np.nan)
        terms = np.stack([self._training_effects(name), np.zeros(pair.n)])
        terms[:, self._positions] += self.errors(name), self.total_errors
        errors, totals = (torch.from_numpy(terms).to(self._weights) @ self._weights).cpu().numpy()
        errors += sum(fold.lambdas.get(name, 0.0) for fold in self._effects)
        return 1 - errors / np.where(totals > 0, totals, np.nan)

    @cached_property
    def _weights(self) -> Tensor:
        pair = self._pair
        return torch.from_numpy(bootstrap_weights(pair.groups, pair.settings, pair.workspace)).to(
            pair.workspace.device
        )

    def _training_effects(self, name: str) -> np.ndarray:
        own, ceiling = (by_fold(self._effects, each, self._pair.n) for each in (name, self._ceiling))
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

    def ceiling_fields(self) -> dict[str, Any]:
        """The fields of a `CeilingFit`."""
        variances = self._side.target.data.square().sum(0)
        return fit_fields(self._pair) | {
            "ids": self.ids,
            "ceiling": self.r2(self._ceiling),
            "ceiling_draws": self.draws(self._ceiling),
            "ceiling_errors": self.errors(self._ceiling),
            "total_errors": self.total_errors,
            "top_dimension_share": ratio(float(variances.max()), float(variances.sum())),
            "reduction": self.reduction(),
        }

    def null_fields(self, names: Sequence[str]) -> dict[str, Any]:
        """The fields of a `BatteryFitWithNull`."""
        return fit_fields(self._pair) | {
            "r2": {name: self.r2(name) for name in names},
            "first_fold_r2": {name: self.first_fold_r2(name) for name in names},
            "null_mean": {name: self.null(name)[0] for name in names},
            "null_high": {name: self.null(name)[1] for name in names},
            "reduction": self.reduction(),
        }

    def reduction(self) -> Reduction | None:
        pair, target = self._pair, self._side.target
        if pair.k is None:
            return None
        # A lifted prediction lies in the basis, so its error grows by what the basis misses of the truth.
        missed = 0.0
        for fold in pair.folds:
            axes, origin = self._side.basis(target, fold)
            truth = target.data[fold.test] + (target.mean - origin)
            missed += float((truth - truth @ axes.T @ axes).square().sum())
        total = float(centre(target.data[pair.scored])[0].square().sum())
        return Reduction(
            k=pair.k,
            captured_source_x=self._captured(pair.x, pair.x.source),
            captured_source_y=self._captured(pair.y, pair.y.source),
            captured_target_x=self._captured(pair.x, pair.x.target),
            captured_target_y=self._captured(pair.y, pair.y.target),
            lifted_r2={name: r_squared(self.errors(name).sum() + missed, total) for name in self._errors},
        )

    @cached_property
    def _first_fold_total(self) -> float:
        return float(self._spread(self._pair.folds[:1]).sum())

    def _spread(self, folds: tuple[Fold, ...]) -> Tensor:
        """‖y - m‖² of these folds' test rows about their one mean, each row in its own fold's basis."""
        target = self._side.target
        deviations = centre(target.data[torch.cat([fold.test for fold in folds])])[0]
        if self._side.k is not None:
            parts = zip(deviations.split([len(fold.test) for fold in folds]), folds, strict=True)
            deviations = torch.cat([part @ self._side.basis(target, fold)[0].T for part, fold in parts])
        return deviations.square().sum(1)

    def _captured(self, side: PairedArrays, array: GramArray) -> float | None:
        def held_out_energy(data: Tensor, fold: Fold) -> float:
            return float((data[fold.test] - data[fold.train].mean(0)).square().sum())

        kept = sum(held_out_energy(side.in_basis(array, fold).data, fold) for fold in self._pair.folds)
        return ratio(kept, sum(held_out_energy(array.data, fold) for fold in self._pair.folds))


def null_summary(summed_errors: Tensor, total: float) -> tuple[float | None, float | None]:
    """The mean and the 97.5th percentile of R², from each draw's summed error."""
    if total <= 0 or not len(summed_errors):
        return None, None
    draws = 1 - summed_errors.cpu().numpy() / total
    return float(draws.mean()), float(np.percentile(draws, NULL_PERCENTILE))
