"""Query results as JSON values and as CSV. Users' text stays text in a spreadsheet."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

# Spreadsheets skip leading white space, and some read the full-width signs as the plain ones.
_SIGN = r"[=+\-@＝＋－＠]"
_FORMULA = re.compile(rf"[\t\r]|\s*{_SIGN}")
# One that splits on semicolons or tabs misses our quoting, so it starts a cell after those and line breaks.
_INNER_FORMULA = re.compile(rf'[;\t\r\n](?:"|[^\S\t\r\n])*(?={_SIGN})')


def json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: json_value(item) for name, item in value.items()}
    if isinstance(value, list):
        return [json_value(item) for item in value]
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def csv_lines(rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    for row in rows:
        # The writer quotes only what is in its line ending, and a bare carriage return would start a row.
        line = io.StringIO()
        csv.writer(line, lineterminator="\r\n").writerow(map(_csv_value, row))
        yield line.getvalue().removesuffix("\r\n") + "\n"


def _csv_value(value: Any) -> Any:
    if isinstance(value, list | dict):
        # JSON has escaped the other separators, and an escape keeps the value exact.
        text = json.dumps(json_value(value), default=str)
        return _INNER_FORMULA.sub(lambda found: found[0].replace(";", r"\u003b"), text)
    if not isinstance(value, str):
        return value
    return "'" * bool(_FORMULA.match(value)) + _INNER_FORMULA.sub(r"\g<0>'", value)
