"""The `lattice` command. Each command imports what it needs when it runs, so that --help is quick."""

import atexit
import errno
import gc
import io
import os
import sys
import time
from collections.abc import Sequence

from ..errors import LatticeError
from ..flows.environment import configure_threads
from . import commands, disk, history, hub, operating, querying, reporting
from .parsing import Commands


def main(argv: Sequence[str] | None = None) -> int:
    started, known = time.monotonic(), Commands()
    for module in (commands, history, disk, querying, reporting, operating, hub):
        module.declare(known)
    arguments = known.parser.parse_args(argv)
    arguments.started = started
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale's own encoding may lack −, → or a user's text
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    configure_threads()
    gc.set_threshold(50_000)  # the libraries' imports make millions of objects, and no garbage
    if argv is None:  # the process ends with the command, and need not free them one by one
        atexit.register(gc.freeze)
    try:
        arguments.action(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit's flush fails again
        return 141
    except (LatticeError, OSError) as error:
        print(f"lattice: {_explained(error)}", *getattr(error, "examples", ()), sep="\n  ", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        resumes = arguments.action in (commands.run, commands.fit)
        kept = " Finished work is kept, and the same command resumes." if resumes else ""
        if arguments.action in (disk.remove, disk.clean):
            kept = " If it had begun to delete, `lattice clean` finishes that."
        print(f"lattice: interrupted.{kept}", file=sys.stderr)
        return 130
    return 0


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.errno in (errno.EACCES, errno.EROFS):
        cause = "is on a read-only disk" if error.errno == errno.EROFS else "is read-only or closed to you"
        return f"{error.filename} {cause}: get access to it, or name another place."
    return str(error)
