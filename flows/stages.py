"""What every stage has in common: a subflow and a gate."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from prefect import flow

from ..errors import LatticeError
from ..expectations.gates import GATES
from ..expectations.validation import validate
from ..storage.plan_tables import QUALITY_RESULTS
from .progress import say
from .run import Run


def run_stage(run: Run, name: str, work: Callable[[], None]) -> None:
    """Do the work and pass the gate of the same name, as one subflow."""

    @flow(name=name, flow_run_name=lambda: f"{name} {run.label}")
    def stage() -> None:
        work()
        _pass_gate(run, name)

    say(f"{name.capitalize()}")
    started = time.monotonic()
    try:
        stage()
    finally:
        run.stage_seconds[name] = round(time.monotonic() - started, 1)


def _pass_gate(run: Run, gate: str) -> None:
    run.flush()
    outcomes = validate(run.root, run.label, gate, GATES[gate])
    shared = {"run_id": run.id, "gate": gate, "checked_at": datetime.now(UTC)}
    run.writer.append(QUALITY_RESULTS, QUALITY_RESULTS.from_rows([shared | vars(o) for o in outcomes]))
    stops = [outcome for outcome in outcomes if outcome.blocking and not outcome.passed]
    if stops:
        # A check that found no rows is usually an echo of one that names the cause.
        stops = [stop for stop in stops if stop.failures] or stops
        error = LatticeError(
            f"Stopped at the {gate} gate. " + "\n".join(f"[{s.expectation}] {s.message}" for s in stops)
        )
        error.examples = [
            f"[{s.expectation}] {line}" for s in stops for line in (s.examples or "").splitlines()
        ]
        raise error
