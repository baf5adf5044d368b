"""The learning curve: ceiling, recovery and agreement on nested subsamples of a pair's conversations."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ..batteries.rung_scores import score_ladder
from ..batteries.rungs import BIAS_REFIT
from ..data.cell import Cell
from ..data.folds import seeded_hash
from ..paired_cells import PairedCells
from ..resampling import interval
from ..results import Fit, ratio
from ..settings import DEFAULT_SETTINGS, FitSettings
from ..workspace import Workspace, retry_on_oom
from .fit import fit_agreement

SHARES = (0.125, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class CurvePoint:
    """The recovery is rung 4's. It has an interval only where the ceiling's clears zero."""

    n: int
    ceiling: float | None
    ceiling_low: float | None
    ceiling_high: float | None
    recovery: float | None
    recovery_low: float | None
    recovery_high: float | None
    agreement: float | None
    agreement_low: float | None
    agreement_high: float | None
    verdict: str | None


@dataclass(frozen=True, kw_only=True, eq=False)
class CurveFit(Fit):
    points: tuple[CurvePoint, ...] = ()


@retry_on_oom
def fit_curve(
    source: Cell,
    target: Cell,
    settings: FitSettings = DEFAULT_SETTINGS,
    *,
    rows: Collection[str] | None = None,
    workspace: Workspace | None = None,
) -> CurveFit:
    """Each subsample holds the smaller ones, in a seeded order. Those under `min_rows` are left out."""
    settings = replace(settings, basis="ambient", null_draws=0)
    whole = PairedCells(source, target, settings, rows, workspace)
    places = [seeded_hash(group, "curve", settings.seed) for group in whole.groups]
    order = [name for _, name in sorted(zip(places, whole.ids, strict=True))]
    sizes = sorted({round(share * whole.n) for share in SHARES})
    pairs = (PairedCells(source, target, settings, order[:size], whole.workspace) for size in sizes)
    return CurveFit(n=whole.n, fitted=whole.fitted, points=tuple(_point(u) for u in pairs if u.fitted))


def _point(pair: PairedCells) -> CurvePoint:
    scores = score_ladder(pair, [BIAS_REFIT])
    ceiling, r2, drawn = scores.r2("ceiling"), scores.r2(BIAS_REFIT), scores.draws("ceiling")
    low, high = interval(drawn)
    shares = scores.draws(BIAS_REFIT) / np.where(drawn > 0, drawn, np.nan)
    fit = fit_agreement(
        pair.source, pair.target, pair.settings, rows=pair.ids, twin=False, workspace=pair.workspace
    )
    return CurvePoint(
        pair.n,
        *(ceiling, low, high),
        None if r2 is None else ratio(r2, ceiling or 0.0),
        *(interval(shares) if (low or 0) > 0 else (None, None)),
        *(fit.agreement, fit.agreement_low, fit.agreement_high, fit.verdict),
    )
