"""Recording the units that a run fits."""

from ..hashing import digest
from ..storage.plan_tables import PLANNED_SETTINGS, PLANNED_UNITS
from ..study.conditions import CellId
from ..study.fit_settings import FitOptions
from ..study.units import CellRows, Unit, plan_units
from .keys import cell_rows, unit_key
from .run import Run


def record_units(run: Run, layers: list[int]) -> dict[str, Unit]:
    """Gives the units by key."""
    cells = _cell_rows(run)
    units, rows = {}, []
    for unit in plan_units(run.study, cells, layers):
        key = unit_key(unit, cells)
        units[key] = unit
        rows.append(
            {
                "plan_id": run.plan_id,
                "settings_id": _settings_id(unit.options),
                **{name: getattr(unit, name) for name in ("battery", "layer", "arm", "target_slot", "basis")},
                **_end("source", unit.source),
                **_end("target", unit.target),
                "subset": "all",
                "key": key,
            }
        )
    settings = [
        {
            "plan_id": run.plan_id,
            "settings_id": _settings_id(options),
            "variant": variant,
            **options.model_dump(exclude={"lambdas"}),
            **{f"lambda_{name}": value for name, value in options.lambdas},
        }
        for variant, options in run.study.fit.settings.items()
    ]
    run.store([(PLANNED_SETTINGS.name, PLANNED_SETTINGS.from_rows(settings))])
    run.store([(PLANNED_UNITS.name, PLANNED_UNITS.from_rows(rows))])
    return units


def _cell_rows(run: Run) -> dict[CellId, CellRows]:
    captured = run.rows_by_cell(
        """select model, condition, seed, conversation_id, capture_key, slots
        from row_keys join cells using (study, model, condition, seed)
        where study = $study and capture_key is not null order by conversation_id"""
    )
    return {cell: cell_rows(rows, rows["slots"][0]) for cell, rows in captured.items()}


def _end(side: str, cell: CellId) -> dict[str, str | int]:
    return {f"{side}_model": cell.model, side: cell.condition, f"{side}_seed": cell.seed}


def _settings_id(options: FitOptions) -> str:
    return digest(options.model_dump())[:8]
