"""The two fit stages: cells first, since an invalid arm shows there, then pairs."""

from itertools import groupby

from ..hashing import digest
from ..sql.vectors import Vectors
from ..storage.battery_tables import SUBSPACE_OVERLAPS
from ..storage.plan_tables import PLANNED_SETTINGS, PLANNED_UNITS
from ..study.conditions import CellId
from ..study.fit_settings import FitOptions
from ..study.units import CellRows, Unit, plan_units
from ..tasks.batteries import BATTERIES
from ..tasks.fit import fit_units
from ..tasks.overlap import overlap_units
from .keys import cell_rows, unit_key
from .progress import progress
from .run import Run
from .stages import run_stage


def fit_stages(run: Run, layers: list[int]) -> None:
    units, vectors = _plan(run, layers), Vectors(run.root, run.label, run.device)
    cell_units = {key: unit for key, unit in units.items() if unit.battery == "cell"}
    run_stage(run, "cell fits", lambda: _fit_missing(run, vectors, cell_units))
    run_stage(run, "fit", lambda: _fit_pairs(run, vectors, units))


def _fit_pairs(run: Run, vectors: Vectors, units: dict[str, Unit]) -> None:
    _fit_missing(run, vectors, units)
    missing = run.sql(
        """select distinct key, other_key, shard, other_shard,
            concat_ws(' ', source_model, target_model, arm, basis, 'layer', layer) as name
        from overlap_pairs anti join subspace_overlaps using (key, other_key) where study = $study"""
    )
    with progress("subspace overlaps", len(missing)) as advance:
        for (name,), pairs in missing.group_by("name"):
            run.store([(SUBSPACE_OVERLAPS.name, overlap_units(run.root, name, pairs))])
            advance(len(pairs))


def _fit_missing(run: Run, vectors: Vectors, units: dict[str, Unit]) -> None:
    stored = set().union(*(run.stored_keys(battery.table) for battery in BATTERIES.values()))
    missing = [key for key in units if key not in stored]

    def task_name(key: str) -> str:
        unit = units[key]
        return f"{' and '.join(map(str, sorted({unit.source, unit.target})))}, layer {unit.layer}"

    with progress("units", len(missing)) as advance:
        for name, keys in groupby(missing, task_name):
            shard = {key: units[key] for key in keys}
            run.store(fit_units(vectors, name, shard))
            advance(len(shard))


def _plan(run: Run, layers: list[int]) -> dict[str, Unit]:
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
