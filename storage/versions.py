"""A record of each table's newest version. Delta alone reads a log without its last entries as whole."""

import json
from pathlib import Path
from typing import NamedTuple

FOLDER = "versions"
_VERIFIED = "verified"


class Version(NamedTuple):
    number: int = -1
    rows: int = 0  # counted for paid tables only


def recorded_version(root: Path, table: str) -> Version:
    try:
        return Version(**json.loads((root / FOLDER / f"{table}.json").read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):  # never written, or emptied by a power cut
        return Version()


def record_version(root: Path, table: str, version: Version) -> None:
    """Only after the commit is on disk, so the record is never ahead of a sound log."""
    (root / FOLDER).mkdir(exist_ok=True)
    partial = root / FOLDER / f".{table}.partial"
    partial.write_text(json.dumps(version._asdict()), "utf-8")
    partial.replace(root / FOLDER / f"{table}.json")


def is_verified(root: Path) -> bool:
    """Whether the record began with every finished run whole. Until then, readers count the rows."""
    return (root / FOLDER / _VERIFIED).exists()


def set_verified(root: Path, verified: bool) -> None:
    (root / FOLDER).mkdir(exist_ok=True)
    if verified:
        (root / FOLDER / _VERIFIED).touch()
    else:
        (root / FOLDER / _VERIFIED).unlink(missing_ok=True)
