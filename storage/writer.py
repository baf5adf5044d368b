"""Commits to the lake, under its one lock."""

import os
import re
import shutil
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from filelock import FileLock, Timeout

from ..errors import LatticeError
from .folder import create_lake, sync_latest_commit, write_whole
from .table import Table

_LOCK, _HOLDER = "writer.lock", "writer.txt"
_NO_ROOM = re.compile("No space left on device|disk quota exceeded|disk is full", re.IGNORECASE)
_FULL_BELOW_BYTES = 2**20


class Writer:
    def __init__(self, root: Path) -> None:
        self.root = root

    def append(self, table: Table, rows: pa.Table) -> None:
        if rows.num_rows:
            write_deltalake(self.root / table.name, rows, mode="append", schema_mode="merge")
            sync_latest_commit(self.root, table.name)

    def replace_run(self, table: Table, run_id: str, rows: pa.Table) -> None:
        """Swap one run's rows for these, in one commit."""
        predicate = "run_id = '{}'".format(run_id.replace("'", "''"))  # a pulled run's id is any text
        write_deltalake(
            self.root / table.name, rows, mode="overwrite", predicate=predicate, schema_mode="merge"
        )
        sync_latest_commit(self.root, table.name)

    def update(self, table: Table, rows: pa.Table, columns: Sequence[str]) -> None:
        """Give the stored rows that have these rows' keys their values of `columns`, in one commit."""
        same = " and ".join(f"old.`{name}` = new.`{name}`" for name in table.unique)
        merge = DeltaTable(self.root / table.name).merge(rows, same, source_alias="new", target_alias="old")
        merge.when_matched_update({f"`{name}`": f"new.`{name}`" for name in columns}).execute()
        sync_latest_commit(self.root, table.name)


def is_being_written(root: Path) -> bool:
    try:
        with FileLock(root / _LOCK, blocking=False):
            return False
    except Timeout:
        return True
    except OSError:  # only those who may write to the lake can try its lock
        return (root / _HOLDER).exists()


@contextmanager
def open_writer(root: Path) -> Iterator[Writer]:
    with _naming_a_full_disk(root):
        create_lake(root)
        with _locked(root):
            for unfinished in root.glob("*/.*.partial"):  # what a killed writer left
                if unfinished.parent.name in ("activations", "directions"):
                    unfinished.unlink(missing_ok=True)
            yield Writer(root)


@contextmanager
def _locked(root: Path) -> Iterator[None]:
    """The operating system drops the lock with its process, so a dead writer blocks nobody."""
    lock, holder = FileLock(root / _LOCK), root / _HOLDER
    try:
        lock.acquire(timeout=1)  # long enough to outlast a look by `is_being_written`
    except Timeout as error:
        name = holder.read_text("utf-8") if holder.exists() else "Another process"
        raise LatticeError(f"{name} is writing to {root}: wait for it, or use another --lake.") from error
    try:
        write_whole(holder, f"Process {os.getpid()} on {socket.gethostname()}".encode())
        yield
    finally:
        holder.unlink(missing_ok=True)
        lock.release()


@contextmanager
def _naming_a_full_disk(root: Path) -> Iterator[None]:
    """Each library fails in its own way, and Prefect's server only answers with status 500."""
    try:
        yield
    except Exception as error:
        is_full = root.is_dir() and shutil.disk_usage(root).free < _FULL_BELOW_BYTES
        if is_full or (_NO_ROOM.search(str(error)) and not isinstance(error, LatticeError)):
            raise LatticeError(
                f"Cannot write to {root}, as the disk is full: make room or move the lake, "
                "and the same command resumes."
            ) from error
        raise
