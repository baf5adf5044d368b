"""The nine-rung ladder: how much correction the source's map needs before it predicts the target."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..data.cell import Cell
from ..paired_cells import PairedCells
from ..results import CeilingFit
from ..settings import DEFAULT_SETTINGS, FitSettings
from ..workspace import Workspace, retry_on_oom
from .rung_scores import score_ladder
from .rungs import RUNGS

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


@retry_on_oom
def fit_ladder(
    source: Cell,
    target: Cell,
    settings: FitSettings = DEFAULT_SETTINGS,
    *,
    rows: Collection[str] | None = None,
    workspace: Workspace | None = None,
) -> LadderFit:
    """Score each rung and the target's own ceiling on the conversations in both cells (and in `rows`)."""
    pair = PairedCells(source, target, settings, rows, workspace)
    if not pair.fitted:
        return LadderFit(
            n=pair.n,
            ceiling_draws=np.full(settings.bootstrap_draws, np.nan),
            r2_draws=np.full((len(RUNGS), settings.bootstrap_draws), np.nan),
            rung_errors=np.empty((len(RUNGS), 0)),
        )

    scores = score_ladder(pair, RUNGS)
    null_mean, null_high = zip(*map(scores.null, RUNGS), strict=True)
    return LadderFit(
        **scores.ceiling_fields(),
        r2=tuple(map(scores.r2, RUNGS)),
        r2_draws=np.stack([scores.draws(rung) for rung in RUNGS]),
        rung_errors=np.stack([scores.errors(rung) for rung in RUNGS]),
        first_fold_ceiling=scores.first_fold_r2("ceiling"),
        first_fold_r2=tuple(map(scores.first_fold_r2, RUNGS)),
        null_mean=null_mean,
        null_high=null_high,
    )
