"""Decoding JSON within limits: one line, or a document of any size an item at a time."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import LatticeError
from .conversation import UnreadableRow
from .lines import MAX_LINE_CHARACTERS, read_pieces

MAX_NESTING = 200

_BLOCK_CHARACTERS = 1 << 20
_VALUE_START = re.compile(r"[^\s,]")
# Not strict: a raw tab inside a string has only one reading.
_decoder = json.JSONDecoder(strict=False)


def decode_line(text: str) -> Any:
    """Raises UnreadableRow unless the text is one JSON value."""
    try:
        value, end = _decode_at(text, 0)
    except json.JSONDecodeError as error:
        raise UnreadableRow(f"not valid JSON ({error.msg}: column {error.colno})") from None
    if text[end:].strip() not in ("", ","):
        raise UnreadableRow(f"not valid JSON (more text after the value: column {end + 1})")
    return value


def document_items(path: Path) -> Iterator[tuple[int, Any]]:
    """Each item of a list, or each value outside one, with the line where it starts.

    A fault stops the reading: without lines to go by, the start of the next item is unknown.
    """
    window = _Window(path)
    in_list = False
    while character := window.peek():
        if character == ("]" if in_list else "["):
            in_list = not in_list
            window.advance(window.position + 1)
        else:
            yield window.line, window.take_value()
    if in_list:
        raise LatticeError(
            f"{path}, line {window.line}: the list is never closed. Copy the whole file again."
        )


class _Window:
    """The part of a document that is being decoded."""

    def __init__(self, path: Path) -> None:
        self.position = 0
        self.line = 1
        self._path = path
        self._pieces = read_pieces(path, _BLOCK_CHARACTERS)
        self._text = ""

    def advance(self, position: int) -> None:
        self.line += self._text.count("\n", self.position, position)
        self.position = position

    def peek(self) -> str:
        """Moves past spaces and commas and gives the next character; empty at the end of the file."""
        while not (start := _VALUE_START.search(self._text, self.position)):
            self.advance(len(self._text))
            if not self._extend():
                return ""
        self.advance(start.start())
        return start.group()

    def take_value(self) -> Any:
        while True:
            try:
                value, end = _decode_at(self._text, self.position)
            except UnreadableRow as cause:
                raise LatticeError(f"{self._path}, line {self.line}: {cause}. Remove that item.") from None
            except json.JSONDecodeError as error:
                self._extend_or_refuse(error)
            else:
                self.advance(end)
                return value

    def _extend_or_refuse(self, error: json.JSONDecodeError) -> None:
        # A value that the window cuts short fails in its last token, or in an open string.
        cut_short = error.msg.startswith("Unterminated string") or len(self._text) - error.pos < 16
        if cut_short and len(self._text) - self.position > MAX_LINE_CHARACTERS:
            raise LatticeError(
                f"{self._path}, line {self.line}: one value is longer than the limit of "
                f"{MAX_LINE_CHARACTERS:,} characters. Save the conversations as a plain list or as JSONL."
            ) from None
        if not (cut_short and self._extend()):
            self.advance(error.pos)
            raise LatticeError(
                f"{self._path}, line {self.line}: not valid JSON ({error.msg.removesuffix(' at')}). "
                "Correct it, or name the file .jsonl if it holds one conversation a line."
            ) from None

    def _extend(self) -> bool:
        """At least doubles what is still to be decoded, so a long value is tried only a few times."""
        rest, added = self._text[self.position :], []
        wanted = max(len(rest), _BLOCK_CHARACTERS)
        while wanted > 0 and (piece := next(self._pieces, "")):
            added.append(piece)
            wanted -= len(piece)
        if added:
            self._text, self.position = "".join([rest, *added]), 0
        return bool(added)


def _decode_at(text: str, start: int) -> tuple[Any, int]:
    too_deep = f"JSON nested deeper than the limit of {MAX_NESTING} levels"
    try:
        value, end = _decoder.raw_decode(text, start)
    except RecursionError:
        raise UnreadableRow(too_deep) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise UnreadableRow("a number with too many digits") from None
    # Counting brackets is quick, and spares nearly every value the walk.
    brackets = text.count("[", start, end) + text.count("{", start, end)
    if brackets > MAX_NESTING and _nesting(value) > MAX_NESTING:
        raise UnreadableRow(too_deep)
    return value, end


def _nesting(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth
