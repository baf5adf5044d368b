"""Where the lake is."""

import os
from pathlib import Path


def lake_path(given: str | os.PathLike[str] | None) -> Path:
    return Path(given or os.environ.get("LATTICE_LAKE") or "lake").expanduser().absolute()
