"""Fitting activations that were made elsewhere."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from ..errors import LatticeError
from ..storage.imported import ActivationFile, find_activation_files
from ..study.conditions import CellId, Slot
from ..study.files import apply_overrides
from ..study.limits import check_size
from ..study.relations import related_by_label
from ..study.study import Study
from .capturing import import_vectors
from .cluster import study_device
from .conduct import open_reported_run, run_as_flow
from .fitting import fit_stages
from .progress import say
from .record import Inputs
from .repairing import repair_if_damaged
from .stages import run_stage
from .unit_plan import record_groups

UNSTATED_LAYER = -1


def fit_folder(folder: Path, overrides: Sequence[str], root: Path) -> str:
    """Returns the study's name in the lake."""
    folder = folder.expanduser().resolve()
    files = find_activation_files(folder, get_args(Slot))
    study = _study_for(folder, files, overrides)
    cells = {CellId(file.model, file.condition, study.seed): file for file in files}
    study.check_controls(list(cells))
    check_size(study, list(cells))
    layer = study.fitted_layers[0] if study.fitted_layers else UNSTATED_LAYER
    inputs = Inputs(str(folder), {str(cell): file.checksum for cell, file in cells.items()})

    repair_if_damaged(root)
    with open_reported_run(root, study, study_device(study), inputs) as run:

        def all_stages() -> None:
            run_stage(run, "capture", lambda: import_vectors(run, cells, layer))
            labelled = (
                (id, (f.path, label)) for f in files for id, label in zip(f.ids, f.groups or (), strict=False)
            )
            record_groups(run, related_by_label(labelled))
            fit_stages(run, [layer])

        say(f"Fitting {run.label} on {run.device}, into {root}")
        run_as_flow(run, "imported study", all_stages)
    return run.label


def _study_for(folder: Path, files: list[ActivationFile], overrides: Sequence[str]) -> Study:
    """Arms and targets default to what the files have. A file may lack some, but must have one of each."""
    present = {slot for file in files for slot in file.slots}
    arms = [slot for slot in ("prefix", "context") if slot in present] or ["prefix", "context"]
    targets = [slot for slot in ("turn_end", "turn_mean") if slot in present][:1] or ["turn_end"]
    study = apply_overrides({"name": folder.name, "fit": {"arms": arms, "targets": targets}}, overrides)
    for key, slots in (("fit.arms", study.fit.arms), ("fit.targets", study.fit.targets)):
        for file in files:
            if set(slots).isdisjoint(file.slots):
                raise LatticeError(
                    f"{file.path} has {file.slots}, and none of {slots}: add one, or set {key}."
                )
        for slot in set(slots) - present:
            raise LatticeError(f"No file in {folder} has {slot}: take it out of {key}.")
    if len(study.fitted_layers) > 1:
        raise LatticeError(
            "A folder of activations holds one layer: give fit.layers one number, as its label."
        )
    for key in study.model_fields_set & {
        "conditions",
        "replicates",
        "bridges",
        "corpus",
        "models",
        "generation",
        "simulator",
        "judge",
    }:
        raise LatticeError(
            f"--set {key}: the files decide that; `lattice fit` takes fit.* and checks.* keys."
        )
    return study
