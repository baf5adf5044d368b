"""Does a language model keep its context-to-answer map when the speaker or the framing changes?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .sql.lake import Lake
    from .sql.maps import load_map

__all__ = ["Lake", "load_map"]
_MODULES = {"Lake": ".sql.lake", "load_map": ".sql.maps"}


def __getattr__(name: str) -> Any:
    # Lazy, so that `analysis` works on a host without DuckDB.
    if name in _MODULES:
        return getattr(import_module(_MODULES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
