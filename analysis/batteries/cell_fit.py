"""How well one cell's input predicts its own target."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..data.cell import Cell
from ..data.constancy import is_constant
from ..data.folds import Fold
from ..inference.bootstrap import FoldEffects
from ..inference.influence import ridge_changes, training_effects
from ..inference.ranks import FoldRanks, Retrieval, rank_fold, summarise_ranks
from ..inference.scores import Scores, null_summary, squared_errors
from ..paired_cells import PairedCells
from ..results import CeilingFit
from ..ridge.dual_form import Rows
from ..ridge.fit import null_groups
from ..ridge.fold_split import FoldSplit
from ..settings import DEFAULT_SETTINGS, FitSettings
from ..workspace import Workspace, retry_on_oom


@dataclass(frozen=True, kw_only=True, eq=False)
class CellFit(CeilingFit):
    """The null covers the same folds as the ceiling. Identity is undefined if x and y differ in width."""

    identity_r2: float | None = None
    identity_errors: np.ndarray
    ceiling_lambdas: tuple[float, ...] = ()
    null_mean: float | None = None
    null_high: float | None = None
    retrieval: tuple[Retrieval, ...] = ()
    constant_input: bool
    constant_target: bool


@retry_on_oom
def fit_cell(
    cell: Cell,
    settings: FitSettings = DEFAULT_SETTINGS,
    *,
    rows: Collection[str] | None = None,
    workspace: Workspace | None = None,
) -> CellFit:
    """Score ridge(x -> y) and identity+bias out of fold, on the conversations in `rows` if given."""
    pair = PairedCells(cell, cell, settings, rows, workspace)
    used = torch.from_numpy(np.isin(cell.ids, pair.ids))
    # A few rows that happen to be alike say nothing of the capture.
    x_is_constant, y_is_constant = (
        pair.n >= max(settings.min_rows, 1) and is_constant(values[used]) for values in (cell.x, cell.y)
    )
    if not pair.fitted:
        return CellFit(
            n=pair.n,
            ceiling_draws=np.full(settings.bootstrap_draws, np.nan),
            identity_errors=np.empty(0),
            constant_input=x_is_constant,
            constant_target=y_is_constant,
        )

    folds = pair.each(partial(_score_fold, pair), pair.folds)
    errors, effects, ranks, nulls, strengths = zip(*folds, strict=True)
    scores = Scores(pair, pair.y, errors, effects=effects, ceiling="ridge")
    null_mean, null_high = null_summary(torch.stack(nulls).sum(0), float(scores.total_errors.sum()))
    return CellFit(
        **scores.ceiling_fields(),
        ceiling_lambdas=strengths,
        identity_r2=scores.r2("identity"),
        identity_errors=scores.errors("identity"),
        null_mean=null_mean,
        null_high=null_high,
        retrieval=summarise_ranks(ranks),
        constant_input=x_is_constant,
        constant_target=y_is_constant,
    )


def _score_fold(
    pair: PairedCells, fold: Fold
) -> tuple[dict[str, Tensor], FoldEffects, FoldRanks, Tensor, float]:
    """Each predictor's errors, training effects and ranks, each null draw's summed error, and λ."""
    x, y = pair.x.splits(fold)[0], pair.y.splits(fold)[0]
    W = pair.ridge(x, y)
    predictions = {"ridge": x.test @ W + y.mean}
    if pair.x.target.width == pair.y.target.width:
        predictions["identity"] = _input_as_target(pair, x, fold) + y.mean
    null = [
        squared_errors(x.test @ W.shuffled(orders) + y.mean, y).sum(-1).flatten()
        for orders in null_groups(x, pair.shuffles(len(fold.train)))
    ]
    effects = {}
    if pair.settings.bootstrap_draws:
        effects["ridge"] = training_effects(y.truth - predictions["ridge"], ridge_changes(x.test, W))
    return (
        {name: squared_errors(prediction, y) for name, prediction in predictions.items()},
        FoldEffects(fold.train, effects, {}),
        rank_fold({name: value.dense() for name, value in predictions.items()}, y.truth.dense()),
        torch.cat(null) if null else pair.y.target.data.new_zeros(0),
        W.strength,
    )


def _input_as_target(pair: PairedCells, x: FoldSplit, fold: Fold) -> Rows:
    if pair.k is None:
        return x.test
    # x and y have separate reduced bases, so "the same vector" only has a meaning in the full space.
    axes, _ = pair.y.basis(pair.y.target, fold)
    return Rows.of(FoldSplit.of(pair.x.target, fold).test.dense() @ axes.T)
