"""The one exception that commands print as a message instead of a traceback."""


class LatticeError(Exception):
    """Something the user can put right. The message names the cause and the fix."""
