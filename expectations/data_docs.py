"""Great Expectations' Data Docs, with each failure's subjects, in a page that fetches and runs nothing."""

import html
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from ..hashing import digest
from ..storage.folder import DATA_DOCS, write_whole
from .suite import column_of, great_expectations
from .validation import Outcome, Validation

_SEVERITY_ORDER = ("Blocking failure", "Warning", "Passed")


def write_data_docs(root: Path, validations: Sequence[Validation], checked_at: datetime) -> Path:
    """A page per study, and the index whose path is returned."""
    great_expectations()
    from great_expectations.render.components import RenderedDocumentContent, RenderedSectionContent
    from great_expectations.render.view.view import DefaultJinjaPageView

    folder = root / DATA_DOCS
    folder.mkdir(exist_ok=True)
    view = DefaultJinjaPageView(custom_views_directory=str(Path(__file__).parent))

    def write(name: str, title: str, sections: list[Any]) -> None:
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
        write(name, validation.study, _sections(validation))
        index.append(RenderedSectionContent(content_blocks=_index_entry(validation, name)))
    write("index.html", "Data Docs", index)
    return folder / "index.html"


def verdict(outcome: Outcome) -> str:
    return _SEVERITY_ORDER[2 if outcome.passed else 0 if outcome.blocking else 1]


def _by_severity(validation: Validation) -> list[Outcome]:
    return sorted(validation.outcomes, key=lambda outcome: _SEVERITY_ORDER.index(verdict(outcome)))


def _sections(validation: Validation) -> list[Any]:
    """Great Expectations' overview and its section for each check, the failures first."""
    from great_expectations.render.components import RenderedSectionContent
    from great_expectations.render.renderer.page_renderer import ValidationResultsPageRenderer

    overview, *rest = ValidationResultsPageRenderer().render(validation.suite).sections
    _, statistics, *_ = overview.content_blocks  # the others link to pages of a site with a suite store
    overview.content_blocks = [statistics]
    by_column = {section.section_name: section for section in rest}
    sections = [overview]
    for outcome in _by_severity(validation):
        # A failure that stands from an earlier check is not in this suite.
        section = by_column.get(column_of(outcome.expectation)) or RenderedSectionContent(content_blocks=[])
        sections.append(section)
        section.content_blocks = [_heading(outcome), *section.content_blocks[1:]]
        if outcome.passed:
            continue
        section.content_blocks.append(_text(outcome.message or "", "p"))
        if len(findings := validation.findings.get(outcome.expectation, [])) > 1:
            shown = f" (the worst {len(findings)} of {outcome.failures:,})" * (
                outcome.failures > len(findings)
            )
            rows = [[_text(subject), _text(cause)] for subject, cause in findings]
            section.content_blocks.append(_table([f"Subject{shown}", "Finding"], rows))
        if outcome.examples:
            section.content_blocks.append(_text(outcome.examples, "pre"))
    return sections


def _index_entry(validation: Validation, page: str) -> list[Any]:
    failed = [outcome for outcome in _by_severity(validation) if not outcome.passed]
    total = len(validation.outcomes)
    blocks = [
        _text(validation.study, "h2"),
        _link(f"{total - len(failed)} of {total} expectations met", page),
    ]
    rows = [
        [_badge(o), _link(o.expectation, f"{page}#{o.expectation}"), _text(o.message or "")] for o in failed
    ]
    return blocks + [_table(["Status", "Expectation", "Cause and fix"], rows)] * bool(rows)


def _heading(outcome: Outcome) -> Any:
    return _text(
        f"{outcome.expectation}: {verdict(outcome).lower()}", "h2", id=outcome.expectation, **_colour(outcome)
    )


def _badge(outcome: Outcome) -> Any:
    return _text(verdict(outcome), "strong", **_colour(outcome))


def _colour(outcome: Outcome) -> dict[str, str]:
    return {"class": verdict(outcome).split()[0].lower()}


def _link(text: str, address: str) -> Any:
    return _text(text, "a", href=address)


def _text(text: str, tag: str = "span", **attributes: str) -> Any:
    """Great Expectations escapes a template's parameters. It takes bare strings and attributes as markup."""
    from great_expectations.render.components import RenderedStringTemplateContent

    style = {"tag": tag, "attributes": {name: html.escape(value) for name, value in attributes.items()}}
    template = {"template": "$text", "params": {"text": text}, "styling": {"params": {"text": style}}}
    return RenderedStringTemplateContent(string_template=template | {"tag": "div"})


def _table(header: list[str], rows: list[list[Any]]) -> Any:
    from great_expectations.render.components import RenderedTableContent

    return RenderedTableContent(header_row=header, table=rows)
