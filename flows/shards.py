"""Planning a stage's rows, and computing the missing ones a shard at a time."""

from collections.abc import Callable, Mapping

import polars as pl
import pyarrow as pa

from ..storage.table import Table
from ..study.conditions import CellId
from .progress import progress
from .run import Run


def compute_missing(
    run: Run,
    title: str,
    table: Table,
    wanted: Mapping[CellId, pl.DataFrame],
    compute: Callable[[CellId, pl.DataFrame], pa.Table],
    shard_rows: int,
    stored: set[str] | None = None,
) -> None:
    """Compute and store, a shard at a time, the wanted rows whose key the table lacks."""
    seen, missing = run.stored_keys(table) if stored is None else stored, {}
    for cell, rows in wanted.items():
        # Cells may want the same key, as all want one simulated turn; the first computes it.
        rows = rows.unique("key", maintain_order=True)
        missing[cell] = rows.filter(pl.Series([key not in seen for key in rows["key"]], dtype=pl.Boolean))
        seen.update(rows["key"])
    with progress(title, sum(map(len, missing.values()))) as advance:
        for cell, rows in missing.items():
            for shard in rows.iter_slices(shard_rows):
                run.store([(table.name, compute(cell, shard))])
                advance(len(shard))


def with_keys(run: Run, stage: str, cell: CellId, rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Add a key column to the rows, and record it in the plan."""
    rows = rows.with_columns(key=pl.Series(keys, dtype=pl.String))
    run.plan(stage, cell, rows)
    return rows
