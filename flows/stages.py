"""What every stage has in common: a subflow and a gate."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from prefect import flow

from ..errors import LatticeError
from ..expectations.gates import gate_checks
from ..expectations.validation import validate
from .artifacts import shown_in_prefect
from .checking import blocking_failures, recheck_shown_run, store_outcomes
from .lost_checks import note_checks_redone
from .progress import say
from .run import Run


def run_stage(run: Run, name: str, work: Callable[[], None]) -> None:
    """Do the work and pass the gate of the same name, as one subflow."""

    @flow(name=name, flow_run_name=lambda: f"{name} {run.label}")
    def stage() -> None:
        try:
            with shown_in_prefect():
                work()
        except BaseException:
            # Before Prefect reports the end, which takes minutes if the same signal stopped its server.
            with suppress(Exception):
                run.flush()
            raise
        _pass_gate(run, name)

    say(f"{name.capitalize()}")
    started = time.monotonic()
    try:
        stage()
    finally:
        run.stage_seconds[name] = round(time.monotonic() - started, 1)


def _pass_gate(run: Run, gate: str) -> None:
    run.flush()
    checks = gate_checks(gate, run.study.checks.rules, imported=not run.study.models)
    outcomes = validate(run.root, run.label, gate, checks, run.id)
    store_outcomes(run.root, run.id, [(gate, outcome) for outcome in outcomes], datetime.now(UTC))
    if stops := blocking_failures(outcomes):
        failed = {stop.expectation for stop in stops}
        recheck_shown_run(run, gate, [check for check in checks if check.name in failed])
        error = LatticeError(
            f"Stopped at the {gate} gate. " + "\n".join(f"[{s.expectation}] {s.message}" for s in stops)
        )
        error.examples = [
            f"[{s.expectation}] {line}" for s in stops for line in (s.examples or "").splitlines()
        ]
        raise error
    if gate == "fit":
        note_checks_redone(run.root, run.id)
