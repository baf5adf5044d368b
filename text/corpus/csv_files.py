"""Records from CSV and TSV files that have `u1`, `a1` and `u2` columns."""

import csv
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ...errors import LatticeError
from .conversation import Record, UnreadableRow
from .fields import TURN_COLUMNS, field_name, repeated_field
from .lines import MAX_LINE_CHARACTERS, read_lines

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 20


def read_csv(path: Path) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines = read_lines(path)
    header_line, delimiter, padded, header = _find_header(path, lines)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=True)
    while True:
        first = header_line + rows.line_num + 1
        place = f"line {first}"
        try:
            cells = next(rows)
        except StopIteration:
            return
        except csv.Error as error:
            last = header_line + rows.line_num
            taken = f", so lines {first} to {last} are set aside" if last > first else ""
            yield Record(
                place, UnreadableRow(f"a quotation mark is not closed or not doubled ({error}){taken}")
            )
            continue
        if any(cell.strip() for cell in cells) and not _repeats(header, cells):
            yield Record(place, _by_column(header, cells))


def _find_header(path: Path, lines: Iterator[str]) -> tuple[int, str, bool, list[str]]:
    """The first line that names the three turns; any title above is skipped.

    Returns its number, its delimiter, whether a space follows each delimiter, and the columns' names.
    """
    for number, line in enumerate(islice(lines, HEADER_WITHIN_LINES), 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [field_name(cell) for cell in cells]
            if not set(TURN_COLUMNS) <= set(names):
                continue
            if name := repeated_field(names):
                raise LatticeError(f"{path}, line {number}: two columns are named {name}. Rename one.")
            padded = line.count(f"{delimiter} ") == line.count(delimiter)
            return number, delimiter, padded, names
    raise LatticeError(
        f"{path}: no header with the columns u1, a1 and u2 in the first {HEADER_WITHIN_LINES} lines. "
        "Give those names to the first user turn, the reply and the second user turn."
    )


def _repeats(header: list[str], cells: list[str]) -> bool:
    return all(name == field_name(cell.lstrip("\ufeff")) for name, cell in zip(header, cells, strict=False))


def _by_column(header: list[str], cells: list[str]) -> dict[str, str] | UnreadableRow:
    if any(cell.strip() for cell in cells[len(header) :]):
        return UnreadableRow(
            f"{len(cells)} cells under a header of {len(header)}; text that holds the delimiter needs quotes"
        )
    row = dict(zip(header, cells, strict=False))
    if missing := [name for name in TURN_COLUMNS if name not in row]:
        return UnreadableRow(f"the row ends before its {missing[0]} cell")
    return row
