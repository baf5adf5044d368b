"""Content keys: a hash of everything that decides a result."""

import hashlib
import json
from pathlib import Path
from typing import Any

# Raise a stage's number when its logic changes its results; its rows are then computed again.
STAGE_VERSIONS = {"corpus": 1, "render": 1, "generate": 1, "judge": 1, "capture": 1, "fit": 1}


def digest(*parts: Any) -> str:
    """A 128-bit hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def stage_key(stage: str, *inputs: Any) -> str:
    return digest(stage, STAGE_VERSIONS[stage], *inputs)


def row_seed(*parts: Any) -> int:
    return int(digest(*parts)[:15], 16)


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
