"""What a study and an imported fit have in common: one flow run over the stages, and a report at the end."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from prefect import flow, get_client, runtime

from ..expectations.rules import try_rules
from ..study.study import Study
from .artifacts import publish_results
from .killed import noting_flow_run
from .progress import say
from .record import Inputs, open_run
from .reporting import report_on
from .run import Run
from .server import start_prefect

# Set by a deployment, whose flow run has begun before its study is known.
IN_DEPLOYMENT = ContextVar("in_deployment", default=False)


@contextmanager
def open_reported_run(
    root: Path, study: Study, device: str, inputs: Inputs, *, whole: bool = True
) -> Iterator[Run]:
    """`open_run`, with a report if a stage fails. After a success the caller sums up, then reports."""
    try_rules(root, study.checks.rules)
    run = None
    try:
        with open_run(root, study, device, inputs, whole=whole) as run:
            yield run
    except Exception:
        if run and run.stage_seconds:
            try:
                say(f"Report: {report_on(root, run.label, run.id)}")
            except Exception as error:  # the run's own failure is the one to raise
                say(f"The report could not be written: {error}")
        raise


def run_as_flow(run: Run, name: str, stages: Callable[[], None]) -> None:
    def work() -> None:
        try:
            with noting_flow_run(run.root):
                stages()
        except Exception:
            with suppress(Exception):  # the run's own failure is the one to raise
                publish_results(run.root, run.label, run.id)
            raise
        publish_results(run.root, run.label, run.id)

    if IN_DEPLOYMENT.get():
        with get_client(sync_client=True) as client:
            client.set_flow_run_name(runtime.flow_run.id, run.label)
        work()
    else:
        start_prefect()
        flow(name=name, flow_run_name=lambda: run.label)(work)()
