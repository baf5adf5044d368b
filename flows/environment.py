"""Defaults for the libraries that read their settings at import. A user's own values stand."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_RECORDER = "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER"


def configure_threads() -> None:
    # Threads that spin while they wait make torch ten times slower once anything else wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():  # elsewhere torch would warn
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # large tensors then cost few page faults


def configure_hub() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")


def configure_prefect(root: Path) -> None:
    """Without PREFECT_API_URL, Prefect starts a temporary server, which keeps its history in the lake."""
    if not os.environ.get("PREFECT_API_URL"):
        home = os.environ.setdefault("PREFECT_HOME", str(root / "prefect"))
        Path(home).expanduser().mkdir(parents=True, exist_ok=True)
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


@contextmanager
def lasting_objects() -> Iterator[None]:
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
