"""How well one cell's input predicts its own target."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from .cell import Cell
from .folds import Fold
from .results import CeilingFit, fit_fields
from .retrieval import Retrieval, Retriever
from .rows import Rows
from .scores import Scores, null_summary, squared_errors
from .settings import DEFAULT_SETTINGS, FitSettings
from .split import Split
from .unit import Unit
from .workspace import Workspace


@dataclass(frozen=True, kw_only=True, eq=False)
class CellFit(CeilingFit):
    """The null covers the same folds as the ceiling. Identity is undefined if x and y differ in width."""

    identity_r2: float | None = None
    identity_errors: np.ndarray
    ceiling_lambdas: tuple[float, ...] = ()
    null_mean: float | None = None
    null_high: float | None = None
    retrieval: tuple[Retrieval, ...] = ()


def fit_cell(
    cell: Cell,
    settings: FitSettings = DEFAULT_SETTINGS,
    *,
    rows: Collection[str] | None = None,
    workspace: Workspace | None = None,
) -> CellFit:
    """Score ridge(x -> y) and identity+bias out of fold, on the conversations in `rows` if given."""
    unit = Unit(cell, cell, settings, rows, workspace)
    if not unit.fitted:
        return CellFit(
            n=unit.n,
            ids=[],
            ceiling_draws=np.full(settings.bootstrap_draws, np.nan),
            total_errors=np.empty(0),
            ceiling_errors=np.empty(0),
            identity_errors=np.empty(0),
        )

    scores, retriever = Scores(unit, unit.y), Retriever()
    null_errors = unit.y.target.data.new_zeros(settings.null_draws)
    for fold in unit.folds:
        x, y = unit.x.splits(fold)[0], unit.y.splits(fold)[0]
        W = unit.ridge(x, y)
        predictions = {"ridge": x.test @ W + y.mean}
        if cell.x.shape[1] == cell.y.shape[1]:
            predictions["identity"] = _input_as_target(unit, x, fold) + y.mean
        for name, prediction in predictions.items():
            scores.add(name, squared_errors(prediction, y))
        retriever.add({name: value.dense() for name, value in predictions.items()}, y.truth.dense())
        for draw, order in enumerate(unit.shuffles(len(fold.train))):
            null_errors[draw] += squared_errors(x.test @ W.shuffled(order) + y.mean, y).sum()

    null_mean, null_high = null_summary(null_errors, float(scores.total_errors.sum()))
    return CellFit(
        **fit_fields(unit),
        ids=scores.ids,
        ceiling=scores.r2("ridge"),
        ceiling_draws=scores.draws(scores.errors("ridge")),
        ceiling_errors=scores.errors("ridge"),
        ceiling_lambdas=tuple(unit.chosen_lambdas),
        total_errors=scores.total_errors,
        top_dimension_share=scores.top_dimension_share(),
        identity_r2=scores.r2("identity"),
        identity_errors=scores.errors("identity"),
        null_mean=null_mean,
        null_high=null_high,
        retrieval=retriever.summary(),
        reduction=scores.reduction(),
    )


def _input_as_target(unit: Unit, x: Split, fold: Fold) -> Rows:
    if unit.k is None:
        return x.test
    # x and y have separate reduced bases, so "the same vector" only has a meaning in the full space.
    axes, _ = unit.y.basis(unit.y.target, fold)
    return Rows.of(Split.of(unit.x.target, fold).test.dense() @ axes.T)
