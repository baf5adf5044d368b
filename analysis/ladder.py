"""The nine-rung ladder: how much correction the source's map needs before it predicts the target."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from .cell import Cell
from .draws import quotient
from .folds import Fold
from .maps import Map, Rotation
from .results import CeilingFit, fit_fields
from .rows import Rows
from .scores import Scores, squared_errors
from .settings import DEFAULT_SETTINGS, FitSettings
from .transfer import Transfer
from .unit import Unit
from .workspace import Workspace, yielding_cache

RUNGS = tuple(f"rung_{number}" for number in range(1, 10))
ROTATION = RUNGS[5]
PerRung = tuple[float | None, ...]
UNDEFINED: PerRung = (None,) * len(RUNGS)


@dataclass(frozen=True, kw_only=True, eq=False)
class LadderFit(CeilingFit):
    """Tuples and arrays have rung 1 first. The null is on the first fold, beside that fold's own R²."""

    r2: PerRung = UNDEFINED
    r2_draws: np.ndarray  # (9, bootstrap draws)
    rung_errors: np.ndarray  # (9, scored rows)
    first_fold_ceiling: float | None = None
    first_fold_r2: PerRung = UNDEFINED
    null_mean: PerRung = UNDEFINED
    null_high: PerRung = UNDEFINED


@yielding_cache
def fit_ladder(
    source: Cell,
    target: Cell,
    settings: FitSettings = DEFAULT_SETTINGS,
    *,
    rows: Collection[str] | None = None,
    workspace: Workspace | None = None,
) -> LadderFit:
    """Score each rung and the target's own ceiling on the conversations in both cells (and in `rows`)."""
    unit = Unit(source, target, settings, rows, workspace)
    if not unit.fitted:
        return _unfitted(unit)

    def score(fold: Fold) -> tuple[Transfer | None, dict[str, Tensor]]:
        t = Transfer(unit, fold)
        ceiling = squared_errors(t.x_T.test @ unit.ridge(t.x_T, t.y_T) + t.y_T.mean, t.y_T)
        return t if fold is unit.folds[0] else None, {"ceiling": ceiling} | _rung_errors(t, t.W, RUNGS)

    unit.make_grams()
    scores = Scores(unit, unit.y)
    for first, errors in unit.each(score, unit.folds):
        scores.add_all(errors)
        if first:
            for null in _null_errors(first):
                scores.add_all_null(null)

    rung_errors = np.stack([scores.errors(rung) for rung in RUNGS])
    null_mean, null_high = zip(*map(scores.null, RUNGS), strict=True)
    return LadderFit(
        **fit_fields(unit),
        ids=scores.ids,
        ceiling=scores.r2("ceiling"),
        ceiling_draws=scores.draws(scores.errors("ceiling")),
        ceiling_errors=scores.errors("ceiling"),
        total_errors=scores.total_errors,
        top_dimension_share=scores.top_dimension_share(),
        r2=tuple(map(scores.r2, RUNGS)),
        r2_draws=scores.draws(rung_errors),
        rung_errors=rung_errors,
        first_fold_ceiling=scores.first_fold_r2("ceiling"),
        first_fold_r2=tuple(map(scores.first_fold_r2, RUNGS)),
        null_mean=null_mean,
        null_high=null_high,
        reduction=scores.reduction(),
    )


def _null_errors(t: Transfer) -> list[dict[str, Tensor]]:
    """Only the rotation needs work of its own for each draw."""
    others = [rung for rung in RUNGS if rung != ROTATION]
    pieces = [(orders, others) for orders in t.W.null_groups(t.null_orders)]
    pieces += [(order, [ROTATION]) for order in t.null_orders[: t.unit.settings.costly_null_draws]]
    return t.unit.each(lambda piece: _rung_errors(t, t.null_map(piece[0]), piece[1]), pieces)


def _rung_errors(t: Transfer, W: Map, wanted: Collection[str]) -> dict[str, Tensor]:
    x, A, B, y_T = t.x_T.test, t.A, t.B, t.y_T  # x is centred on the target's mean
    mean_S, mean_T = t.y_mean_S, y_T.mean
    same_x, same_y = t.unit.x.is_shared, t.unit.y.is_shared

    def P() -> Rows:
        return t.x_T.train @ W

    def alpha() -> Tensor | float:
        return quotient(P().dot(y_T.train), P().energy())

    # fmt: off
    rungs = (  # whether the cells' widths allow it, and its prediction
        (same_x and same_y, lambda: t.x_about_source @ W + mean_S),        # 1 direct
        (same_x and same_y, lambda: x @ W + mean_S),                       # 2 context offset
        (same_x and same_y, lambda: t.x_about_source @ W + mean_T),        # 3 answer offset
        (same_x and same_y, lambda: x @ W + mean_T),                       # 4 bias refit
        (same_x and same_y, lambda: alpha() * (x @ W) + mean_T),           # 5 global scale
        (same_x,            lambda: x @ W @ Rotation(P(), y_T) + mean_T),  # 6 rotation
        (same_y,            lambda: x @ A @ W + mean_T),                   # 7 context side
        (same_x,            lambda: x @ W @ B + mean_T),                   # 8 answer side
        (True,              lambda: x @ A @ W @ B + mean_T),               # 9 both sides
    )
    # fmt: on
    return {
        name: squared_errors(predict(), y_T)
        for name, (applies, predict) in zip(RUNGS, rungs, strict=True)
        if applies and name in wanted
    }


def _unfitted(unit: Unit) -> LadderFit:
    draws = unit.settings.bootstrap_draws
    return LadderFit(
        n=unit.n,
        ids=[],
        ceiling_draws=np.full(draws, np.nan),
        total_errors=np.empty(0),
        ceiling_errors=np.empty(0),
        r2_draws=np.full((len(RUNGS), draws), np.nan),
        rung_errors=np.empty((len(RUNGS), 0)),
    )
