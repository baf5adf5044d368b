"""`lattice sql` and `lattice export`."""

from argparse import Namespace
from pathlib import Path

from ..errors import LatticeError
from .parsing import Commands


def declare(commands: Commands) -> None:
    sub = commands.add(sql, lake=True)
    sub.add_argument(
        "query", metavar="QUERY", nargs="?", help="DuckDB SQL; with none, lists tables and views"
    )
    sub.add_argument("--format", choices=("table", "csv", "json"), default="table")

    sub = commands.add(export, lake=True)
    sub.add_argument("kind", choices=("maps",), help="maps: each cell's fitted map, as safetensors")
    sub.add_argument("folder", metavar="DIR")
    sub.add_argument("--study", metavar="NAME", help="default: the one that ran last")


def sql(arguments: Namespace) -> None:
    """Query the lake's tables and views."""
    from ..sql.definitions import catalogue
    from ..sql.lake import Lake
    from .output import print_frame

    lake = Lake(arguments.lake)
    print_frame(lake.sql(arguments.query) if arguments.query else catalogue(), arguments.format)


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
