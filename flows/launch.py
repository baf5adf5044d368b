"""Starting the study flow from the command line or from Python, with a Prefect server for its lake."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any

from ..expectations.suite import evaluator_process
from ..storage.folder import check_writable, create_lake
from ..storage.writer import naming_a_full_disk
from ..study.files import is_folder
from .environment import configure_hub, gc_frozen, prefect_environment
from .finished import Finished, repeat_finished


def launch(root: Path, **parameters: Any) -> Finished:
    """`parameters` are those of `deployments.run`."""
    check_writable(root)
    if not os.environ.get("PREFECT_API_URL"):  # the user's own server sees every run, as a flow
        with _interrupted_by_sigterm(), naming_a_full_disk(root):
            if finished := repeat_finished(root, **parameters):
                return finished
    configure_hub()
    with (
        _interrupted_by_sigterm(),
        naming_a_full_disk(root),
        prefect_environment(root),
        evaluator_process(),
        ExitStack() as started,
    ):
        with gc_frozen():
            from .prefect_server.temporary import reporting_to_prefect

            if (root / "prefect").is_dir():
                create_lake(root)  # so that `lattice ui` finds it at once, and a damaged history is mended
            started.enter_context(
                reporting_to_prefect(meanwhile=lambda: _import_the_work(parameters["study"]))
            )
        from .deployments import run

        return run(lake=str(root), **parameters)


def _import_the_work(study: object) -> None:
    """It takes as long as the server's start, which is in a process of its own."""
    import_module(".study", __package__)
    if not (isinstance(study, str) and is_folder(study)):
        import_module("transformers.modeling_utils")


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    """As by Ctrl-C. Prefect ends its flows, then repeats the signal, which would leave no time to tidy up."""
    with ExitStack() as undo:
        if current_thread() is main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            undo.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield
