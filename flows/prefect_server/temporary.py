"""Prefect's temporary server.

Prefect would start one itself, but that one dies of the terminal's Ctrl-C before the flow has ended,
outlives a `kill -9`, and is started again for ever if its database is damaged.
"""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Thread

from filelock import FileLock
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings

from ...errors import LatticeError
from ...models.server.passwords import random_password
from ...models.server.processes import free_port, guarded_process
from ...tasks.progress import say
from .access import check_users_server, own_password, password_variables, prefect_settings, server_password
from .empty_history import keep_empty, start_from_empty

_TEMPORARY = {
    "PREFECT_UI_ENABLED": "0",
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "0",  # only the UI lists them
    "PREFECT_MEMOIZE_BLOCK_AUTO_REGISTRATION": "0",  # or it would import every plug-in, to list its blocks
    "PY_KEY_VALUE_DISABLE_BEARTYPE": "1",  # type checks in a library of its task queue
}
_PROGRAM = str(Path(__file__).with_name("server_process.py"))
# A kill during its first start leaves half of its tables.
_DAMAGED = re.compile(r"sqlite3\.\w+.*(malformed|not a database|already exists|duplicate column|no such)")


@contextmanager
def reporting_to_prefect(meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Unless PREFECT_API_URL names a server, one runs until the block ends."""
    with ExitStack() as started:
        started.enter_context(prefect_settings())  # it may have been imported under another PREFECT_HOME
        settings = get_current_settings()
        if settings.api.url:
            check_users_server(settings.api.url)
        elif settings.server.ephemeral.enabled and os.name == "posix":
            port = free_port()
            password, _ = started.enter_context(server_password(port))
            started.enter_context(running_server("127.0.0.1", port, password, _TEMPORARY, meanwhile))
            url = f"http://127.0.0.1:{port}/api"
            started.enter_context(prefect_settings(PREFECT_API_URL=url, PREFECT_API_AUTH_STRING=password))
            started.callback(_send_the_rest)
        else:  # Prefect starts its own, with these settings
            password = own_password() or f"lattice:{random_password()}"
            started.enter_context(prefect_settings(**password_variables(password)))
        yield


def _send_the_rest() -> None:
    """From a thread of its own, since within an event loop Prefect would only promise to."""
    for worker in (EventsWorker, APILogWorker):
        (thread := Thread(target=worker.drain_all)).start()
        thread.join()


@contextmanager
def running_server(
    host: str,
    port: int,
    password: str,
    environment: Mapping[str, str],
    meanwhile: Callable[[], object] = lambda: None,
) -> Iterator[subprocess.Popen[bytes]]:
    """A server that listens, with these further variables. `meanwhile` is called while it starts."""
    settings = get_current_settings()
    command = [sys.executable, "-P", _PROGRAM, "uvicorn"]
    command += ["--factory", "prefect.server.api.server:create_app"]
    command += [f"--host={host}", f"--port={port}", "--log-level=error", "--lifespan=on"]
    variables = {**os.environ, **settings.to_environment_variables(exclude_unset=True), **environment}
    variables |= password_variables(password)
    variables["PREFECT__SERVER_FINAL"] = "1"
    variables["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "ERROR"  # or its log would not say why it failed
    for may_mend in ((settings.home.parent / "lake.json").exists(), False):
        with ExitStack() as started:
            log = started.enter_context(tempfile.TemporaryFile())
            with FileLock(settings.home / "start.lock"):  # or two servers would migrate one database
                database = settings.home / "prefect.db"
                is_first = not any(settings.home.glob("prefect.db*")) and not start_from_empty(database)
                _keep_history_private(settings.home)
                server = started.enter_context(guarded_process(command, variables, log))
                meanwhile()
                is_up = _comes_up(server, host, port, settings.server.ephemeral.startup_timeout_seconds)
                if is_up and is_first:
                    keep_empty(database)
            if is_up:
                yield server
                return
            log.seek(0)
            output = log.read().decode(errors="replace")
        if not (may_mend and _DAMAGED.search(output)):
            raise _failed_start(output, settings.home)
        say(f"Prefect's history in {settings.home} is damaged, and is set aside. No result is lost.")
        for file in settings.home.glob("prefect.db*"):
            file.replace(file.with_name(f"damaged-{file.name}"))


def _keep_history_private(home: Path) -> None:
    """Whoever can write to it can plant a deployment. SQLite gives its journals the database's mode."""
    with suppress(OSError):  # the server will say what is wrong with its folder
        with suppress(FileExistsError):
            (home / "prefect.db").touch(0o600, exist_ok=False)
        for file in home.glob("*prefect.db*"):
            file.chmod(0o600)


def _comes_up(server: subprocess.Popen[bytes], host: str, port: int, seconds: float) -> bool:
    """Uvicorn listens only once its application has started."""
    deadline = time.monotonic() + seconds
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((host, port), timeout=1):
            return True
        time.sleep(0.05)
    return False


def _failed_start(log: str, home: Path) -> LatticeError:
    errors = re.findall(r"^[\w.]+Error: .*", log, re.MULTILINE) or log.splitlines() or ["no answer"]
    return LatticeError(
        f"Prefect's server did not start ({errors[-1][:200]}): set PREFECT_HOME to a new folder on a "
        f"local disk in place of {home}, or PREFECT_API_URL to a running server."
    )
