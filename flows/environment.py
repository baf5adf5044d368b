"""Defaults for the libraries that read their settings at import. A user's own values stand."""

import gc
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import LatticeError

_RECORDER = "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER"


def configure_threads() -> None:
    # Threads that spin while they wait make torch ten times slower once anything else wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # NumPy's and SciPy's: 2**20 cycles, not 2**28
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():  # elsewhere torch would warn
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # large tensors then cost few page faults


def configure_hub() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")


@contextmanager
def variables(**values: str) -> Iterator[None]:
    """Set in the environment, where child processes see them too, until the block ends."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def prefect_environment(root: Path) -> Iterator[None]:
    """Without PREFECT_API_URL a temporary server is started, which keeps its history in this lake."""
    configure_prefect()
    if os.environ.get("PREFECT_API_URL"):
        yield
        return
    home = os.environ.get("PREFECT_HOME") or str(_private_home(root))
    Path(home).expanduser().mkdir(0o700, parents=True, exist_ok=True)
    with variables(PREFECT_HOME=home):
        yield


def configure_prefect() -> None:
    defaults = {
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
        # Its first start can take longer than Prefect's own limit of 20 s.
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
        # At the default pace the server falls behind, and drops most task history when it exits.
        f"{_RECORDER}_BATCH_SIZE": "200",
        f"{_RECORDER}_READ_BATCH_SIZE": "200",
        # Prefect rounds this down to whole seconds, and at 0 its server spins on a core.
        f"{_RECORDER}_FLUSH_INTERVAL": "1",
        # Failures reach the terminal as our own messages; Prefect's logs still go to its server.
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


def _private_home(root: Path) -> Path:
    """Prefect takes settings and deployments from this folder, so a shared lake has one per user."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=root) as probe:  # a network disk may know us by another id
            user = os.fstat(probe.fileno()).st_uid
    except OSError as error:
        raise LatticeError(
            f"Cannot write to the lake at {root} ({error.strerror}): make it writable, or use another --lake."
        ) from error
    for home in (root / "prefect", root / f"prefect-{user}"):
        home.mkdir(0o700, exist_ok=True)
        if home.stat().st_uid == user:
            with suppress(PermissionError):  # some disks have no modes
                home.chmod(0o700)
            return home
    raise LatticeError(f"{home} belongs to another user: set PREFECT_HOME to a folder of your own.")


@contextmanager
def gc_frozen() -> Iterator[None]:
    """For a process's heavy imports, whose million objects the collector would scan again and again."""
    if gc.get_freeze_count() or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
