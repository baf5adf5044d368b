"""Writing a shard of a pool's turns."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa

from ..models.backends import generator_for
from ..models.interfaces import Completion, TurnRequest
from ..models.lineup import Lineup
from ..storage.text_tables import COMPLETIONS
from ..study.conditions import CellId
from .base import shard_task
from .render import read_renders


@shard_task("generate {cell}")
def generate_shard(root: Path, lineup: Lineup, cell: CellId, shard: pl.DataFrame) -> pa.Table:
    """`shard` has key, prompt_key and sampling_seed."""
    stops = lineup.study.condition(cell.condition).stop_strings
    prompts = read_renders(root, shard["prompt_key"])["token_ids"].to_list()
    requests = [
        TurnRequest(ids, seed, stops) for ids, seed in zip(prompts, shard["sampling_seed"], strict=True)
    ]
    completions = generator_for(lineup, cell.model).generate(requests)
    return completion_rows(shard, lineup.checkpoints[cell.model].name, completions)


def completion_rows(shard: pl.DataFrame, writer: str, completions: Sequence[Completion]) -> pa.Table:
    requests = shard.select("key", "sampling_seed").iter_rows(named=True)
    pairs = zip(requests, completions, strict=True)
    return COMPLETIONS.from_rows([request | vars(done) | {"writer": writer} for request, done in pairs])
