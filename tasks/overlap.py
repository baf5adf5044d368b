"""Comparing the directions of a group of structure units."""

from itertools import product
from pathlib import Path

import polars as pl
import pyarrow as pa
from safetensors.numpy import load_file

from ..analysis import subspace_overlap
from ..storage.battery_tables import SUBSPACE_OVERLAPS
from ..storage.shards import check_shard
from .base import shard_task


@shard_task("overlap {name}")
def overlap_units(root: Path, name: str, pairs: pl.DataFrame) -> pa.Table:
    """`pairs` has key, other_key, shard and other_shard."""
    directions = {}
    for shard in {*pairs["shard"], *pairs["other_shard"]}:
        check_shard(root, shard)
        directions[shard] = load_file(root / shard)

    rows = []
    for pair, side in product(pairs.iter_rows(named=True), ("input", "output")):
        one, other = directions[pair["shard"]], directions[pair["other_shard"]]
        real, shuffled = (
            subspace_overlap(one[tensor], other[tensor]) if tensor in one and tensor in other else None
            for tensor in (f"real_{side}", f"shuffled_{side}")
        )
        row = {"key": pair["key"], "other_key": pair["other_key"], "side": side}
        rows.append(row | (vars(real) if real else {}) | {"shuffled_overlap": shuffled and shuffled.overlap})
    return SUBSPACE_OVERLAPS.from_rows(rows)
