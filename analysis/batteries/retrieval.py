"""Retrieval across cells: how often the source's map ranks the target's true answer first."""

from collections.abc import Collection
from dataclasses import dataclass

from ..data.cell import Cell
from ..data.folds import Fold
from ..inference.ranks import FoldRanks, Retrieval, rank_fold, summarise_ranks
from ..paired_cells import PairedCells
from ..results import Fit, fit_fields
from ..settings import DEFAULT_SETTINGS, FitSettings
from ..workspace import Workspace, retry_on_oom
from .fold_maps import FoldMaps
from .rungs import rung_predictions


@dataclass(frozen=True, kw_only=True, eq=False)
class RetrievalFit(Fit):
    """Predictors: `ceiling`, and where the cells have the same widths, `rung_1` and `rung_4`."""

    retrieval: tuple[Retrieval, ...] = ()


@retry_on_oom
def fit_retrieval(
    source: Cell,
    target: Cell,
    settings: FitSettings = DEFAULT_SETTINGS,
    *,
    rows: Collection[str] | None = None,
    workspace: Workspace | None = None,
) -> RetrievalFit:
    pair = PairedCells(source, target, settings, rows, workspace)

    def rank(fold: Fold) -> FoldRanks:
        t = FoldMaps(pair, fold)
        predictions = rung_predictions(t, t.W, ("ceiling", "rung_1", "rung_4"))
        return rank_fold({name: value.dense() for name, value in predictions.items()}, t.y_T.truth.dense())

    ranks = pair.each(rank, pair.folds if pair.fitted else ())
    return RetrievalFit(**fit_fields(pair), retrieval=summarise_ranks(ranks))
