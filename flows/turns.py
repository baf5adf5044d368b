"""The generate and judge stages. With `first`, each works on that many conversations only: the pilot."""

from functools import partial

import polars as pl
import pyarrow as pa

from ..models.lineup import Lineup
from ..models.simulator import INSTRUCTION
from ..storage.keys import row_seed, stage_key
from ..storage.text_tables import COMPLETIONS, JUDGEMENTS
from ..study.conditions import CellId
from ..tasks.generate import generate_shard
from ..tasks.judge import judge_for, judge_requests, judge_shard
from ..tasks.simulate import simulate_shard
from .run import Run
from .stages import compute_missing, with_keys

_BATCHES_PER_SHARD = 2
_JUDGE_SHARD_ROWS = 4096
_POOLS = """select model, condition, seed, conversation_id, u1, a1, u2, turn, prompt_key from turns
    where study = $study and turn_source <> 'real_user' and position < coalesce($first, position + 1)
    order by position"""


def generate_turns(run: Run, lineup: Lineup, first: int | None = None) -> None:
    study, wanted = run.study, {}

    def is_simulated(cell: CellId) -> bool:
        return study.condition(cell.condition).identity.turn == "simulated_user"

    def write(cell: CellId, shard: pl.DataFrame) -> pa.Table:
        return (
            simulate_shard(lineup, shard)
            if is_simulated(cell)
            else generate_shard(run.root, lineup, cell, shard)
        )

    pools = run.rows_by_cell(_POOLS, first=first)
    # Ordered by the model that writes, so that each is loaded once.
    for cell in sorted(pools, key=lambda cell: study.simulator_model if is_simulated(cell) else cell.model):
        seeds, keys = (_simulated_keys if is_simulated(cell) else _measured_keys)(lineup, cell, pools[cell])
        rows = pools[cell].with_columns(sampling_seed=pl.Series(seeds))
        wanted[cell] = with_keys(run, "completion", cell, rows, keys)
    compute_missing(
        run, "turns", COMPLETIONS, wanted, write, _BATCHES_PER_SHARD * study.generation.batch_size
    )


def _measured_keys(lineup: Lineup, cell: CellId, rows: pl.DataFrame) -> tuple[list[int], list[str]]:
    revision, writer = lineup.checkpoints[cell.model].revision, lineup.generation_fingerprint(cell.model)
    stops = lineup.study.condition(cell.condition).stop_strings
    seeds = [row_seed(cell.seed, revision, cell.condition, id) for id in rows["conversation_id"]]
    return seeds, [
        stage_key("generate", writer, stops, *row) for row in zip(rows["prompt_key"], seeds, strict=True)
    ]


def _simulated_keys(lineup: Lineup, cell: CellId, rows: pl.DataFrame) -> tuple[list[int], list[str]]:
    """Free of the cell's model and framing, so that all of them share one turn."""
    fingerprint = lineup.generation_fingerprint(lineup.study.simulator_model)
    writer = [fingerprint, lineup.simulator_renderer.fingerprint, INSTRUCTION]
    seeds = [row_seed(cell.seed, "simulated_user", id) for id in rows["conversation_id"]]
    return seeds, [
        stage_key("generate", writer, *row) for row in zip(rows["u1"], rows["a1"], seeds, strict=True)
    ]


def judge_turns(run: Run, lineup: Lineup, first: int | None = None) -> None:
    wanted = {}
    for cell, rows in run.rows_by_cell(_POOLS, first=first).items():
        judge = judge_for(lineup, cell).name
        keys = [stage_key("judge", judge, vars(request)) for request in judge_requests(lineup, cell, rows)]
        wanted[cell] = with_keys(run, "judgement", cell, rows, keys)
    compute_missing(run, "verdicts", JUDGEMENTS, wanted, partial(judge_shard, lineup), _JUDGE_SHARD_ROWS)
