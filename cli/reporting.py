"""`lattice report`."""

from argparse import Namespace
from pathlib import Path

from ..report import FORMATS
from .parsing import Commands, add_overwrite


def declare(commands: Commands) -> None:
    sub = commands.add(report, lake=True, run=True)
    sub.add_argument("--out", metavar="DIR", type=Path, help="default: reports/<study> in the lake")
    sub.add_argument("--study", metavar="NAME", help="default: the one that ran last")
    sub.add_argument(
        "--figures",
        nargs="*",
        choices=FORMATS,
        metavar="FORMAT",
        help="also write each figure as svg, png or pdf; with none named, as all three",
    )
    sub.add_argument(
        "--reading",
        metavar="N",
        type=int,
        default=1,
        help="the figures' reading, numbered as in the page's menu",
    )
    sub.add_argument("--with-text", action="store_true", help="also show conversations, errors and paths")
    add_overwrite(sub)


def report(arguments: Namespace) -> None:
    """Write a study's report: one HTML file that works offline."""
    from ..report.page import write_report
    from ..sql.history import study_of
    from ..sql.lake import Lake, choose_study
    from .output import print_notices

    lake = Lake(arguments.lake, arguments.run)
    study = choose_study(lake, study_of(lake, arguments.study))
    formats = FORMATS if arguments.figures == [] else arguments.figures or ()
    path = write_report(
        lake.path,
        study,
        arguments.out,
        lake.run,
        formats=formats,
        reading=arguments.reading,
        with_text=arguments.with_text,
        overwrite=arguments.overwrite,
    )
    print_notices(lake, study)
    print(path)
    if formats:
        print(path.with_name("figures"))
