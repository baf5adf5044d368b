"""The one exception that commands print as a message instead of a traceback."""

from collections.abc import Sequence


class LatticeError(Exception):
    """Something the user can put right. The message names the cause and the fix."""

    # Rows that show the fault. They are apart from the message, which Prefect stores on its server.
    examples: Sequence[str] = ()
