"""The mathematics. Names load on first use, so that `FitSettings` costs no import of torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agreement import AgreementFit as AgreementFit
    from .agreement import fit_agreement as fit_agreement
    from .cell import Cell as Cell
    from .cell_fit import CellFit as CellFit
    from .cell_fit import fit_cell as fit_cell
    from .cosines import CosineFit as CosineFit
    from .cosines import fit_cosines as fit_cosines
    from .curve import CurveFit as CurveFit
    from .curve import fit_curve as fit_curve
    from .fitted_map import FittedMap as FittedMap
    from .fitted_map import fit_map as fit_map
    from .ladder import LadderFit as LadderFit
    from .ladder import fit_ladder as fit_ladder
    from .overlap import Directions as Directions
    from .overlap import Overlap as Overlap
    from .overlap import overlap_null as overlap_null
    from .overlap import subspace_overlap as subspace_overlap
    from .readout import ReadoutFit as ReadoutFit
    from .readout import fit_readout as fit_readout
    from .results import Reduction as Reduction
    from .retrieval import Retrieval as Retrieval
    from .settings import FitSettings as FitSettings
    from .structure import StructureFit as StructureFit
    from .structure import fit_structure as fit_structure
    from .sweep import SweepFit as SweepFit
    from .sweep import fit_sweep as fit_sweep
    from .workspace import Workspace as Workspace

_EXPORTS = {
    "agreement": ("AgreementFit", "fit_agreement"),
    "cell": ("Cell",),
    "cell_fit": ("CellFit", "fit_cell"),
    "cosines": ("CosineFit", "fit_cosines"),
    "curve": ("CurveFit", "fit_curve"),
    "fitted_map": ("FittedMap", "fit_map"),
    "ladder": ("LadderFit", "fit_ladder"),
    "overlap": ("Directions", "Overlap", "overlap_null", "subspace_overlap"),
    "readout": ("ReadoutFit", "fit_readout"),
    "results": ("Reduction",),
    "retrieval": ("Retrieval",),
    "settings": ("FitSettings",),
    "structure": ("StructureFit", "fit_structure"),
    "sweep": ("SweepFit", "fit_sweep"),
    "workspace": ("Workspace",),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _EXPORTS.values() for name in names)
