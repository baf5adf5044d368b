"""One function per command. Its docstring is its help."""

from argparse import Namespace
from pathlib import Path

from ..errors import LatticeError
from ..flows.environment import configure_hub, configure_prefect
from ..storage.location import lake_path


def run(arguments: Namespace) -> None:
    """Run a study, computing only what the lake lacks."""
    from ..study.files import load_study

    study = load_study(arguments.study, corpus=arguments.corpus, size=arguments.size, overrides=arguments.set)
    study.check_runnable()
    root = lake_path(arguments.lake)
    configure_hub()
    configure_prefect(root)
    from ..flows.study import run_study
    from .summary import show_summary

    show_summary(root, run_study(study, root, arguments.through))


def plan(arguments: Namespace) -> None:
    """Show what is cached and what is left: rows, tokens, disk and API cost."""
    from ..study.files import load_study

    study = load_study(arguments.study, corpus=arguments.corpus, size=arguments.size, overrides=arguments.set)
    study.check_runnable()
    configure_hub()
    from .plan import show_plan

    show_plan(study, lake_path(arguments.lake), arguments.format)


def fit(arguments: Namespace) -> None:
    """Fit activations that were made elsewhere."""
    root = lake_path(arguments.lake)
    configure_prefect(root)
    from ..flows.imported import fit_folder
    from .summary import show_summary

    show_summary(root, fit_folder(Path(arguments.folder), arguments.set, root))


def init(arguments: Namespace) -> None:
    """Write a commented study file to edit."""
    from ..study.files import find_study

    text = find_study(arguments.template).read_text("utf-8")
    try:
        with Path(arguments.file).open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise LatticeError(
            f"{arguments.file} exists: name another file, as in `lattice init new.toml`."
        ) from error
    print(f"Wrote {arguments.file}. Edit it, then try `lattice preview` and `lattice run` on it.")


def corpus(arguments: Namespace) -> None:
    """Show what a corpus file holds, and which rows would be kept."""
    configure_hub()
    from .corpus import show_corpus

    show_corpus(arguments.file, arguments.format)


def preview(arguments: Namespace) -> None:
    """Show one conversation in each condition, with the slots marked on its tokens."""
    from ..study.files import load_study

    study = load_study(arguments.study, corpus=arguments.corpus, overrides=arguments.set)
    configure_hub()
    from .preview import show_preview

    show_preview(study)


def sql(arguments: Namespace) -> None:
    """Query the lake's tables and views."""
    from ..sql.definitions import catalogue
    from ..sql.lake import Lake
    from .output import print_frame

    lake = Lake(arguments.lake)
    print_frame(lake.sql(arguments.query) if arguments.query else catalogue(), arguments.format)


def status(arguments: Namespace) -> None:
    """Show how far each study has got, and its warnings."""
    from .summary import show_status

    show_status(lake_path(arguments.lake))


def export(arguments: Namespace) -> None:
    """Write a study's results as files."""
    from ..sql.lake import Lake
    from ..sql.maps import export_maps

    lake = Lake(arguments.lake)
    studies = lake.sql("select study from latest_runs order by started_at desc")["study"].to_list()
    study = arguments.study or next(iter(studies), "")
    if study not in studies:
        raise LatticeError(f"The lake has no study {study!r}; it has {', '.join(studies) or 'none'}.")
    for path in export_maps(lake, study, Path(arguments.folder)):
        print(path)
