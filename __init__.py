"""Does a language model keep its context-to-answer map when the speaker or the framing changes?"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .sql.lake import Lake

__all__ = ["Lake"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `analysis` works on a host without DuckDB.
    if name == "Lake":
        from .sql.lake import Lake

        return Lake
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
