"""Content keys: a hash of everything that decides a result."""

from typing import Any

from ..hashing import digest

# Raise a stage's number when its logic changes its results; its rows are then computed again.
STAGE_VERSIONS = {"corpus": 2, "render": 1, "generate": 1, "judge": 1, "capture": 1, "fit": 2}


def stage_key(stage: str, *inputs: Any) -> str:
    return digest(stage, STAGE_VERSIONS[stage], *inputs)


def row_seed(*parts: Any) -> int:
    return int(digest(*parts)[:15], 16)
