"""Noticing that a table has lost a data file or a log entry."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ..errors import LatticeError
from . import api_tables
from .catalogue import TABLES
from .folder import DamagedLog, DataFile, data_files, latest_version
from .plan_tables import QUALITY_RESULTS
from .table import Table
from .versions import checks_are_lost, has_unrecorded_commit, is_verified, recorded_version

PAID_TABLES = frozenset(table.name for table in vars(api_tables).values() if isinstance(table, Table))
COUNTED_TABLES = PAID_TABLES | {QUALITY_RESULTS.name}  # no plan says how many rows these should have
HOLDER = "writer.txt"
HOW_TO_REPAIR = "`lattice repair` recovers what is still on disk, and running the study computes the rest."


@dataclass(frozen=True)
class Damage:
    table: str
    cause: str
    files: list[DataFile]  # as far as the log still names them
    in_log: bool

    def error(self) -> LatticeError:
        return LatticeError(f"The table {self.table} has lost rows: {self.cause}. {HOW_TO_REPAIR}")


def sound_files(root: Path, table: str) -> list[str]:
    """The table's live files. Refuses a table that would read as fewer rows than it had."""
    found = _inspect(root, table, is_idle=False)
    if isinstance(found, Damage):
        raise found.error()
    return [str(file.path) for file in found]


def find_damage(root: Path, *, has_lock: bool = False) -> list[Damage]:
    found = (_inspect(root, table, is_idle=has_lock) for table in TABLES)
    return [damage for damage in found if isinstance(damage, Damage)]


def is_trusted(root: Path) -> bool:
    """Whether finished runs are known to be whole. If not, their rows are counted, which is only slower."""
    return is_verified(root) and not any(has_unrecorded_commit(root, table) for table in TABLES)


def lacks_check_results(root: Path) -> bool:
    """For a table with no damage, from which a valid commit may still have removed rows."""
    had = recorded_version(root, QUALITY_RESULTS.name).rows
    return checks_are_lost(root) or sum(file.rows for file in data_files(root, QUALITY_RESULTS.name)) < had


def lost_log_entries(root: Path, table: str) -> str | None:
    recorded, log = recorded_version(root, table).number, root / table / "_delta_log"
    # By name first, since a network disk can list a folder as it was a minute ago.
    if recorded < 0 or (log / f"{recorded:020}.json").exists() or latest_version(root, table) > recorded:
        return None
    return f"{log} lacks its entry {recorded}" if log.is_dir() else f"{log} is gone"


def _inspect(root: Path, table: str, is_idle: bool) -> Damage | list[DataFile]:
    lost = lost_log_entries(root, table)
    paid_rows = (
        recorded_version(root, table).rows if table in PAID_TABLES else 0
    )  # first, as a writer may add
    try:
        files = data_files(root, table)
    except DamagedLog as error:
        return Damage(table, lost or str(error), [], in_log=True)
    if lost:
        return Damage(table, lost, files, in_log=True)
    for file in files:
        if not file.is_whole:
            return Damage(table, f"{file.path} is missing or cut short", files, in_log=False)
    if sum(file.rows for file in files) < paid_rows:
        return Damage(table, "another writer has removed some", files, in_log=False)
    # A writer's file is on disk a moment before its log entry.
    may_look = not is_verified(root) and (is_idle or not (root / HOLDER).exists())
    if may_look and (file := _unlogged_file(root, table, files)):
        return Damage(table, f"its log does not name {file}", files, in_log=False)
    return files


def _unlogged_file(root: Path, table: str, live: list[DataFile]) -> Path | None:
    """One with keys that the table lacks: where no version is on record, the trace of a lost entry."""
    others = set(stored_files(root, table)) - {file.path for file in live}
    if others:
        log = "".join(entry.read_text("utf-8") for entry in (root / table).glob("_delta_log/*.json"))
        others = {path for path in others if path.name not in log and is_parquet(path)}
    if not others:
        return None
    held = set().union(*(_keys(file.path, table) for file in live))
    return next((path for path in sorted(others) if not _keys(path, table) <= held), None)


def stored_files(root: Path, table: str) -> list[Path]:
    """The data files that our own commits wrote, live or not."""
    return list((root / table).glob("part-*.parquet"))


def is_parquet(path: Path) -> bool:
    """A file that was cut short lacks the closing mark."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4, 0))
        return file.read() == b"PAR1"


def _keys(path: Path, table: str) -> set[tuple[object, ...]]:
    return set(pl.read_parquet(path, columns=list(TABLES[table].unique), glob=False).iter_rows())
