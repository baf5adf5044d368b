"""Running a gate's checks as one Great Expectations suite."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Formatter
from typing import Any

import polars as pl

from ..sql.lake import Snapshot
from .check import Check

_NAMED_SUBJECTS = 3
_EXAMPLE_ROWS = 3


@dataclass(frozen=True)
class Outcome:
    expectation: str
    blocking: bool
    passed: bool
    failures: int = 0
    message: str | None = None
    examples: str | None = None


def validate(root: Path, study: str, gate: str, checks: Sequence[Check]) -> list[Outcome]:
    with Snapshot(root) as lake:
        frames = {check.name: lake.sql(check.rows, {"study": study}) for check in checks}
        # One narrow frame: a column of values per check, NULL in the rows of the other checks.
        columns = [
            rows.select("subject", pl.col("value").cast(pl.Float64).alias(name))
            for name, rows in frames.items()
        ]
        failed = _failed_expectations(gate, checks, pl.concat(columns, how="diagonal"))
        return [
            _explain(lake, study, check, frames[check.name], failed[check.name])
            if check.name in failed
            else Outcome(check.name, check.blocking, passed=True)
            for check in checks
        ]


def _failed_expectations(gate: str, checks: Sequence[Check], frame: pl.DataFrame) -> dict[str, bool]:
    """For each check that failed, whether its severity is critical."""
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    import great_expectations as gx  # slow to import, and light commands never need it
    from great_expectations.data_context.types.base import ProgressBarsConfig

    core: Any = gx.expectations  # it does not declare what it exports

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    expectations = []
    for check in checks:
        common: dict[str, Any] = {
            "column": check.name,
            "severity": "critical" if check.blocking else "warning",
        }
        expectations.append(core.ExpectColumnValuesToBeBetween(max_value=check.at_most, **common))
        if not check.may_be_empty:
            expectations.append(core.ExpectColumnUniqueValueCountToBeBetween(min_value=1, **common))
    asset = context.data_sources.add_pandas("lake").add_dataframe_asset(gate)
    batch = asset.add_batch_definition_whole_dataframe(gate).get_batch({"dataframe": frame.to_pandas()})
    results: Any = batch.validate(gx.ExpectationSuite(gate, expectations)).results

    failures = [result for result in results if not result.success]
    for result in failures:
        if not result.result:  # Great Expectations reports its own errors as failed checks
            raise RuntimeError(f"Great Expectations failed at the {gate} gate: {result.exception_info}")
    configs = [result.expectation_config for result in failures]
    return {config.kwargs["column"]: config.severity == "critical" for config in configs}


def _explain(lake: Snapshot, study: str, check: Check, rows: pl.DataFrame, blocking: bool) -> Outcome:
    failing = rows.filter(pl.col("value") > check.at_most).sort("value", "subject", descending=[True, False])
    if failing.is_empty():
        return Outcome(check.name, blocking, False, message=f"{check.name} found no rows to check.")
    worst = failing.row(0, named=True)
    others = [s for s in failing["subject"].unique(maintain_order=True) if s != worst["subject"]]
    message = f"{worst['subject']}: {_fill(check.cause, worst)}"
    if others:
        more = len(others) - _NAMED_SUBJECTS
        message += f" Also {', '.join(others[:_NAMED_SUBJECTS])}{f' and {more} more' * (more > 0)}."
    examples = None
    if check.examples:
        found = lake.sql(f"{check.examples} limit {_EXAMPLE_ROWS}", worst | {"study": study})
        lines = ("  ".join(f"{k}={v!r:.160}" for k, v in row.items()) for row in found.iter_rows(named=True))
        examples = "\n".join(lines) or None
    return Outcome(
        check.name, blocking, False, len(failing), f"{message} {_fill(check.fix, worst)}", examples
    )


class _NullSafeFormatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return "NULL" if value is None else format(value, format_spec)


def _fill(template: str, row: dict[str, Any]) -> str:
    return _NullSafeFormatter().vformat(template, (), row)
