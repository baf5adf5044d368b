"""The mathematics. Names load on first use, so that `FitSettings` costs no import of torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .cell import Cell as Cell
    from .cell_fit import CellFit as CellFit
    from .cell_fit import fit_cell as fit_cell
    from .ladder import LadderFit as LadderFit
    from .ladder import fit_ladder as fit_ladder
    from .results import Reduction as Reduction
    from .retrieval import Retrieval as Retrieval
    from .settings import FitSettings as FitSettings
    from .workspace import Workspace as Workspace

_EXPORTS = {
    "cell": ("Cell",),
    "cell_fit": ("CellFit", "fit_cell"),
    "ladder": ("LadderFit", "fit_ladder"),
    "results": ("Reduction",),
    "retrieval": ("Retrieval",),
    "settings": ("FitSettings",),
    "workspace": ("Workspace",),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _EXPORTS.values() for name in names)
