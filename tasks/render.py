"""Rendering a cell's prompts, and its prompts with their turns."""

from pathlib import Path

import polars as pl
import pyarrow as pa

from ..models.lineup import Lineup
from ..sql.lake import Lake
from ..storage.text_tables import RENDERS
from ..study.conditions import CellId
from .base import shard_task


@shard_task("render {cell}")
def render_shard(lineup: Lineup, cell: CellId, shard: pl.DataFrame) -> pa.Table:
    """`shard` has key, u1, a1 and u2, and also turn where whole texts are wanted."""
    renderer, rows = lineup.renderers[cell], []
    for row in shard.iter_rows(named=True):
        render = renderer.prompt(renderer.earlier_turns(row["u1"], row["a1"], row["u2"]))
        if "turn" in row:
            render = renderer.with_turn(render, row["turn"])
        slots = [{"slot": slot, "start": start, "stop": stop} for slot, (start, stop) in render.slots.items()]
        kind = "full" if "turn" in row else "prompt"
        rows.append(vars(render) | {"key": row["key"], "kind": kind, "slots": slots})
    return RENDERS.from_rows(rows)


def read_renders(root: Path, keys: pl.Series) -> pl.DataFrame:
    """The tokens and slots of these renders, in this order."""
    query = "select key, token_ids, slots from renders where key in (select unnest($keys))"
    found = Lake(root).sql(query, {"keys": keys.unique().to_list()})
    return keys.to_frame("key").join(found, on="key", how="left", maintain_order="left")
