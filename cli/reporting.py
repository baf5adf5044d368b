"""`lattice report`."""

from .parsing import Commands


def declare(commands: Commands) -> None:
    pass
