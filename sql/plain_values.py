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
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")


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
        return json.dumps(json_value(value), default=str)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
