"""The capture stage, from models or from a user's files. It also restores damaged shards."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product

import polars as pl
import pyarrow as pa

from ..models.lineup import Lineup
from ..storage.imported import ActivationFile
from ..storage.keys import stage_key
from ..storage.shards import damaged_shards
from ..storage.text_tables import ACTIVATION_INDEX
from ..study.conditions import CellId
from ..tasks.capture import capture_shard, import_file
from .cells import plan_cells
from .keys import capture_keys
from .progress import progress, say
from .run import Run
from .shards import spread_missing, with_keys

_SHARD_ROWS = 512

Lacking = Mapping[str, set[tuple[int, str]]]  # by key, the layers and slots to compute


def capture_vectors(run: Run, lineup: Lineup) -> None:
    kept = run.rows_by_cell(
        """select model, condition, seed, conversation_id, render_key from turns
        where study = $study and status = 'kept' order by position"""
    )
    wanted = {
        cell: with_keys(run, "capture", cell, rows, capture_keys(lineup, cell, rows))
        for cell, rows in kept.items()
    }
    keys = {key for rows in wanted.values() for key in rows["key"]}

    def capture(title: str, lacking: Lacking, keep: Callable[[pa.Table], None] | None = None) -> None:
        def prepare(cell: CellId, shard: pl.DataFrame) -> partial[pa.Table]:
            vectors = {vector for key in shard["key"] for vector in lacking[key]}
            layers, slots = (sorted(set(part)) for part in zip(*vectors, strict=True))
            return partial(capture_shard, run.root, lineup, cell, shard, layers, slots)

        whole = {key for key in keys if not lacking.get(key)}
        spread_missing(run, title, ACTIVATION_INDEX, wanted, prepare, _SHARD_ROWS, whole, keep)

    stored = run.sql("select distinct key, layer, slot, shard from captured_vectors where study = $study")
    capture("rows restored", _by_key(_damaged(run, stored)), partial(_point_at, run))
    found, lacking = _by_key(stored), defaultdict(set)
    for cell, rows in wanted.items():
        needed = set(product(run.study.captured_layers, run.study.slots_of(cell)))
        for key in rows["key"]:
            lacking[key] |= needed - found.get(key, set())
    capture("rows", lacking)


def import_vectors(run: Run, cells: Mapping[CellId, ActivationFile], layer: int) -> None:
    plan_cells(
        run, {c: {"turn_source": "imported", "slots": f.slots, "layers": [layer]} for c, f in cells.items()}
    )
    keys = {}
    for cell, file in cells.items():
        planned = [stage_key("capture", file.checksum, layer, id) for id in file.ids]
        keys[cell] = with_keys(run, "capture", cell, pl.DataFrame({"conversation_id": file.ids}), planned)[
            "key"
        ]
    stored = run.sql("select distinct key, shard from captured_vectors where study = $study")
    damaged = set(_damaged(run, stored)["key"])
    whole = set(stored["key"]) - damaged
    missing = [cell for cell in cells if not whole.issuperset(keys[cell])]
    with progress("files", len(missing)) as advance:
        for cell in missing:
            index = import_file(run.root, cell, cells[cell].path, keys[cell], layer, cells[cell].slots)
            if not damaged.isdisjoint(keys[cell]):
                _point_at(run, index)
            run.store([(ACTIVATION_INDEX.name, index)])
            advance(1)


def _damaged(run: Run, vectors: pl.DataFrame) -> pl.DataFrame:
    shards = damaged_shards(run.root, vectors["shard"].unique().sort())
    if shards:
        say(f"  {len(shards):,} missing or damaged, such as {shards[0]}")
    return vectors.filter(pl.col("shard").is_in(shards))


def _point_at(run: Run, index: pa.Table) -> None:
    """Recomputed vectors may differ in rounding, and so be in a shard of another name."""
    run.writer.update(ACTIVATION_INDEX, index, ("shard", "row", "vector_hash", "finite"))
    run.rows_computed += len(index)


def _by_key(vectors: pl.DataFrame) -> Lacking:
    grouped = vectors.group_by("key").agg("layer", "slot")
    return {key: set(zip(layers, slots, strict=True)) for key, layers, slots in grouped.iter_rows()}
