"""Judging a shard of a pool's turns."""

import hashlib

import polars as pl
import pyarrow as pa

from ..models.interfaces import Judge, JudgeRequest
from ..models.lineup import Lineup
from ..models.rule_judge import RuleJudge
from ..storage.text_tables import JUDGEMENTS
from ..study.conditions import CellId
from .base import shard_task


def judge_for(lineup: Lineup, cell: CellId) -> Judge:
    return RuleJudge()


def judge_requests(lineup: Lineup, cell: CellId, rows: pl.DataFrame) -> list[JudgeRequest]:
    """`rows` has u1, a1, u2 and turn."""
    condition, renderer = lineup.study.condition(cell.condition), lineup.renderers[cell]
    identity = condition.identity
    role = "user" if identity.is_user else "assistant" if cell.identity == "assistant" else "character"
    if identity.turn == "simulated_user":
        # One turn serves every framing, so one verdict must too.
        condition = lineup.study.condition(f"{cell.identity}_chat")
    labels = condition.speaker_labels
    return [
        JudgeRequest(
            role, identity.name, identity.description, labels, (*renderer.earlier_turns(*earlier),), turn
        )
        for *earlier, turn in rows.select("u1", "a1", "u2", "turn").iter_rows()
    ]


@shard_task("judge {cell}")
def judge_shard(lineup: Lineup, cell: CellId, shard: pl.DataFrame) -> pa.Table:
    """`shard` has key, u1, a1, u2 and turn."""
    judge, requests = judge_for(lineup, cell), judge_requests(lineup, cell, shard)
    rows = []
    for key, request, verdicts in zip(shard["key"], requests, judge.judge(requests), strict=True):
        turn_hash = hashlib.md5(request.turn.encode(), usedforsecurity=False).hexdigest()
        shared = {"key": key, "judge": judge.name, "turn_hash": turn_hash}
        rows += [shared | vars(verdict) | {"draw": draw} for draw, verdict in enumerate(verdicts)]
    return JUDGEMENTS.from_rows(rows)
