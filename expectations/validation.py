"""Measuring checks in SQL, and putting what Great Expectations makes of them into words."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Formatter
from typing import Any

import polars as pl

from ..sql.lake import Snapshot
from .check import Check
from .rules import RuleCheck, measure_rule
from .suite import column_of, run_suite

_NAMED_SUBJECTS = 3
_EXAMPLE_ROWS = 3
_FINDINGS = 100


@dataclass(frozen=True)
class Outcome:
    expectation: str
    blocking: bool
    passed: bool
    failures: int = 0
    message: str | None = None
    examples: str | None = None


@dataclass(frozen=True)
class Validation:
    """One study's checks."""

    study: str
    outcomes: list[Outcome]
    findings: dict[str, list[tuple[str, str]]]  # for each failed check, its worst subjects with their causes
    suite: Any  # Great Expectations' result


def validate(
    root: Path, study: str, gate: str, checks: Sequence[Check], run: str | None = None
) -> list[Outcome]:
    return examine(root, study, gate, checks, run).outcomes


def examine(root: Path, study: str, name: str, checks: Sequence[Check], run: str | None = None) -> Validation:
    with Snapshot(root, run) as lake:
        frames, examples = {}, {}
        for check in checks:
            if isinstance(check, RuleCheck):
                frames[check.name], examples[check.name] = measure_rule(
                    root, study, check, _EXAMPLE_ROWS, run
                )
            else:
                frames[check.name] = lake.sql(check.rows, {"study": study})
        suite = run_suite(name, checks, {check: rows["value"] for check, rows in frames.items()})
        results = {result.expectation_config.kwargs["column"]: result for result in suite.results}

        outcomes, findings = [], {}
        for check in checks:
            if results[column_of(check.name)].success:
                outcomes.append(Outcome(check.name, check.blocking, passed=True))
                continue
            failing = frames[check.name].filter(pl.col("value") > check.at_most)
            failing = failing.sort("value", "subject", descending=[True, False])
            worst = failing.head(_FINDINGS).to_dicts()
            findings[check.name] = [(row["subject"], _fill(check.cause, row)) for row in worst]
            if check.examples and worst:
                query = f"{check.examples} limit {_EXAMPLE_ROWS}"
                examples[check.name] = lake.sql(query, worst[0] | {"study": study})
            outcomes.append(_explain(check, failing, examples.get(check.name, pl.DataFrame())))
    return Validation(study, outcomes, findings, suite)


def _explain(check: Check, failing: pl.DataFrame, examples: pl.DataFrame) -> Outcome:
    if failing.is_empty():
        return Outcome(check.name, check.blocking, False, message=f"{check.name} found no rows to check.")
    worst = failing.row(0, named=True)
    others = [s for s in failing["subject"].unique(maintain_order=True) if s != worst["subject"]]
    message = f"{worst['subject']}: {_fill(check.cause, worst)}"
    if others:
        more = len(others) - _NAMED_SUBJECTS
        message += f" Also {', '.join(others[:_NAMED_SUBJECTS])}{f' and {more} more' * (more > 0)}."
    message = f"{message} {_fill(check.fix, worst)}".rstrip()
    lines = ("  ".join(f"{k}={v!r:.160}" for k, v in row.items()) for row in examples.iter_rows(named=True))
    failures = worst["value"] if isinstance(check, RuleCheck) else len(failing)
    return Outcome(check.name, check.blocking, False, failures, message, "\n".join(lines) or None)


class _NullSafeFormatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return "NULL" if value is None else format(value, format_spec)


def _fill(template: str, row: dict[str, Any]) -> str:
    return _NullSafeFormatter().vformat(template, (), row)
