"""Where shards run: in this process, or on the workers of the study's Dask scheduler."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

from ..errors import LatticeError
from ..models.checkpoint import resolve_device
from ..study.cluster_settings import ClusterSettings
from ..study.study import Study
from .run import Run

if TYPE_CHECKING:
    from .workers import Workers

Label = TypeVar("Label")
Result = TypeVar("Result")


def study_device(study: Study) -> str:
    """The device that computes the study, and so the one in its keys."""
    if not study.cluster.scheduler:
        return resolve_device(study.device)
    if ":" in study.device:
        raise LatticeError(
            f'device: a cluster takes "cuda", not {study.device!r}; '
            "choose each worker's GPU with CUDA_VISIBLE_DEVICES."
        )
    if study.device != "auto":
        return study.device
    with _workers(study.cluster) as workers:
        return workers.device()


def spread(
    run: Run,
    shards: Sequence[tuple[Label, partial[Result]]],
    receive: Callable[[Label, Result], None],
    survive: Callable[[Label, Exception], bool] = lambda _label, _error: False,
    *,
    here: bool = False,
) -> None:
    """Make each call of a task, and hand its result to `receive`, always in this process.

    An error for which `survive` gives false is raised, once the shards under way have been received.
    With `here`, no call goes to a cluster.
    """
    if shards and run.study.cluster.scheduler and not here:
        run.flush()  # workers read the lake
        with _workers(run.study.cluster) as workers:
            workers.compute(run, shards, receive, survive)
        return
    for label, call in shards:
        try:
            result = call()
        except Exception as error:
            if not survive(label, error):
                raise
        else:
            receive(label, result)


def _workers(settings: ClusterSettings) -> "Workers":
    if not find_spec("prefect_dask"):
        raise LatticeError("cluster.scheduler needs Dask: install speaker-lattice with its `dask` extra.")
    from .workers import Workers

    return Workers(settings)
