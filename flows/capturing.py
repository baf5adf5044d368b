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
    needed = {
        f"{layer} {slot}": (layer, slot)
        for layer, slot in product(run.study.captured_layers, run.study.captured_slots)
    }
    lacking = {key: needed.keys() - vectors for key, vectors in stored.iter_rows()}

    def capture_lacking(cell: CellId, shard: pl.DataFrame) -> pa.Table:
        names = {name for key in shard["key"] for name in lacking.get(key, needed)}
        layers, slots = sorted({needed[n][0] for n in names}), sorted({needed[n][1] for n in names})
        return capture_shard(run.root, lineup, cell, shard, layers, slots)

    whole = {key for key, names in lacking.items() if not names}
    compute_missing(run, "rows", ACTIVATION_INDEX, wanted, capture_lacking, _SHARD_ROWS, whole)
