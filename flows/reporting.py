"""The report that ends every run."""

from pathlib import Path


def report_on(root: Path, study: str) -> Path:
    from ..report.page import write_report  # Altair is slow to import, and a run may be refused first

    return write_report(root, study)
