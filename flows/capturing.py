"""The capture stage."""

from itertools import product

import polars as pl
import pyarrow as pa

from ..models.lineup import Lineup
from ..storage.text_tables import ACTIVATION_INDEX
from ..study.conditions import CellId
from ..tasks.capture import capture_shard
from .keys import capture_keys
from .run import Run
from .shards import compute_missing, with_keys

_SHARD_ROWS = 512


def capture_vectors(run: Run, lineup: Lineup) -> None:
    kept = run.rows_by_cell(
        """select model, condition, seed, conversation_id, render_key from turns
        where study = $study and status = 'kept' order by position"""
    )
    wanted = {
        cell: with_keys(run, "capture", cell, rows, capture_keys(lineup, cell, rows))
        for cell, rows in kept.items()
    }

    stored = run.sql(
        """select key, list(distinct layer || ' ' || slot) as vectors from captured_vectors
        where study = $study group by key"""
    )
    held, lacking = dict(stored.iter_rows()), {}
    for cell, rows in wanted.items():
        needed = list(product(run.study.captured_layers, run.study.slots_of(cell)))
        for key in rows["key"]:
            lacking[key] = [pair for pair in needed if f"{pair[0]} {pair[1]}" not in held.get(key, ())]

    def capture_lacking(cell: CellId, shard: pl.DataFrame) -> pa.Table:
        pairs = {pair for key in shard["key"] for pair in lacking[key]}
        layers, slots = sorted({layer for layer, _ in pairs}), sorted({slot for _, slot in pairs})
        return capture_shard(run.root, lineup, cell, shard, layers, slots)

    whole = {key for key, names in lacking.items() if not names}
    compute_missing(run, "rows", ACTIVATION_INDEX, wanted, capture_lacking, _SHARD_ROWS, whole)
