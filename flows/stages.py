"""What every stage has in common: a subflow, shards of missing rows, and a gate."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

import polars as pl
import pyarrow as pa
from prefect import flow

from ..errors import LatticeError
from ..expectations.gates import GATES
from ..expectations.validation import validate
from ..storage.plan_tables import QUALITY_RESULTS
from ..storage.table import Table
from ..study.conditions import CellId
from .progress import progress, say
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


def compute_missing(
    run: Run,
    title: str,
    table: Table,
    wanted: Mapping[CellId, pl.DataFrame],
    compute: Callable[[CellId, pl.DataFrame], pa.Table],
    shard_rows: int,
    stored: set[str] | None = None,
) -> None:
    """Compute and store, a shard at a time, the wanted rows whose key the table lacks."""
    seen, missing = run.stored_keys(table) if stored is None else stored, {}
    for cell, rows in wanted.items():
        # Cells may want the same key, as all want one simulated turn; the first computes it.
        rows = rows.unique("key", maintain_order=True)
        missing[cell] = rows.filter(pl.Series([key not in seen for key in rows["key"]], dtype=pl.Boolean))
        seen.update(rows["key"])
    with progress(title, sum(map(len, missing.values()))) as advance:
        for cell, rows in missing.items():
            for shard in rows.iter_slices(shard_rows):
                run.store([(table.name, compute(cell, shard))])
                advance(len(shard))


def with_keys(run: Run, stage: str, cell: CellId, rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Add a key column to the rows, and record it in the plan."""
    rows = rows.with_columns(key=pl.Series(keys, dtype=pl.String))
    run.plan(stage, cell, rows)
    return rows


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
