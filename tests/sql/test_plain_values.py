"""No spreadsheet finds a formula in our CSV, whichever separator it splits on."""

import csv
import io
import json

import pytest

from speaker_lattice.sql.plain_values import csv_lines

TEXTS = [
    "=cmd()",
    "\t=1",
    "\n=1",
    "a\r=cmd()",
    "hi;=cmd()",
    "a\t=cmd()",
    "a, b; +cmd()",
    'a;"@cmd()"',
    "a\n-cmd()",
    "a;\r＝cmd()",
]


def cells(row, separator=","):
    text = io.StringIO("".join(csv_lines([row])), newline="")
    return [cell for line in csv.reader(text, delimiter=separator) for cell in line]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("text", TEXTS)
def test_no_cell_is_a_formula(text, separator):
    assert [
        cell for cell in cells(["id", text, [text]], separator) if cell.lstrip().startswith(tuple("=+-@＝"))
    ] == []


def test_other_text_numbers_and_lists_keep_their_values():
    plain = "a; b\tc = d\ne-f"
    text, number, listed = cells([plain, -1.5, TEXTS])
    assert (text, number, json.loads(listed)) == (plain, "-1.5", TEXTS)
