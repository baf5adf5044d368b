"""Commits to the lake, under its one lock."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from deltalake import write_deltalake
from filelock import FileLock, Timeout

from ..errors import LatticeError
from .folder import create_lake, write_whole
from .table import Table

_LOCK = "writer.lock"


class Writer:
    def __init__(self, root: Path) -> None:
        self.root = root

    def append(self, table: Table, rows: pa.Table) -> None:
        if rows.num_rows:
            write_deltalake(self.root / table.name, rows, mode="append", schema_mode="merge")

    def replace_run(self, table: Table, run_id: str, rows: pa.Table) -> None:
        """Swap one run's rows for these, in one commit."""
        predicate = f"run_id = '{run_id}'"
        write_deltalake(self.root / table.name, rows, mode="overwrite", predicate=predicate)


def is_being_written(root: Path) -> bool:
    try:
        with FileLock(root / _LOCK, blocking=False):
            return False
    except Timeout:
        return True


@contextmanager
def open_writer(root: Path) -> Iterator[Writer]:
    """The operating system drops the lock with its process, so a dead writer blocks nobody."""
    create_lake(root)
    lock, holder = FileLock(root / _LOCK), root / "writer.txt"
    try:
        lock.acquire(timeout=1)  # long enough to outlast a look by `is_being_written`
    except Timeout as error:
        name = holder.read_text("utf-8") if holder.exists() else "Another process"
        raise LatticeError(f"{name} is writing to {root}: wait for it, or use another --lake.") from error
    try:
        write_whole(holder, f"Process {os.getpid()} on {socket.gethostname()}".encode())
        yield Writer(root)
    finally:
        holder.unlink(missing_ok=True)
        lock.release()
