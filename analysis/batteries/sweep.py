"""The rank sweep: how many directions of correction does each side of the source's map need?"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from ..data.cell import Cell
from ..data.folds import Fold
from ..inference.scores import Scores, squared_errors
from ..paired_cells import PairedCells
from ..results import BatteryFitWithNull
from ..ridge.maps import Map
from ..settings import DEFAULT_SETTINGS, FitSettings
from ..workspace import Workspace, retry_on_oom
from .correction import Correction, usable_ranks
from .fold_maps import FoldMaps


@dataclass(frozen=True, kw_only=True, eq=False)
class SweepFit(BatteryFitWithNull):
    """Keyed `context_<k>` and `answer_<k>`. The null is the ladder's."""


@retry_on_oom
def fit_sweep(
    source: Cell,
    target: Cell,
    settings: FitSettings = DEFAULT_SETTINGS,
    *,
    rows: Collection[str] | None = None,
    workspace: Workspace | None = None,
) -> SweepFit:
    """Score x̃_T G_k W + ȳ_T and p G_k + ȳ_T for each rank k."""
    pair = PairedCells(source, target, settings, rows, workspace)
    if not pair.fitted:
        return SweepFit(n=pair.n, r2={})

    first = _Sweep(FoldMaps(pair, pair.folds[0]))

    def score(fold: Fold) -> dict[str, Tensor]:
        sweep = first if fold is pair.folds[0] else _Sweep(FoldMaps(pair, fold))
        return dict(sweep.errors(sweep.t.W))

    errors = pair.each(score, pair.folds)
    null_errors = pair.each(first.null_errors, first.t.null_groups)
    scores = Scores(pair, pair.y, errors, null_errors)
    return SweepFit(**scores.null_fields(first.context_names + first.answer_names))


class _Sweep:
    """Each side's correction leaves the other side as it is, so that side must have shared coordinates."""

    def __init__(self, t: FoldMaps) -> None:
        self.t, pair = t, t.pair
        self._context_ranks = usable_ranks(pair, t.x_S, t.x_T)
        self._answer_ranks = usable_ranks(pair, t.y_S, t.y_T)
        self.context_names = [f"context_{rank}" for rank in self._context_ranks]
        self.answer_names = [f"answer_{rank}" for rank in self._answer_ranks]
        self._contexts = self._context_side = self._answer_side = None
        if self._context_ranks and pair.y.is_shared:
            self._context_side = Correction.fit(pair, t.x_T, t.x_S, pair.x.is_shared)
            self._contexts = self._context_side.truncated(t.x_T.test, self._context_ranks)
        if self._answer_ranks and pair.x.is_shared:
            self._answer_side = Correction.fit(pair, t.y_S, t.y_T, pair.y.is_shared)

    def errors(self, W: Map) -> Iterator[tuple[str, Tensor]]:
        x, y_T = self.t.x_T.test, self.t.y_T
        if self._contexts is not None:
            yield from zip(
                self.context_names, squared_errors(self._contexts @ W + y_T.mean, y_T), strict=True
            )
        if self._answer_side is not None:
            answers = self._answer_side.truncated(x @ W, self._answer_ranks)
            yield from zip(self.answer_names, squared_errors(answers + y_T.mean, y_T), strict=True)

    def null_errors(self, orders: Tensor) -> dict[str, Tensor]:
        """One draw takes all the ranks at once; all the draws at once take a rank at a time."""
        x, y_T, W = self.t.x_T.test, self.t.y_T, self.t.null_map(orders)
        if orders.ndim == 1:
            return dict(self.errors(W))
        errors = {}
        if self._context_side is not None:
            for name, rank in zip(self.context_names, self._context_ranks, strict=True):
                errors[name] = squared_errors(self._context_side.truncated(x, [rank]) @ W + y_T.mean, y_T)
        if self._answer_side is not None:
            for name, rank in zip(self.answer_names, self._answer_ranks, strict=True):
                answers = (x @ W).through(partial(self._answer_side.truncated, ranks=[rank]))
                errors[name] = squared_errors(answers + y_T.mean, y_T)
        return errors
