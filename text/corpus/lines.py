"""The lines of a UTF-8 text file, plain or gzipped."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from ...errors import LatticeError

MAX_LINE_CHARACTERS = 32_000_000


def read_lines(path: Path, limit: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
    """Each line with its ending. The limit applies while reading, so no line can exhaust memory."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    number = 1
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            while line := file.readline(limit + 1):
                if len(line) > limit:
                    raise LatticeError(
                        f"{path}, line {number}: longer than the limit of {limit:,} characters. "
                        "Save the file as JSONL, one conversation a line."
                    )
                yield line
                number += 1
    except UnicodeDecodeError as error:
        # The decoder works on a block that starts inside the line being read.
        number += error.object.count(b"\n", 0, error.start)
        raise LatticeError(f"{path}, line {number}: not UTF-8 text. Save the file as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise LatticeError(
            f"{path}: not a whole gzip file ({error}). Download or compress it again."
        ) from None
    except OSError as error:
        raise LatticeError(f"{path}: cannot be read ({error.strerror}). Check its permissions.") from None
