"""Fitting the units of one cell or pair."""

import pyarrow as pa

from ..hashing import digest
from ..sql.vectors import Vectors
from ..study.units import Unit
from .base import shard_task
from .batteries import BATTERIES, tabulate


@shard_task("fit {name}")
def fit_units(vectors: Vectors, name: str, units: dict[str, Unit]) -> list[tuple[str, pa.Table]]:
    """Rows by table name, for units given by their keys."""
    tables = []
    for key, unit in units.items():
        ends = [unit.target] if unit.battery == "cell" else [unit.source, unit.target]
        cells = [vectors.cell(end, unit.layer, unit.arm, unit.target_slot) for end in ends]
        rows = None
        if unit.row_limit is not None:
            paired = set(cells[0].ids) & set(cells[-1].ids)
            rows = sorted(paired, key=lambda id: digest(unit.options.seed, id))[: unit.row_limit]
        battery = BATTERIES[unit.battery]
        fit = battery.fit(
            *cells, unit.options.for_analysis(unit.basis), rows=rows, workspace=vectors.workspace
        )
        tables += [(table.name, values) for table, values in tabulate(battery.table, key, fit, vectors.root)]
    return tables
