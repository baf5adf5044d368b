"""How every task is declared."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE

P = ParamSpec("P")
R = TypeVar("R")


def shard_task(run_name: str) -> Callable[[Callable[P, R]], Task[P, R]]:
    """The lake is the cache, so Prefect neither hashes arguments nor keeps results.

    Nor does it retry, whatever the user's Prefect settings say: paid requests would be sent twice.

    Prefect walks through lists and dicts among the arguments, which is slow for large ones, so a shard's
    rows travel as one frame.
    """
    return task(task_run_name=run_name, cache_policy=NO_CACHE, persist_result=False, retries=0)
