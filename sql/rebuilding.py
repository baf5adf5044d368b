"""Writing a table anew from its data files, with each key once."""

import uuid
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from ..errors import LatticeError
from ..storage.catalogue import TABLES
from ..storage.damage import PAID_TABLES, Damage, is_parquet, stored_files
from ..storage.folder import SET_ASIDE, DataFile, data_files
from ..storage.versions import accept_losses, accepted_losses, recorded_version
from ..storage.writer import Writer
from .database import connect, table_rows
from .definitions import quoted
from .spending import SPENDING_TABLES, unmatched_spending

_BATCH_ROWS = 8192


def refuse_paid_loss(root: Path, damages: Sequence[Damage], *, accept_loss: bool) -> None:
    """Before any table is rebuilt, so that a file can still be put back. An accepted loss is remembered."""
    for damage in damages:
        if damage.table in PAID_TABLES and not accept_loss and (lost := rows_lost(root, damage)):
            raise LatticeError(
                f"The table {damage.table} has lost {lost:,} rows of paid requests: {damage.cause}. Restore "
                f"{root / damage.table} from a copy. Or go on with `lattice repair --accept-loss`: the "
                "answers that a study still needs are then paid for again."
            )
    recoverable = {damage.table: _candidates(root, damage) for damage in damages}
    with connect() as connection:
        for name in SPENDING_TABLES:
            files = recoverable[name] if name in recoverable else _oldest_first(data_files(root, name))
            connection.execute(f"create view {name} as {_copies(name, files)} = 1")
        losses = unmatched_spending(root, connection)
    if new := sorted(losses.keys() - accepted_losses(root)):
        if not accept_loss:
            raise LatticeError(losses[new[0]])
        accept_losses(root, new)


def recover(writer: Writer, damage: Damage) -> int:
    """From the live files, then from replaced and unlogged ones. Gives how many rows are known to be lost."""
    lost = rows_lost(writer.root, damage)
    _rewrite(writer, damage.table, _candidates(writer.root, damage), new_log=damage.in_log)
    return lost


def drop_repeats(writer: Writer, name: str) -> Path:
    """Keeps each key's first commit, which later work was built on. Gives a file of the other rows."""
    files = _oldest_first(data_files(writer.root, name))
    aside = writer.root / SET_ASIDE / f"{name}-{uuid.uuid4().hex[:8]}.parquet"
    aside.parent.mkdir(exist_ok=True)
    with connect() as connection:
        connection.execute(f"copy ({_copies(name, files)} > 1) to {quoted(aside)}")
    _rewrite(writer, name, files, new_log=False)
    return aside


def rows_lost(root: Path, damage: Damage) -> int:
    had = max(recorded_version(root, damage.table).rows, sum(file.rows for file in damage.files))
    with connect() as connection:
        query = f"select count(*) from ({_copies(damage.table, _candidates(root, damage))} = 1)"
        [(found,)] = connection.sql(query).fetchall()
    return max(had - found, 0)


def _candidates(root: Path, damage: Damage) -> list[Path]:
    live = _oldest_first([file for file in damage.files if file.is_whole])
    others = set(stored_files(root, damage.table)) - {file.path for file in damage.files}
    return live + sorted(filter(is_parquet, others), key=lambda path: -path.stat().st_mtime_ns)


def _oldest_first(files: Sequence[DataFile]) -> list[Path]:
    return [file.path for file in sorted(files, key=lambda file: file.written_at)]


def _copies(name: str, files: Sequence[Path]) -> str:
    """A query to end with a test of a row's place among those of its key. Earlier files come first."""
    table = TABLES[name]
    columns, key = (", ".join(f'"{n}"' for n in names) for names in (table.schema.names, table.unique))
    rows = table_rows(name, [str(file) for file in files], "*, file_index, file_row_number")
    order = ["ended_at is null"] * (name == "runs") + ["file_index", "file_row_number"] * bool(files)
    window = f"partition by {key} order by {', '.join(order or [key])}"
    return f"select {columns} from ({rows}) qualify row_number() over ({window})"


def _rewrite(writer: Writer, name: str, files: Sequence[Path], *, new_log: bool) -> None:
    table = TABLES[name]
    with connect() as connection:
        batches = connection.sql(f"{_copies(name, files)} = 1").to_arrow_reader(_BATCH_ROWS)
        rows = pa.RecordBatchReader.from_batches(table.schema, (b.cast(table.schema) for b in batches))
        writer.rewrite(table, rows, new_log=new_log)
