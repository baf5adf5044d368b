"""A study's report: one HTML file that needs no network, and its figures as files."""

import base64
import gzip
import hashlib
import json
import re
from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from ..errors import LatticeError
from ..hashing import digest
from ..sql.lake import Snapshot, choose_study
from ..storage.folder import check_lake, write_whole
from . import FORMATS, vega
from .answer import answers, queries, question
from .contents import SECTIONS, Filled, Part, fill_sections
from .exhibit import as_typed
from .outline import Outline, read_outline
from .quality import read_quality
from .source import Source
from .turns import SAMPLES

_HERE = Path(__file__).parent
_SAMPLES_OF_EACH_KIND = 6


def write_report(
    root: Path, study: str, folder: Path | None = None, *, formats: Sequence[str] = (), reading: int = 1
) -> Path:
    """Write `report.html`, by default under the lake's `reports/`, and give its path.

    `formats` (svg, png, pdf) also writes each figure under `figures/`, for the reading of that number.
    """
    check_lake(root)
    with Snapshot(root) as lake:
        study = choose_study(lake, study)
        source = Source(lake, study)
        outline = read_outline(source)
        if not 1 <= reading <= len(outline.readings):
            menu = "; ".join(f"{n} ({one.label})" for n, one in enumerate(outline.readings, 1))
            raise LatticeError(f"{study!r} has no reading {reading}; choose from {menu}.")
        quality = read_quality(source, outline)
        said = answers(source, outline, is_blocked=bool(quality.failed(blocking=True)))
        sections = fill_sections(source, outline)
        samples = source.rows(SAMPLES).to_dicts() if outline.has_text else []

    folder = folder or root / "reports" / _safe_name(study)
    data_docs = root / "data_docs" / "index.html"
    figures = [one for _, exhibits in sections for one in exhibits if one.spec]
    scripts = [vega.script()] * bool(figures) + [(_HERE / "page.js").read_text("utf-8")]
    page = _template().render(
        study=study,
        outline=outline,
        run=outline.run,
        quality=quality,
        data_docs=data_docs.is_file() and folder.parent == root / "reports" and "../../data_docs/index.html",
        answers=said,
        question=question(outline),
        answer_sql=as_typed(";\n\n".join(queries(outline)), study),
        sections=sections,
        samples={
            kind: [row for row in samples if row["is_kept"] == (kind == "Kept")][:_SAMPLES_OF_EACH_KIND]
            for kind in ("Kept", "Dropped")
        },
        figures=_packed(figures, outline),
        scripts=scripts,
        script_hashes=[_base64(hashlib.sha256(script.encode()).digest()) for script in scripts],
    )
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / "report.html", page.encode())
    if formats:
        _export(figures, outline, reading - 1, folder / "figures", formats)
    return folder / "report.html"


def _safe_name(study: str) -> str:
    """The name itself where it makes a plain folder name, and never the same for two studies."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", study).strip("-")[:60]
    return study if plain == study else f"{plain or 'study'}-{digest(study)[:8]}"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "cell": _cell,
        "as_typed": as_typed,
        "without_empty_columns": _without_empty_columns,
    }
    return environment.get_template("page.jinja")


def _without_empty_columns(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.drop(column.name for column in rows if column.null_count() == len(rows))


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:z.2f}".replace("-", "−")
    return "–" if value is None else str(value)


def _packed(figures: Sequence[Filled], outline: Outline) -> str:
    """Compressed, since a full study has thousands of pairs under each of its readings."""
    content = {
        figure.exhibit.name: {
            "spec": figure.spec,
            "parts": [
                {"readings": part.readings, "columns": part.rows.columns, "rows": part.rows.rows()}
                | {"title": _title(figure, part, outline)}
                for part in figure.parts
            ],
        }
        for figure in figures
    }
    return _base64(gzip.compress(json.dumps(content, allow_nan=False).encode(), compresslevel=6, mtime=0))


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _title(figure: Filled, part: Part, outline: Outline) -> dict[str, str]:
    """For a figure that leaves the page. One that spans readings names what they share."""
    first, *others = (outline.readings[place].label.split(", ") for place in part.readings)
    shared = [words for words in first if all(words in other for other in others)]
    return {"text": figure.exhibit.title, "subtitle": ", ".join([f"study {outline.run['study']}", *shared])}


def _export(
    figures: Sequence[Filled], outline: Outline, reading: int, folder: Path, formats: Sequence[str]
) -> None:
    folder.mkdir(exist_ok=True)
    # An earlier export would pass for part of this one. Files of other names are the user's.
    drawn = [exhibit.name for section in SECTIONS for exhibit in section.exhibits if exhibit.draw]
    for name, suffix in product(drawn, FORMATS):
        (folder / f"{name}.{suffix}").unlink(missing_ok=True)
    for figure, suffix in product(figures, formats):
        for part in figure.parts:
            if reading in part.readings and figure.spec:
                spec = figure.spec | {"title": _title(figure, part, outline)}
                write_whole(folder / f"{figure.exhibit.name}.{suffix}", vega.render(spec, part.rows, suffix))
