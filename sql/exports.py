"""The lake's tables and views as files for other programs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import polars as pl

from ..errors import LatticeError
from ..storage.folder import appearing_whole
from .definitions import catalogue, quoted
from .descriptions import columns_of
from .lake import Snapshot, one_line_errors
from .plain_values import csv_lines

_BATCH_ROWS = 2048


def choose_rows(names: Sequence[str], study: str | None) -> dict[str, str]:
    """A query for each table or view to export. With a study, only those that have that column take part."""
    known = catalogue()["name"].to_list()
    for name in names:
        if name not in known:
            raise LatticeError(f"The lake has no table or view {name!r}: `lattice sql` lists them.")
        if study and "study" not in columns_of(name):
            raise LatticeError(f"Studies share the rows of {name}: export it without --study.")
    if not study:
        return {name: f"from {name}" for name in names or known}
    chosen = [name for name in names or known if "study" in columns_of(name)]
    return {name: f"from {name} where study = {quoted(study)}" for name in chosen}


def export_duckdb(root: Path, queries: dict[str, str], path: Path) -> Iterator[Path]:
    """Views are stored as tables of their rows, so the file needs nothing beside it."""
    path = path / "lake.duckdb" if path.is_dir() else path
    if path.exists():
        raise LatticeError(f"{path} exists already: remove it, or name another file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    meanings = dict(catalogue().select("name", "description").iter_rows())
    with appearing_whole(path) as partial, Snapshot(root) as lake, one_line_errors():
        connection = _declare(lake, queries)
        connection.execute(f"attach {quoted(partial)} as exported (storage_version 'v1.0.0')")
        connection.begin()
        for name, query in queries.items():
            statements = [
                f"create table exported.{name} as {query}",
                f"comment on table exported.{name} is {quoted(meanings[name])}",
            ]
            statements += [
                f'comment on column exported.{name}."{column.name}" is {quoted(column.description)}'
                for column in columns_of(name).values()
                if column.description
            ]
            connection.execute(";".join(statements))
        connection.commit()
        connection.execute("checkpoint exported; detach exported")
    yield path


def export_parquet(root: Path, queries: dict[str, str], folder: Path) -> Iterator[Path]:
    for rows, path in _each_file(root, queries, folder, "parquet"):
        with appearing_whole(path) as partial, one_line_errors():
            rows.write_parquet(str(partial), compression="zstd")
        yield path


def export_csv(root: Path, queries: dict[str, str], folder: Path) -> Iterator[Path]:
    for rows, path in _each_file(root, queries, folder, "csv"):
        # Without the byte order mark, Excel reads a legacy encoding.
        with appearing_whole(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
            file.writelines(csv_lines([rows.columns]))
            for batch in rows.to_arrow_reader(_BATCH_ROWS):
                file.writelines(csv_lines(pl.DataFrame(batch).iter_rows()))
        yield path


def _each_file(
    root: Path, queries: dict[str, str], folder: Path, suffix: str
) -> Iterator[tuple[duckdb.DuckDBPyRelation, Path]]:
    folder.mkdir(parents=True, exist_ok=True)
    with Snapshot(root) as lake, one_line_errors():
        connection = _declare(lake, queries)
        for name, query in queries.items():
            yield connection.sql(query), folder / f"{name}.{suffix}"


def _declare(lake: Snapshot, queries: dict[str, str]) -> duckdb.DuckDBPyConnection:
    """All at once, so that a run that is committing meanwhile shows at one moment, or nearly."""
    for name in queries:
        lake.declare(name)
    return lake.connection
