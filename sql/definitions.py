"""The text of every view."""

import json
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from ..storage.catalogue import TABLES


@cache
def view_definitions() -> dict[str, str]:
    files = sorted((Path(__file__).parent / "views").rglob("*.sql"))
    return {file.stem: file.read_text("utf-8") for file in files} | {"key_counts": _key_counts()}


@cache
def view_inputs(name: str) -> tuple[str, ...]:
    """The tables and views that a view reads, by DuckDB's own parser."""
    text = view_definitions()[name]
    with duckdb.cursor() as connection:
        [(tree,)] = connection.sql("select json_serialize_sql($text)", params={"text": text}).fetchall()
    parsed = json.loads(tree)
    if parsed["error"]:
        raise duckdb.ParserException(f"The view {name}: {parsed['error_message']}")
    return tuple(sorted(_tables_read(parsed, set()) & {*TABLES, *view_definitions()}))


def _tables_read(node: Any, steps: set[str]) -> set[str]:
    """`steps` are the common table expressions in scope, which hide tables of the same name."""
    if isinstance(node, list):
        return {name for child in node for name in _tables_read(child, steps)}
    if not isinstance(node, dict):
        return set()
    if node.get("type") == "BASE_TABLE":
        return {node["table_name"].lower()} - steps
    read = set()
    for step in node.pop("cte_map", {}).get("map", []):
        read |= _tables_read(step["value"], steps)
        steps = steps | {step["key"].lower()}
    return read | _tables_read(list(node.values()), steps)


@cache
def empty_definition(name: str) -> str:
    """A table's columns, with no rows."""
    with duckdb.cursor() as connection:
        empty = connection.from_arrow(TABLES[name].schema.empty_table())
        columns = zip(empty.columns, empty.types, strict=True)
        nulls = ", ".join(f'null::{kind} as "{column}"' for column, kind in columns)
    return f"select {nulls} where false"


def catalogue() -> pl.DataFrame:
    """Every view and table, with what one row of it is. A view's opening comment says that."""
    rows = []
    for name, text in sorted(view_definitions().items()):
        comment = takewhile(lambda line: line.startswith("--"), text.splitlines())
        rows.append((name, "view", " ".join(line.removeprefix("-- ") for line in comment)))
    rows += [(name, "table", table.description) for name, table in sorted(TABLES.items())]
    return pl.DataFrame(rows, schema=["name", "kind", "description"], orient="row")


def _key_counts() -> str:
    """Written from the schemas, so that no table can be left out."""
    selects = []
    for table in TABLES.values():
        key = ", ".join(f'"{name}"' for name in table.unique)
        selects.append(
            f"select '{table.name}' as table_name, coalesce(sum(copies), 0)::bigint as row_count,"
            " count(*) filter (copies > 1) as repeated_keys,"
            f" min(concat_ws(', ', {key})) filter (copies > 1) as example_key"
            f" from (select {key}, count(*) as copies from {table.name} group by all)"
        )
    return "-- One row per table: its rows, and how many keys it holds twice.\n" + "\nunion all\n".join(
        selects
    )
