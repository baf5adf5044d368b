"""A record of each table's newest version. Delta alone reads a log without its last entries as whole."""

import json
from pathlib import Path
from typing import NamedTuple

FOLDER = "versions"
_VERIFIED, _CHECKS_LOST, _ACCEPTED = "verified", "checks_lost", "accepted_losses.txt"


class Version(NamedTuple):
    number: int = -1
    rows: int = 0  # counted only for paid tables and check results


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
    _set_flag(root / FOLDER / _VERIFIED, verified)


def has_unrecorded_commit(root: Path, table: str) -> bool:
    """Another writer's, which may have removed rows. Our own looks the same just before it is recorded."""
    number, log = recorded_version(root, table).number, root / table / "_delta_log"
    if (log / f"{number + 1:020}.json").exists():
        return True
    return number >= 0 and not (log / f"{number:020}.json").exists()  # Delta deletes old entries


def checks_are_lost(root: Path) -> bool:
    """Set during a repair, until it has marked the runs whose checks are in doubt."""
    return (root / FOLDER / _CHECKS_LOST).exists()


def set_checks_lost(root: Path, lost: bool) -> None:
    _set_flag(root / FOLDER / _CHECKS_LOST, lost)


def accepted_losses(root: Path) -> list[str]:
    path = root / FOLDER / _ACCEPTED
    return path.read_text("utf-8").splitlines() if path.exists() else []


def accept_losses(root: Path, losses: list[str]) -> None:
    (root / FOLDER).mkdir(exist_ok=True)
    with (root / FOLDER / _ACCEPTED).open("a", encoding="utf-8") as file:
        file.writelines(f"{loss}\n" for loss in losses)


def _set_flag(path: Path, value: bool) -> None:
    path.parent.mkdir(exist_ok=True)
    if value:
        path.touch()
    else:
        path.unlink(missing_ok=True)
