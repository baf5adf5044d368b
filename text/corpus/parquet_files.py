"""Records from Parquet, decoding only the columns that a layout uses."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import LatticeError
from .conversation import Record
from .fields import FIELDS, TEXT_FIELDS, field_name, repeated_field
from .layouts import EXPECTED_FIELDS
from .lines import MAX_LINE_CHARACTERS

# The names that writers give to the levels of a list.
_LIST_LEVELS = {"list", "element", "item", "array", "bag", "array_element"}
_BATCH_ROWS = 512
_BUFFER_BYTES = 1 << 20


def read_parquet(path: Path) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        # Buffered, so that memory does not grow with the size of a row group.
        with pq.ParquetFile(
            path, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        ) as file:
            columns = _needed_columns(path, file)
            _check_row_size(path, file.metadata)
            batches = file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)
            rows = (row for batch in batches for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield Record(f"row {number}", row)
    except (pa.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
        cause = " ".join(str(error).split())
        raise LatticeError(
            f"{path}: not readable as Parquet ({cause}). Download or write it again."
        ) from None


def _needed_columns(path: Path, file: Any) -> list[str]:
    if name := repeated_field(file.schema_arrow.names):
        raise LatticeError(f"{path}: two columns are named {name}. Rename one.")
    leaves = [file.schema.column(index).path for index in range(file.metadata.num_columns)]
    needed = [leaf for leaf in leaves if _is_needed(leaf)]
    if TEXT_FIELDS.isdisjoint(field_name(leaf.partition(".")[0]) for leaf in needed):
        names = ", ".join(repr(leaf[:60]) for leaf in leaves[:8])
        raise LatticeError(
            f"{path}: no column holds a conversation ({names}); {EXPECTED_FIELDS}. "
            "A message needs `role` and `content`."
        )
    return needed


def _check_row_size(path: Path, metadata: Any) -> None:
    """From the footer, before anything is decompressed. It gives only each group's mean."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        chunks = map(group.column, range(group.num_columns))
        size = sum(chunk.total_uncompressed_size for chunk in chunks if _is_needed(chunk.path_in_schema))
        if size > max(group.num_rows, 1) * MAX_LINE_CHARACTERS:
            raise LatticeError(
                f"{path}: its rows are longer than the limit of {MAX_LINE_CHARACTERS:,} bytes. "
                "Put one conversation in each row."
            )


def _is_needed(leaf: str) -> bool:
    """A list of allowed names, so addresses, places and headers are left out at any depth."""
    return all(level in _LIST_LEVELS or field_name(level) in FIELDS for level in leaf.split("."))
