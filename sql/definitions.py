"""The text of every view."""

from functools import cache
from itertools import takewhile
from pathlib import Path

import polars as pl

from ..storage.catalogue import TABLES


@cache
def view_definitions() -> dict[str, str]:
    files = sorted((Path(__file__).parent / "views").rglob("*.sql"))
    return {file.stem: file.read_text("utf-8") for file in files} | {"key_counts": _key_counts()}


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
