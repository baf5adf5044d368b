"""Queries over a lake's tables and views."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import duckdb
import polars as pl

from ..errors import LatticeError
from ..storage.catalogue import TABLES
from ..storage.folder import check_lake, live_files
from ..storage.location import lake_path
from .definitions import view_definitions


class Lake:
    """A lake on disk. Every query sees the latest commits, and never waits for a run."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = lake_path(path)
        check_lake(self.path)

    def sql(self, query: str, parameters: Mapping[str, Any] | None = None) -> pl.DataFrame:
        """Run DuckDB SQL. `parameters` fill placeholders written `$name`."""
        with Snapshot(self.path) as snapshot:
            return snapshot.sql(query, parameters)


class Snapshot:
    """An in-memory database that declares each table and view when a query first names it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._declared: set[str] = set()
        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.connection.execute("set enable_progress_bar = false; set python_enable_replacements = false")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def sql(self, query: str, parameters: Mapping[str, Any] | None = None) -> pl.DataFrame:
        used = {name: value for name, value in (parameters or {}).items() if f"${name}" in query}
        try:
            # A query that names nothing of ours may be listing the catalogue, or have a typo to correct.
            for name in _names_in(query) or [*TABLES, *view_definitions()]:
                self.declare(name)
            result = self.connection.sql(query, params=used or None)
            return pl.DataFrame() if result is None else result.pl()
        except duckdb.Error as error:
            raise LatticeError(" ".join(str(error).partition("\n\nLINE")[0].split())) from error

    def declare(self, name: str) -> None:
        if name in self._declared:
            return
        self._declared.add(name)
        definition = self._table_definition(name) if name in TABLES else view_definitions()[name]
        for needed in _names_in(" ".join(re.findall(r"\b(?:from|join)\s+(\w+)", definition))):
            self.declare(needed)
        self.connection.execute(f"create view {name} as {definition}")

    def _table_definition(self, name: str) -> str:
        # The empty relation supplies columns that older files lack.
        empty = self.connection.from_arrow(TABLES[name].schema.empty_table())
        nulls = ", ".join(
            f'null::{kind} as "{column}"' for column, kind in zip(empty.columns, empty.types, strict=True)
        )
        definition = f"select {nulls} where false"
        if files := live_files(self._root, name):
            listed = ", ".join("'" + re.sub(r"[*?]", r"[\g<0>]", f).replace("'", "''") + "'" for f in files)
            options = "union_by_name = true, hive_partitioning = false"
            definition += f" union all by name select * from read_parquet([{listed}], {options})"
        return definition


def _names_in(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text.lower()) if word in TABLES or word in view_definitions()]
