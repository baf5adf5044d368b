"""The flows that prefect.yaml and `lattice serve` deploy.

Each imports its work when it runs: deploying stays quick, and torch and the Hub client see our defaults.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from prefect import flow, get_run_logger

from ..errors import LatticeError
from ..storage.location import lake_path
from .environment import configure_hub, configure_threads
from .reporting import report_on

Stage = Literal["corpus", "render", "pilot", "generate", "judge", "capture", "fit"]


@flow(name="study")
def run(
    study: str,
    corpus: list[str] | None = None,
    size: int | None = None,
    through: Stage = "fit",
    overrides: list[str] | None = None,
    lake: str | None = None,
) -> None:
    """Run a study, computing only what the lake lacks, and write its report.

    Args:
        study: A TOML file, or a bundled study's name.
        corpus: Use these conversation files.
        size: How many conversations to keep.
        through: Stop after this stage.
        overrides: Keys of the study file, each as KEY=VALUE.
        lake: The lake's folder. By default $LATTICE_LAKE, or ./lake.
    """
    with _deployed(lake) as root:
        from ..sql.history import newest_run
        from ..sql.lake import Lake
        from ..study.files import load_study
        from .study import run_study

        loaded = load_study(study, corpus=corpus or (), size=size, overrides=overrides or ())
        loaded.check_runnable()
        label = run_study(loaded, root, through)
        _report(root, label, newest_run(Lake(root), label))


@flow(name="refit")
def refit(
    study: str,
    corpus: list[str] | None = None,
    size: int | None = None,
    overrides: list[str] | None = None,
    lake: str | None = None,
) -> None:
    """Fit stored vectors again with other settings. It never generates, judges or captures.

    Args:
        study: A TOML file or bundled name that has been run, or a folder of activations made elsewhere.
        corpus: The conversation files that it was run with, if not its own.
        size: The size that it was run with, if not its own.
        overrides: Keys of the study file, each as KEY=VALUE, such as fit.test_folds=1.
        lake: The lake's folder. By default $LATTICE_LAKE, or ./lake.
    """
    with _deployed(lake) as root:
        from ..study.files import bundled_names, load_study
        from .imported import fit_folder
        from .plan import plan_study
        from .study import run_study

        if Path(study).expanduser().is_dir() and study not in bundled_names():
            _report(root, fit_folder(Path(study), overrides or (), root))
            return
        loaded = load_study(study, corpus=corpus or (), size=size, overrides=overrides or ())
        loaded.check_runnable()
        stages = plan_study(loaded, root).stages
        if left := [f"{name} {work.left:,}" for name, work in stages.items() if work.left and name != "fit"]:
            raise LatticeError(
                f"A refit only fits, and {root} lacks rows that this study needs ({', '.join(left)}): "
                "run the study first, with the same corpus and size."
            )
        _report(root, run_study(loaded, root))


@flow(name="quality")
def quality(rules: list[str] | None = None, lake: str | None = None) -> None:
    """Check every study in the lake, then write the Data Docs and each report. A blocking failure fails it.

    Args:
        rules: Further rules: SQL files, or study files with rules of their own.
        lake: The lake's folder. By default $LATTICE_LAKE, or ./lake.
    """
    from .checking import check_lake_quality

    root = lake_path(lake)
    done = check_lake_quality(root, rules or ())
    get_run_logger().info("Data Docs: %s", done.data_docs)
    unreported = [one.study for one in done.validations if not _try_to_report(root, one.study)]
    done.raise_if_blocked()
    if unreported:
        raise LatticeError(f"Reporting failed for {', '.join(unreported)}: this run's log says why.")


def _try_to_report(root: Path, study: str) -> bool:
    """One study's error must cost no other its report, and hide no blocking failure."""
    from .artifacts import publish_results

    succeeded = True
    for step in (publish_results, _report):
        try:
            step(root, study)
        except Exception:
            get_run_logger().exception("Reporting failed for %s.", study)
            succeeded = False
    return succeeded


@contextmanager
def _deployed(lake: str | None) -> Iterator[Path]:
    configure_threads()
    configure_hub()
    from .conduct import IN_DEPLOYMENT

    token = IN_DEPLOYMENT.set(True)
    try:
        yield lake_path(lake)
    finally:
        IN_DEPLOYMENT.reset(token)


def _report(root: Path, study: str, run_id: str | None = None) -> None:
    from .artifacts import shown_in_prefect
    from .progress import say

    with shown_in_prefect():
        say(f"Report: {report_on(root, study, run_id)}")
