"""Recording the units that a run fits."""

from collections.abc import Mapping
from typing import Any

from ..errors import LatticeError
from ..hashing import digest
from ..storage.plan_tables import PLANNED_GROUPS, PLANNED_SETTINGS, PLANNED_UNITS
from ..study.conditions import CellId
from ..study.fit_settings import FitOptions, FitPlan
from ..study.relations import related_by_opening
from ..study.units import Unit, plan_units
from .fit_rows import read_cell_rows, read_subsets
from .run import Run
from .unit_keys import unit_key


def record_groups(run: Run, groups: Mapping[str, str]) -> None:
    rows = [{"plan_id": run.plan_id, "conversation_id": name, "group_id": to} for name, to in groups.items()]
    run.store([(PLANNED_GROUPS.name, PLANNED_GROUPS.from_rows(rows))])


def record_units(run: Run, layers: list[int]) -> dict[str, Unit]:
    """Gives the units by key."""
    openings = (
        "select conversation_id, u1 from sampled_conversations where study = $study and status = 'kept'"
    )
    record_groups(run, related_by_opening(dict(run.sql(openings).rows())))
    cells = read_cell_rows(run.sql, with_lengths=run.study.fit.runs("deciles"))
    units, rows = {}, []
    for unit in plan_units(run.study, cells, layers, read_subsets(run.sql, run.study)):
        key = unit_key(unit, cells)
        units.setdefault(key, unit)
        rows.append(
            {
                "plan_id": run.plan_id,
                "settings_id": _settings_id(unit.options),
                **{name: getattr(unit, name) for name in ("battery", "layer", "arm", "target_slot", "basis")},
                **_end("source", unit.source),
                **_end("target", unit.target),
                "subset": unit.subset,
                "key": key,
            }
        )
    _check_batteries(run.study.fit, rows)
    settings = [
        {
            "plan_id": run.plan_id,
            "settings_id": _settings_id(options),
            "variant": variant,
            **options.model_dump(exclude={"lambdas"}),
            **{f"lambda_{name}": value for name, value in options.lambdas or ()},
        }
        for variant, options in run.study.fit.settings.items()
    ]
    run.store([(PLANNED_SETTINGS.name, PLANNED_SETTINGS.from_rows(settings))])
    run.store([(PLANNED_UNITS.name, PLANNED_UNITS.from_rows(rows))])
    run.store_screens()
    return units


def _end(side: str, cell: CellId) -> dict[str, str | int]:
    return {f"{side}_model": cell.model, side: cell.condition, f"{side}_seed": cell.seed}


def _settings_id(options: FitOptions) -> str:
    return digest(options.model_dump())[:8]


def _check_batteries(fit: FitPlan, rows: list[dict[str, Any]]) -> None:
    """A battery that needs particular cells or slots must not come back silently empty."""
    if fit.runs("provenance") and not any(row["battery"] == "provenance" for row in rows):
        raise LatticeError("fit.batteries: provenance needs two user conditions in one framing; add one.")
    if fit.runs("floor") and not any((row["arm"], row["target_slot"]) in fit.floor_readings for row in rows):
        raise LatticeError(
            "fit.batteries: the floor needs the straddle or first_… slots, and no cell has them."
        )
