"""Within a flow run: a subflow for each stage, and a task for each shard, here or on a Dask cluster."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from prefect import flow, get_client, get_run_logger, runtime
from prefect.context import AsyncClientContext
from prefect.utilities.annotations import quote
from prefect.utilities.asyncutils import run_coro_as_sync

from ..errors import LatticeError
from ..tasks.shard_task import shard_task
from ..tasks.work import Results, Work
from .artifacts import FlowPage, publish_results
from .cluster import connect_to_cluster
from .executor import Executor, Receive
from .prefect_server.crashed_runs import noting_flow_run


class PrefectExecutor(Executor):
    _workers_hold_models = False

    @contextmanager
    def as_flow(self) -> Iterator[None]:
        run = self.run
        with get_client(sync_client=True) as client:  # the flow run began before its study was known
            client.set_flow_run_name(runtime.flow_run.id, run.label)
        try:
            with noting_flow_run(run.root), _one_async_client():
                yield
        except Exception:
            with suppress(Exception):  # the run's own failure is the one to raise
                publish_results(run.root, run.label, run.id)
            raise
        publish_results(run.root, run.label, run.id)

    def as_subflow(self, name: str, stage: Callable[[], None]) -> None:
        whole_run, started = get_run_logger(), time.monotonic()

        @flow(name=name, flow_run_name=lambda: f"{name} {self.run.label}", retries=0)
        def subflow() -> None:
            self.run.watcher = page = FlowPage()
            try:
                stage()
            except BaseException:
                # Before Prefect reports the end, which takes minutes if the same signal stopped its server.
                with suppress(Exception):
                    self.run.flush()
                raise
            finally:
                self.run.watcher = None
            whole_run.info("%s, %.0f s: %s.", name.capitalize(), time.monotonic() - started, page.summary())

        subflow()

    def as_task(self, name: str, compute: Callable[..., Any], *arguments: Any) -> Any:
        call: Any = quote(partial(compute, self.run, *arguments))
        return shard_task.with_options(name=compute.__name__)(name, call)

    def unload(self) -> None:
        super().unload()
        if self._workers_hold_models:
            self._workers_hold_models = False
            # A cluster that has gone holds nothing, and asking a service needs none.
            with suppress(LatticeError), connect_to_cluster(self.run.study.cluster) as workers:
                workers.unload()

    def run_shards(self, work: Work, compute: Callable[..., Results], receive: Receive) -> None:
        if work.local or not self.run.study.cluster.scheduler:
            super().run_shards(work, compute, receive)
            return
        self.run.flush()  # workers read the lake
        self._workers_hold_models = True
        with connect_to_cluster(self.run.study.cluster) as workers:
            workers.run_shards(self.run, work, compute, receive)


@contextmanager
def _one_async_client() -> Iterator[None]:
    """Or Prefect would make one for each subflow, which reads every root certificate and connects anew."""
    with AsyncClientContext() as context:
        run_coro_as_sync(context.client.__aenter__())
        try:
            yield
        finally:
            run_coro_as_sync(context.client.__aexit__(None, None, None))
