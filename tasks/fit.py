"""Fitting the units of one cell or pair."""

from typing import Any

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
        battery, fit = BATTERIES[unit.battery], _fit(vectors, unit)
        tables += [(table.name, values) for table, values in tabulate(battery.table, key, fit, vectors.root)]
    return tables


def _fit(vectors: Vectors, unit: Unit) -> Any:
    ends = dict.fromkeys(unit.cells)
    cells = [vectors.cell(end, unit.layer, unit.arm, unit.target_slot) for end in ends]
    rows = unit.selection and unit.selection.ids
    if unit.row_limit is not None:
        paired = set(cells[0].ids) & set(cells[-1].ids) if rows is None else rows
        rows = sorted(paired, key=lambda id: digest(unit.options.seed, id))[: unit.row_limit]
    options: dict[str, Any] = {"rows": rows, "workspace": vectors.workspace}
    if unit.selection and unit.battery == "deciles":
        options["lengths"] = unit.selection.turn_tokens
    return BATTERIES[unit.battery].fit(*cells, unit.options.for_analysis(unit.basis), **options)
