"""The key of each unit to fit."""

from collections.abc import Iterable, Mapping

import polars as pl

from ..hashing import digest
from ..storage.keys import stage_key
from ..study.conditions import CellId
from ..study.units import CellRows, Unit


def cell_rows(captured: pl.DataFrame, slots: Iterable[str], groups: Mapping[str, str]) -> CellRows:
    """`captured` has conversation_id and capture_key, and turn_tokens where deciles need them."""
    rows = captured.select("conversation_id", "capture_key").sort("conversation_id")
    lengths = dict(captured["conversation_id", "turn_tokens"].rows()) if "turn_tokens" in captured else {}
    related = [(name, groups[name]) for name in rows["conversation_id"] if name in groups]
    return CellRows(
        frozenset(rows["conversation_id"]), frozenset(slots), digest(rows.rows(), related), lengths
    )


def unit_key(unit: Unit, cells: Mapping[CellId, CellRows]) -> str:
    return stage_key("fit", [cells[cell].content_key for cell in unit.cells], unit.inputs)
