"""Reading each check's rows in SQL, and putting what Great Expectations makes of them into words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from string import Formatter
from typing import Any

import polars as pl

from ..sql.lake import Snapshot
from ..storage.catalogue import TABLES
from ..storage.damage import sound_files
from ..storage.folder import log_state
from .check import RANGE, Check, Expect
from .lake_checks import UNIQUE_KEYS
from .rules import RuleCheck, measure_rule
from .suite import Batch

_NAMED_SUBJECTS = _EXAMPLE_ROWS = 3
_FINDINGS = 100
_KEYS_TESTED = 1000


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
    batches: dict[str, list[Batch]]
    expects: dict[str, str] = field(default_factory=dict)


def validate(root: Path, study: str, checks: Sequence[Check], run: str | None = None) -> list[Outcome]:
    return examine(root, study, checks, run, documented=False).outcomes


def examine(
    root: Path, study: str, checks: Sequence[Check], run: str | None = None, *, documented: bool = True
) -> Validation:
    keys = list(_key_batches(root, documented)) if UNIQUE_KEYS in checks else []
    done = Validation(
        study, [], {}, {UNIQUE_KEYS.name: keys}, {check.name: check.expects for check in checks}
    )
    with Snapshot(root, run) as lake:
        started = [None if check == UNIQUE_KEYS else _start(lake, study, check) for check in checks]
        for check, read in zip(checks, started, strict=True):
            if read:
                batch, has_rows, examples = read
                done.batches[check.name], failing = [batch], batch.unexpected()
            else:  # its subjects are tables
                found = [batch.unexpected().head(1) for batch in keys]
                failing, has_rows, examples = pl.concat([pl.DataFrame(), *found], how="diagonal"), True, None
            outcome, findings = outcome_of(lake, study, check, failing, has_rows, examples)
            done.outcomes.append(outcome)
            if findings:
                done.findings[check.name] = findings
    return done


def _start(lake: Snapshot, study: str, check: Check) -> tuple[Batch, bool, pl.DataFrame | None]:
    """What `batch_of` gives, and a rule's examples."""
    if isinstance(check, RuleCheck):
        rows, examples = measure_rule(lake.root, study, check, _EXAMPLE_ROWS, lake.run)
    else:
        rows, examples = lake.sql(check.rows, {"study": study}), None
    batch, has_rows = batch_of(check, rows)
    batch.start()
    return batch, has_rows, examples


def outcome_of(
    lake: Snapshot,
    study: str,
    check: Check,
    failing: pl.DataFrame,
    has_rows: bool,
    examples: pl.DataFrame | None = None,
) -> tuple[Outcome, list[tuple[str, str]]]:
    """And the worst subjects, with their causes."""
    if failing.is_empty():
        passed = has_rows or check.may_be_empty
        message = None if passed else f"{check.name} found no rows to check."
        return Outcome(check.name, check.blocking, passed, message=message), []
    failing = failing.sort(pl.sql_expr(check.expect.excess), "subject", descending=[True, False])
    worst = failing.head(_FINDINGS).to_dicts()
    if check.examples:
        examples = lake.sql(f"{check.examples} limit {_EXAMPLE_ROWS}", worst[0] | {"study": study})
    outcome = _explain(check, failing, pl.DataFrame() if examples is None else examples)
    return outcome, [(row["subject"], _fill(check.cause, row)) for row in worst]


def batch_of(check: Check, rows: pl.DataFrame) -> tuple[Batch, bool]:
    """And whether there was anything to check: a range holds on NULLs, so they do not count."""
    tested = rows.filter(~pl.col("exempt").fill_null(False)) if "exempt" in rows else rows
    exempt = len(rows) - len(tested)
    if check.expect.kind == RANGE:
        tested = tested.filter(pl.col(check.expect.columns).cast(pl.Float64).is_not_nan())
    caption = f"Rows tested: {len(tested):,}." + f" Exempt: {exempt:,}." * bool(exempt)
    return Batch(check.expect, tested, caption), bool(len(tested) or exempt)


def _key_batches(root: Path, documented: bool) -> Iterator[Batch]:
    """A table can hold millions of rows, so DuckDB groups them and hands on the repeated keys first."""
    for name, table in TABLES.items():
        key = ", ".join(f'"{column}"' for column in table.unique)
        state = log_state(root, name) or tuple(sound_files(root, name))  # which refuses a lost table
        if not state or not (documented or _repeats_a_key(root.absolute(), name, key, state)):
            continue
        with Snapshot(root) as lake:
            keys = lake.sql(UNIQUE_KEYS.rows.format(table=name, key=key, limit=_KEYS_TESTED))
        # Great Expectations would pass over a NULL key.
        rows = keys.with_columns(pl.col(table.unique).cast(pl.String).fill_null("NULL"))
        rows = rows.select(pl.all().gather([at for at, n in enumerate(keys["copies"]) for _ in range(n)]))
        total = keys["row_count"].head(1).sum()
        caption = f"Rows of {name} tested: {len(rows):,} of {total:,}"
        caption += "." if len(rows) == total else ", those with a repeated key first."
        kind = UNIQUE_KEYS.expect.kind if len(table.unique) > 1 else "ExpectColumnValuesToBeUnique"
        yield Batch(Expect(kind, table.unique), rows, caption)


@lru_cache(len(TABLES))
def _repeats_a_key(root: Path, table: str, key: str, _commits: object) -> bool:
    """Once for each state of the table, since most gates find most tables unchanged."""
    with Snapshot(root) as lake:
        return len(lake.sql(f"select 1 from {table} group by {key} having count(*) > 1 limit 1")) > 0


def _explain(check: Check, failing: pl.DataFrame, examples: pl.DataFrame) -> Outcome:
    worst = failing.row(0, named=True)
    others = [s for s in failing["subject"].unique(maintain_order=True) if s != worst["subject"]]
    message = f"{worst['subject']}: {_fill(check.cause, worst)}"
    if others:
        more = len(others) - _NAMED_SUBJECTS
        message += f" Also {', '.join(others[:_NAMED_SUBJECTS])}{f' and {more} more' * (more > 0)}."
    message = f"{message} {_fill(check.fix, worst)}".rstrip()
    lines = ("  ".join(f"{k}={v!r:.160}" for k, v in row.items()) for row in examples.iter_rows(named=True))
    failures = worst["rows_found"] if isinstance(check, RuleCheck) else len(failing)
    return Outcome(check.name, check.blocking, False, failures, message, "\n".join(lines) or None)


class _NullSafeFormatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return "NULL" if value is None else format(value, format_spec)


def _fill(template: str, row: dict[str, Any]) -> str:
    return _NullSafeFormatter().vformat(template, (), row)
