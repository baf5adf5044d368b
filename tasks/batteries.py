"""Each battery's fit, and how its result becomes rows of the lake."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ..analysis import CellFit, LadderFit, fit_cell, fit_ladder
from ..storage.fit_tables import CELL_FITS, CONVERSATION_ERRORS, LADDER_FITS, RETRIEVALS
from ..storage.table import Table

Rows = Iterator[tuple[Table, pa.Table]]


@dataclass(frozen=True)
class Battery:
    table: Table  # a unit is finished once its row is here
    fit: Callable[..., Any]
    tabulate: Callable[[str, Any], Rows]


def _cell_rows(key: str, fit: CellFit) -> Rows:
    yield _errors(key, fit, {"identity_error": fit.identity_errors})
    yield RETRIEVALS, RETRIEVALS.from_rows([{"key": key} | vars(row) for row in fit.retrieval])
    yield _unit_row(CELL_FITS, key, fit, {})


def _ladder_rows(key: str, fit: LadderFit) -> Rows:
    yield _errors(key, fit, _by_rung("error", fit.rung_errors))
    per_rung = {}
    for name in ("r2", "r2_draws", "first_fold_r2", "null_mean", "null_high"):
        per_rung |= _by_rung(name, getattr(fit, name))
    yield _unit_row(LADDER_FITS, key, fit, per_rung)


def _by_rung(name: str, values: Iterable[Any]) -> dict[str, Any]:
    return {f"{name}_{rung}": value for rung, value in enumerate(values, start=1)}


def _unit_row(table: Table, key: str, fit: Any, derived: dict[str, Any]) -> tuple[Table, pa.Table]:
    """Columns that are not derived are the result's fields of the same name."""
    given = {"key": key} | derived
    return table, table.from_rows(
        [given | {n: getattr(fit, n) for n in table.schema.names if n not in given}]
    )


def _errors(key: str, fit: CellFit | LadderFit, more: dict[str, Any]) -> tuple[Table, pa.Table]:
    terms = {"total_error": fit.total_errors, "ceiling_error": fit.ceiling_errors}
    columns = {"key": [key] * len(fit.ids), "conversation_id": fit.ids} | terms | more
    return CONVERSATION_ERRORS, CONVERSATION_ERRORS.from_columns(columns)


BATTERIES = {
    "cell": Battery(CELL_FITS, fit_cell, _cell_rows),
    "ladder": Battery(LADDER_FITS, fit_ladder, _ladder_rows),
}
