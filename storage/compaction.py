"""Merging the small files that a run's many commits leave."""

from pathlib import Path

from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from ..errors import LatticeError
from .catalogue import TABLES
from .damage import sound_files
from .writer import Writer

_TARGET_BYTES = 64_000_000
_SMALL_FILES_TOLERATED = 10
# A query that began before the merge still reads the old files.
_HOURS_TO_KEEP_REPLACED_FILES = 24


def compact_lake(writer: Writer) -> list[str]:
    """Each table changes in one commit, so a kill loses nothing. Gives a line for each table that failed."""
    problems = []
    for name in TABLES:
        try:
            _compact(writer, name)
        except LatticeError as error:  # its replaced files may hold the lost rows
            problems.append(str(error))
        except (DeltaError, OSError) as error:
            problems.append(f"{name} is whole, but was not compacted: {' '.join(str(error).split())}")
    return problems


def _compact(writer: Writer, name: str) -> None:
    root = writer.root
    live = [Path(file) for file in sound_files(root, name)]
    if sum(file.stat().st_size < _TARGET_BYTES / 2 for file in live) > _SMALL_FILES_TOLERATED:
        table = DeltaTable(root / name)
        with writer.committing(name):
            table.optimize.compact(target_size=_TARGET_BYTES, max_concurrent_tasks=2)
            table.create_checkpoint()
    elif live and set((root / name).glob("*.parquet")) - set(live):
        table = DeltaTable(root / name)
    else:
        return
    # A full vacuum also takes what a killed writer left, once that is as old.
    with writer.committing(name):
        table.vacuum(
            _HOURS_TO_KEEP_REPLACED_FILES, dry_run=False, enforce_retention_duration=False, full=True
        )
