"""Great Expectations' Data Docs, with each failure's subjects, in a page that fetches and runs nothing."""

import html
import re
from collections.abc import Sequence
from copy import copy
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from ..hashing import digest
from ..storage.folder import DATA_DOCS, write_whole
from .evaluator import great_expectations
from .suite import Batch
from .validation import Outcome, Validation

_SEVERITY_ORDER = ("Blocking failure", "Warning", "Passed")
_LEADING = ("unique_keys", "arms_are_valid")  # what readers look for first


def write_data_docs(root: Path, validations: Sequence[Validation], checked_at: datetime) -> Path:
    """A page per study, and the index whose path is returned."""
    great_expectations()
    from great_expectations.render.components import RenderedDocumentContent, RenderedSectionContent
    from great_expectations.render.view.view import DefaultJinjaPageView

    folder = root / DATA_DOCS
    folder.mkdir(exist_ok=True)
    view = DefaultJinjaPageView(custom_views_directory=str(Path(__file__).parent))

    def write(name: str, title: str, sections: list[Any]) -> None:
        sections = [RenderedSectionContent(content_blocks=blocks) for blocks in sections]
        page = view.render(
            RenderedDocumentContent(sections=sections, page_title=title),
            template="data_docs.jinja",
            checked_at=checked_at,
            is_index=name == "index.html",
        )
        write_whole(folder / name, page.encode())

    index = []
    for validation in validations:
        # A study's name is any text, so the file has a safe part of it, and its hash.
        name = f"{re.sub(r'[^A-Za-z0-9-]', '_', validation.study)[:60]}-{digest(validation.study)[:8]}.html"
        sections = [_section(validation, outcome) for outcome in _by_severity(validation)]
        write(name, validation.study, [_summary(validation, name), *sections])
        index.append([_text(validation.study, "h2"), *_summary(validation, name)])
    write("index.html", "Data Docs", index)
    return folder / "index.html"


def verdict(outcome: Outcome) -> str:
    return _SEVERITY_ORDER[2 if outcome.passed else 0 if outcome.blocking else 1]


def _by_severity(validation: Validation) -> list[Outcome]:
    return sorted(
        validation.outcomes, key=lambda o: (_SEVERITY_ORDER.index(verdict(o)), o.expectation not in _LEADING)
    )


def _summary(validation: Validation, page: str) -> list[Any]:
    """The failures, and the leading checks whatever their status."""
    passed, total = sum(outcome.passed for outcome in validation.outcomes), len(validation.outcomes)
    rows = [
        [
            _text(verdict(o), "strong", **_colour(o)),
            _text(o.expectation, "a", href=f"{page}#{o.expectation}"),
            _text(o.message or validation.expects[o.expectation]),
        ]
        for o in _by_severity(validation)
        if not o.passed or o.expectation in _LEADING
    ]
    count = _text(f"{passed} of {total} expectations met", "a", href=page)
    return [count, _table(["Status", "Expectation", "Finding"], rows)]


def _section(validation: Validation, outcome: Outcome) -> list[Any]:
    name = outcome.expectation
    blocks = [_text(f"{name}: {verdict(outcome).lower()}", "h2", id=name, **_colour(outcome))]
    blocks += [_text(text, "p") for text in (validation.expects.get(name), outcome.message) if text]
    # An earlier check's failure has no batch, and one for want of rows would show as a success.
    if (batches := validation.batches.get(name)) and (outcome.passed or outcome.failures):
        blocks.append(_results(sorted(batches, key=lambda batch: batch.result().success)))
    if len(findings := validation.findings.get(name, [])) > 1:
        shown = f" (the worst {len(findings)} of {outcome.failures:,})" * (outcome.failures > len(findings))
        rows = [[_text(subject), _text(cause)] for subject, cause in findings]
        blocks.append(_table([f"Subject{shown}", "Finding"], rows))
    return blocks + [_text(outcome.examples or "", "pre")] * bool(outcome.examples)


def _results(batches: list[Batch]) -> Any:
    """Great Expectations' table of status, expectation and observed value."""
    from great_expectations.render.renderer.content_block.validation_results_table_content_block import (
        ValidationResultsTableContentBlockRenderer,
    )

    results = [copy(batch.result()) for batch in batches]
    for result in results:  # it would write the unexpected values into the page as markup
        result.result = {key: value for key, value in result.result.items() if not isinstance(value, list)}
    table: Any = ValidationResultsTableContentBlockRenderer.render(results, include_column_name=True)
    for row, batch in zip(table.table, batches, strict=True):
        row[1] = [*(row[1] if isinstance(row[1], list) else [row[1]]), _text(batch.caption, "small")]
        if len(batch.rows) and all(batch.rows[column].dtype.is_numeric() for column in batch.expect.columns):
            row[2] = [_text(_range(batch.rows[column])) for column in batch.expect.columns]
    return table


def _range(values: pl.Series) -> str:
    ends = (f"{end:,.4f}".rstrip("0").rstrip(".") for end in (values.min(), values.max()) if end is not None)
    return f"{values.name}: {' to '.join(dict.fromkeys(ends)) or 'NULL'}"


def _colour(outcome: Outcome) -> dict[str, str]:
    return {"class": verdict(outcome).split()[0].lower()}


def _text(text: str, tag: str = "span", **attributes: str) -> Any:
    """Great Expectations escapes a template's parameters. It takes bare strings and attributes as markup."""
    from great_expectations.render.components import RenderedStringTemplateContent

    style = {"tag": tag, "attributes": {name: html.escape(value) for name, value in attributes.items()}}
    template = {"template": "$text", "params": {"text": text}, "styling": {"params": {"text": style}}}
    return RenderedStringTemplateContent(string_template=template | {"tag": "div"})


def _table(header: list[str], rows: list[list[Any]]) -> Any:
    from great_expectations.render.components import RenderedTableContent

    return RenderedTableContent(header_row=header, table=rows)
