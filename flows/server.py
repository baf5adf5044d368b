"""Starting Prefect's temporary server so that it outlives Ctrl-C."""

import signal

from prefect import get_client


def start_prefect() -> None:
    """A terminal's Ctrl-C reaches child processes too, and a flow whose server has died retries for minutes.

    A blocked signal stays blocked in a child. Prefect stops the server when this process exits.
    """
    if hasattr(signal, "pthread_sigmask"):
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            with get_client(sync_client=True):
                pass
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
