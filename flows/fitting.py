"""The two fit stages: cells first, since an invalid arm shows there, then pairs."""

from itertools import groupby

from ..sql.vectors import Vectors
from ..storage.battery_tables import SUBSPACE_OVERLAPS
from ..study.units import Unit
from ..tasks.batteries import BATTERIES
from ..tasks.fit import fit_units
from ..tasks.overlap import overlap_units
from .progress import progress
from .run import Run
from .stages import run_stage
from .unit_plan import record_units


def fit_stages(run: Run, layers: list[int]) -> None:
    units, vectors = record_units(run, layers), Vectors(run.root, run.label, run.device)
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
