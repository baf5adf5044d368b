"""Is it the same map? The correlation of two cells' true maps, estimated without predicting anything."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import torch

from ..batteries.rung_scores import score_ladder
from ..data.cell import Cell, ids_digest
from ..data.groups import without_copies
from ..paired_cells import PairedCells
from ..resampling import interval
from ..results import Fit
from ..ridge.paired_arrays import PairedArrays
from ..settings import DEFAULT_SETTINGS, FitSettings
from ..verdict import BIAS, RECODED, SAME_MAP, STUDENT
from ..workspace import Workspace, retry_on_oom
from .model import estimate
from .twin import twin_recoveries

_CEILING_DRAWS = 1000
_ROUNDING = 1e-5  # as a share of each dimension's spread


@dataclass(frozen=True, kw_only=True, eq=False)
class AgreementFit(Fit):
    """`n` counts one row of each set of near-copy inputs. What is undefined is None."""

    same_widths: bool = True
    identical: bool = False
    agreement: float | None = None
    agreement_low: float | None = None
    agreement_high: float | None = None
    agreement_error: float | None = None
    recoded: float | None = None
    recoded_low: float | None = None
    recoded_high: float | None = None
    recoded_error: float | None = None
    scale: float | None = None
    context_overlap: float | None = None
    tilt: float | None = None
    source_ceiling: float | None = None
    source_ceiling_low: float | None = None
    source_ceiling_high: float | None = None
    target_ceiling: float | None = None
    target_ceiling_low: float | None = None
    target_ceiling_high: float | None = None
    twin_recovery: float | None = None
    twin_low: float | None = None
    twin_high: float | None = None

    @property
    def verdict(self) -> str | None:
        """kept, recoded, changed, cannot_say or no_signal; None for too few rows or different widths."""
        if not (self.fitted and self.same_widths):
            return None
        if self.identical:
            return "kept"
        if self.agreement is None or min(self.source_ceiling_low or 0, self.target_ceiling_low or 0) <= 0:
            return "no_signal"
        if self.agreement_high is not None and self.agreement_high < SAME_MAP:
            return "changed"
        if self.agreement_low is not None and self.agreement_low >= SAME_MAP:
            return "recoded" if (self.recoded_low or 0) > RECODED else "kept"
        return "cannot_say"

    @property
    def conversations_needed(self) -> int | None:
        """For cannot_say, about how many would settle it; None if the agreement is too near `SAME_MAP`."""
        if self.verdict != "cannot_say" or self.agreement is None or self.agreement_error is None:
            return None
        room = (min(self.agreement, 1) - SAME_MAP) ** 2 - BIAS**2
        return (
            10 * math.ceil(self.n * (STUDENT * self.agreement_error) ** 2 / room / 10) if room > 0 else None
        )


@retry_on_oom
def fit_agreement(
    source: Cell,
    target: Cell,
    settings: FitSettings = DEFAULT_SETTINGS,
    *,
    rows: Collection[str] | None = None,
    twin: bool = True,
    workspace: Workspace | None = None,
) -> AgreementFit:
    """Compare the cells' maps on the conversations in both (and in `rows`), in the full space."""
    # The verdict needs the ceilings' intervals, whatever else is drawn.
    settings = replace(
        settings, basis="ambient", test_folds=None, null_draws=0, bootstrap_draws=_CEILING_DRAWS
    )
    all_rows = PairedCells(source, target, settings, rows, workspace)
    distinct = without_copies((source, target), all_rows.ids, all_rows.workspace)
    pair = PairedCells(source, target, settings, distinct, all_rows.workspace)
    if not pair.fitted:
        return AgreementFit(n=pair.n)

    fields = _ceiling("source", source, pair) | _ceiling("target", target, pair)
    fit = replace(AgreementFit(n=pair.n, fitted=True), **fields)
    if not (pair.x.is_shared and pair.y.is_shared):
        return replace(fit, same_widths=False)
    if _are_equal(pair.x) and _are_equal(pair.y):
        exact = _with_interval("agreement", 1.0, 0.0) | _with_interval("recoded", 0.0, 0.0)
        return replace(fit, identical=True, scale=1.0, context_overlap=1.0, **exact)
    varies = all(array.energy for side in (pair.x, pair.y) for array in (side.source, side.target))
    if not (found := varies and estimate(pair)):
        return fit

    fit = replace(fit, tilt=found.tilt, context_overlap=found.best.c)
    agreement, recoded, scale = map(float, found.best.estimates())
    if math.isnan(agreement):
        return fit
    fields = _with_interval("agreement", agreement, found.errors[0], BIAS)
    fit = replace(fit, scale=scale, **fields, **_with_interval("recoded", recoded, found.errors[1]))
    if twin and found.tilt in (twins := twin_recoveries(pair, found)):
        low, high = min(twins.values()), max(twins.values())
        fit = replace(fit, twin_recovery=twins[found.tilt], twin_low=low, twin_high=high)
    return fit


def _ceiling(end: str, cell: Cell, pair: PairedCells) -> dict[str, float | None]:
    settings = replace(pair.settings, source_rows="train")

    def compute() -> tuple[float | None, ...]:
        scores = score_ladder(PairedCells(cell, cell, settings, pair.ids, pair.workspace, pair.groups), ())
        return scores.r2("ceiling"), *interval(scores.draws("ceiling"))

    # The other direction needs the same two.
    key = ("ceiling", cell.x_digest, cell.y_digest, ids_digest(pair.ids), pair.whole.key, settings)
    names = f"{end}_ceiling", f"{end}_ceiling_low", f"{end}_ceiling_high"
    return dict(zip(names, pair.workspace.cached(key, compute), strict=True))


def _with_interval(name: str, value: float, error: float, bias: float = 0.0) -> dict[str, float]:
    if math.isnan(error):
        return {name: value}
    margin = math.hypot(STUDENT * error, bias)
    return {
        name: value,
        f"{name}_low": value - margin,
        f"{name}_high": value + margin,
        f"{name}_error": error,
    }


def _are_equal(side: PairedArrays) -> bool:
    """Up to rounding and their means."""
    one, other = side.source.data, side.target.data
    return bool(torch.all((one - other).norm(dim=0) <= _ROUNDING * (one.norm(dim=0) + other.norm(dim=0))))
