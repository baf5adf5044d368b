"""`lattice report`."""

from argparse import Namespace
from pathlib import Path

from ..report import FORMATS
from .parsing import Commands


def declare(commands: Commands) -> None:
    sub = commands.add(report, lake=True)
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


def report(arguments: Namespace) -> None:
    """Write a study's report: one HTML file that works offline."""
    from ..report.page import write_report
    from ..sql.lake import Lake, choose_study

    lake = Lake(arguments.lake)
    study = choose_study(lake, arguments.study)
    formats = FORMATS if arguments.figures == [] else arguments.figures or ()
    path = write_report(lake.path, study, arguments.out, formats=formats, reading=arguments.reading)
    print(path)
    if formats:
        print(path.with_name("figures"))
