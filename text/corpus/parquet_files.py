"""Records from Parquet, decoding only the columns that a layout uses."""

from collections.abc import Iterator
from pathlib import Path

from ...errors import LatticeError
from .conversation import Record
from .fields import FIELDS, field_name
from .layouts import EXPECTED_FIELDS

# The names that writers give to the levels of a list.
_LIST_LEVELS = {"list", "element", "item", "array", "bag", "array_element"}
_BATCH_ROWS = 512
_BUFFER_BYTES = 1 << 20


def read_parquet(path: Path) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        # Buffered, so that memory does not grow with the size of a row group.
        with pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            leaves = [file.schema.column(index).path for index in range(file.metadata.num_columns)]
            if not (columns := [leaf for leaf in leaves if _is_needed(leaf)]):
                raise LatticeError(f"{path}: no column holds a conversation; {EXPECTED_FIELDS}.")
            batches = file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)
            rows = (row for batch in batches for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield Record(f"row {number}", row)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = " ".join(str(error).split())
        raise LatticeError(
            f"{path}: not readable as Parquet ({cause}). Download or write it again."
        ) from None


def _is_needed(leaf: str) -> bool:
    """A list of allowed names, so addresses, places and headers are left out at any depth."""
    return all(level in _LIST_LEVELS or field_name(level) in FIELDS for level in leaf.split("."))
