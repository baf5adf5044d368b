"""The `lattice` command. Each command imports what it needs when it runs, so that --help is quick."""

import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import NoReturn

from ..errors import LatticeError
from ..flows.environment import configure_threads
from . import commands, hub

STAGES = ("corpus", "render", "pilot", "generate", "judge", "capture", "fit")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"lattice: {message}; see `{self.prog} --help`.\n")


def _parser() -> ArgumentParser:
    parser = _Parser(
        prog="lattice", description="Does a model keep its context-to-answer map across speakers?"
    )
    lake_help = "the lake's folder (default: $LATTICE_LAKE, or ./lake)"
    parser.add_argument("--lake", metavar="DIR", help=lake_help)
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(action: Callable[[Namespace], None], *, lake: bool = False) -> ArgumentParser:
        sub = subparsers.add_parser(action.__name__, help=action.__doc__, description=action.__doc__)
        sub.set_defaults(action=action)
        if lake:
            sub.add_argument("--lake", metavar="DIR", default=SUPPRESS, help=lake_help)
        return sub

    run, plan = command(commands.run, lake=True), command(commands.plan, lake=True)
    preview = command(commands.preview)
    for sub in (run, plan, preview):
        sub.add_argument("study", metavar="STUDY", help="a TOML file, or a bundled name: demo, small or full")
        sub.add_argument(
            "--corpus", metavar="FILE", action="append", default=[], help="use these conversations"
        )
    for sub in (run, plan):
        sub.add_argument("--size", metavar="N", type=int, help="how many conversations to keep")
    plan.add_argument("--format", choices=("table", "csv", "json"), default="table")
    run.add_argument("--through", choices=STAGES, default="fit", help="stop after this stage")

    fit = command(commands.fit, lake=True)
    fit.add_argument("folder", metavar="DIR", help="holds <model>/<condition>.npz")
    for sub in (run, plan, preview, fit):
        sub.add_argument(
            "--set", metavar="KEY=VALUE", action="append", default=[], help="a study key, as TOML"
        )

    init = command(commands.init)
    init.add_argument("file", metavar="FILE", nargs="?", default="study.toml", help="default: study.toml")
    init.add_argument("--from", dest="template", metavar="NAME", default="demo", help="a bundled study")

    corpus = command(commands.corpus)
    corpus.add_argument("file", metavar="FILE")
    corpus.add_argument("--format", choices=("table", "json"), default="table")

    sql = command(commands.sql, lake=True)
    sql.add_argument(
        "query", metavar="QUERY", nargs="?", help="DuckDB SQL; with none, lists tables and views"
    )
    sql.add_argument("--format", choices=("table", "csv", "json"), default="table")

    command(commands.status, lake=True)

    push, pull = command(hub.push, lake=True), command(hub.pull, lake=True)
    for sub in (push, pull):
        sub.add_argument("repository", metavar="REPO", help="owner/name")
    push.add_argument("--study", metavar="NAME", help="needed if the lake has several")
    push.add_argument("--with-text", action="store_true", help="include conversations, turns and reasons")
    push.add_argument("--public", action="store_true", help="create a public repository, or push to one")
    pull.add_argument("--revision", metavar="R", help="a branch, tag or commit (default: main)")

    export = command(commands.export, lake=True)
    export.add_argument("kind", choices=("maps",), help="maps: each cell's fitted map, as safetensors")
    export.add_argument("folder", metavar="DIR")
    export.add_argument("--study", metavar="NAME", help="default: the one that ran last")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    configure_threads()
    try:
        arguments.action(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit's flush fails again
        return 141
    except (LatticeError, OSError) as error:
        print(f"lattice: {error}", *getattr(error, "examples", ()), sep="\n  ", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("lattice: interrupted. Finished work is kept, and the same command resumes.", file=sys.stderr)
        return 130
    return 0
