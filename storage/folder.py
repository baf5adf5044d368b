"""The lake's folder: its format marker and its tables' live files."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from ..errors import LatticeError

FORMAT_VERSION = 1
_MARKER = "lake.json"


@contextmanager
def appearing_whole(path: Path) -> Iterator[Path]:
    """Gives a file to write, which then appears at `path` complete or not at all, even across a power cut."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        _sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_whole(path: Path, content: bytes) -> None:
    with appearing_whole(path) as partial:
        partial.write_bytes(content)


def create_lake(root: Path) -> None:
    if not (root / _MARKER).exists():
        root.mkdir(parents=True, exist_ok=True)
        write_whole(root / _MARKER, json.dumps({"format_version": FORMAT_VERSION}).encode())
    check_lake(root)


def check_lake(root: Path) -> None:
    if not (root / _MARKER).is_file():
        raise LatticeError(f"No lake at {root}: run a study first, or point --lake at one.")
    try:
        version = int(json.loads((root / _MARKER).read_bytes())["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise LatticeError(f"{root / _MARKER} gives no format_version: restore it from a copy.") from error
    if version > FORMAT_VERSION:
        raise LatticeError(
            f"The lake at {root} has format {version}, and this release reads up to format "
            f"{FORMAT_VERSION}: upgrade speaker-lattice."
        )


def latest_commit(root: Path, table: str) -> Path | None:
    return max((root / table / "_delta_log").glob("*.json"), key=lambda path: path.name, default=None)


def sync_latest_commit(root: Path, table: str) -> None:
    """Delta leaves its files in the page cache. Now only a power cut during a commit can lose its data."""
    if commit := latest_commit(root, table):
        actions = map(json.loads, commit.read_bytes().splitlines())
        added = [root / table / action["add"]["path"] for action in actions if "add" in action]
        folders = [root / table, commit.parent] if os.name == "posix" else []
        for path in filter(
            Path.exists, [*added, commit, commit.with_suffix(".checkpoint.parquet"), *folders]
        ):
            _sync(path)


def log_state(root: Path, table: str) -> tuple[str, int, int] | None:
    """Changes with every commit, and costs far less to read than the log. None before the first commit."""
    if not (commit := latest_commit(root, table)):
        return None
    status = commit.stat()
    return commit.name, status.st_mtime_ns, status.st_ino


def live_files(root: Path, table: str) -> list[str]:
    """The Parquet files of the table's latest commit. A glob would also find dead ones."""
    folder = root / table
    if not latest_commit(root, table):
        return []
    try:
        uris = DeltaTable(folder).file_uris()
    except DeltaError as error:
        cause = str(error).partition("\n")[0]
        raise LatticeError(
            f"The log of {folder} is damaged ({cause}): restore the lake from a copy, or use a new --lake."
        ) from error
    # Only the name is taken from the URI, whose folder part is percent-encoded.
    return [str(folder / uri.rpartition("/")[2]) for uri in uris]
