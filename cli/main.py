"""The `lattice` command. Each command imports what it needs when it runs, so that --help is quick."""

import os
import sys
from collections.abc import Sequence

from ..errors import LatticeError
from ..flows.environment import configure_threads
from . import commands, hub, operating, querying, reporting
from .parsing import Commands


def main(argv: Sequence[str] | None = None) -> int:
    known = Commands()
    for module in (commands, querying, reporting, operating, hub):
        module.declare(known)
    arguments = known.parser.parse_args(argv)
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
        resumes = arguments.action in (commands.run, commands.fit)
        kept = " Finished work is kept, and the same command resumes." if resumes else ""
        print(f"lattice: interrupted.{kept}", file=sys.stderr)
        return 130
    return 0
