"""Records from JSON and JSONL. The two suffixes are often swapped, so the content decides."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import LatticeError
from .conversation import Record, UnreadableRow
from .layouts import listed_rows
from .lines import read_lines

MAX_NESTING = 200
MAX_DOCUMENT_CHARACTERS = 1_000_000_000

# Not strict: a raw tab inside a string has only one reading.
_decode = json.JSONDecoder(strict=False).decode


def read_jsonl(path: Path) -> Iterator[Record]:
    first_line = next((line.strip() for line in read_lines(path) if line.strip()), "")
    return _read_document(path) if first_line in ("[", "{", "[{") else _read_by_line(path)


def read_json(path: Path) -> Iterator[Record]:
    return _read_by_line(path) if _has_a_value_a_line(path) else _read_document(path)


def _has_a_value_a_line(path: Path) -> bool:
    lines = (line for line in read_lines(path, MAX_DOCUMENT_CHARACTERS) if not line.isspace())
    first, second = next(lines, None), next(lines, None)
    if first is None or second is None:
        return False
    try:
        _parse(first)
    except (json.JSONDecodeError, UnreadableRow):
        return False
    return True


def _read_by_line(path: Path) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path), 1):
        # Joining files leaves their byte-order marks at the start of lines.
        if not (text := line.lstrip("\ufeff").strip()):
            continue
        try:
            value = _parse(text.removesuffix(","))
        except json.JSONDecodeError as error:
            value = UnreadableRow(f"not valid JSON ({error.msg}: column {error.colno})")
        except UnreadableRow as error:
            value = error
        if (rows := listed_rows(value)) is None:
            yield Record(f"line {number}", value)
        else:
            yield from (Record(f"line {number}, item {item}", row) for item, row in enumerate(rows, 1))


def _read_document(path: Path) -> Iterator[Record]:
    try:
        value = _parse(_whole_text(path) or "[]")
    except json.JSONDecodeError as error:
        raise LatticeError(
            f"{path}, line {error.lineno}: not valid JSON ({error.msg}: column {error.colno}). "
            "Correct it, or name the file .jsonl if it holds one conversation a line."
        ) from None
    except UnreadableRow as error:
        raise LatticeError(f"{path}: {error}. Save it as a plain list of conversations.") from None
    rows = listed_rows(value)
    for item, row in enumerate([value] if rows is None else rows, 1):
        yield Record(f"item {item}", row)


def _whole_text(path: Path) -> str:
    lines, size = [], 0
    for line in read_lines(path, MAX_DOCUMENT_CHARACTERS):
        lines.append(line)
        size += len(line)
        if size > MAX_DOCUMENT_CHARACTERS:
            raise LatticeError(
                f"{path}: longer than the limit of {MAX_DOCUMENT_CHARACTERS:,} characters for one JSON "
                "document. Save it as JSONL or Parquet, which have no limit."
            )
    return "".join(lines).rstrip()


def _parse(text: str) -> Any:
    too_deep = f"JSON nested deeper than the limit of {MAX_NESTING} levels"
    try:
        value = _decode(text)
    except RecursionError:
        raise UnreadableRow(too_deep) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise UnreadableRow("a number with too many digits") from None
    # Counting brackets is quick, and spares nearly every line the walk.
    if text.count("[") + text.count("{") > MAX_NESTING and _nesting(value) > MAX_NESTING:
        raise UnreadableRow(too_deep)
    return value


def _nesting(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth
