"""Planning a stage's rows, and computing the missing ones a shard at a time."""

from collections.abc import Callable, Mapping
from functools import partial

import polars as pl
import pyarrow as pa

from ..storage.table import Table
from ..study.conditions import CellId
from .cluster import spread
from .progress import progress
from .run import Run


def compute_missing(
    run: Run,
    title: str,
    table: Table,
    wanted: Mapping[CellId, pl.DataFrame],
    compute: Callable[[CellId, pl.DataFrame], pa.Table],
    shard_rows: int,
) -> None:
    """`spread_missing` for quick work, which stays in this process."""
    spread_missing(run, title, table, wanted, lambda *shard: partial(compute, *shard), shard_rows, here=True)


def spread_missing(
    run: Run,
    title: str,
    table: Table,
    wanted: Mapping[CellId, pl.DataFrame],
    prepare: Callable[[CellId, pl.DataFrame], partial[pa.Table]],
    shard_rows: int,
    stored: set[str] | None = None,
    keep: Callable[[pa.Table], None] | None = None,
    *,
    here: bool = False,
) -> None:
    """Compute and store, a shard at a time, the wanted rows whose key the table lacks.

    `prepare` gives a task with its arguments, uncalled, so that a cluster may take it.
    `keep` commits a shard's rows, in place of adding them to the table.
    """
    shards = _missing_shards(wanted, run.stored_keys(table) if stored is None else stored, shard_rows)
    keep = keep or (lambda rows: run.store([(table.name, rows)]))
    with progress(title, sum(len(shard) for _, shard in shards)) as advance:

        def receive(size: int, rows: pa.Table) -> None:
            keep(rows)
            advance(size)

        spread(run, [(len(shard), prepare(cell, shard)) for cell, shard in shards], receive, here=here)


def _missing_shards(
    wanted: Mapping[CellId, pl.DataFrame], stored: set[str], shard_rows: int
) -> list[tuple[CellId, pl.DataFrame]]:
    seen, shards = set(stored), []
    for cell, rows in wanted.items():
        # Cells may want the same key, as all want one simulated turn; the first computes it.
        missing = without_keys(rows.unique("key", maintain_order=True), seen)
        shards += [(cell, shard) for shard in missing.iter_slices(shard_rows)]
        seen.update(rows["key"])
    return shards


def with_keys(run: Run, stage: str, cell: CellId, rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Add a key column to the rows, and record it in the plan."""
    rows = rows.with_columns(key=pl.Series(keys, dtype=pl.String))
    run.plan(stage, cell, rows)
    return rows


def without_keys(rows: pl.DataFrame, stored: set[str]) -> pl.DataFrame:
    return rows.filter(pl.Series([key not in stored for key in rows["key"]], dtype=pl.Boolean))
