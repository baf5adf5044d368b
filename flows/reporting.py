"""The report that ends every run."""

from pathlib import Path


def report_on(root: Path, study: str, run: str | None = None) -> Path:
    """On that run, or on the one that the views show."""
    from ..report.page import write_report  # Altair is slow to import, and a run may be refused first
    from ..sql.lake import Lake

    invalid = """from latest_runs
        where study = $study and run_id <> $run and state in ('finished', 'damaged') and not run_finished"""
    if run and len(Lake(root).sql(invalid, {"study": study, "run": run})):
        write_report(root, study)  # or the earlier run's page would go on giving its answer
    return write_report(root, study, None, run)
