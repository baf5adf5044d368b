"""Room for the files of a push or a pull, on the lake's own disk."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..storage.writer import Writer


@contextmanager
def scratch_folder(writer: Writer) -> Iterator[Path]:
    """Under the writer's lock, so whatever is there at the start was left by a killed process."""
    folder = writer.root / ".transfer"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
