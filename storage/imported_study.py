"""The study that a folder of activations stands for. It needs no torch, so a mistake is refused at once."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from ..errors import LatticeError
from ..study.conditions import CellId, Slot
from ..study.files import Override, apply_overrides
from ..study.layers import ALL_LAYERS, resolve_layers
from ..study.limits import check_size
from ..study.study import Study
from .imported import ActivationFile, find_activation_files
from .named_tensors import with_names

UNSTATED_LAYER = -1


def study_of_folder(
    folder: Path, overrides: Sequence[Override]
) -> tuple[Study, dict[CellId, ActivationFile]]:
    files = with_names(folder, find_activation_files(folder, get_args(Slot)))
    study = _study_for(folder, files, overrides)
    cells = {CellId(file.model, file.condition, study.seed): file for file in files}
    study.check_controls(list(cells))
    check_size(study, list(cells), max(len(layers_to_fit(study, file)) for file in files))
    return study, cells


def layers_to_fit(study: Study, file: ActivationFile) -> list[int]:
    """A fraction is one of the deepest layer that the file holds."""
    choice = study.fit.layers or study.capture.layers
    if not file.layers:
        if choice not in ([], study.fitted_layers[:1]):
            raise LatticeError("These arrays have no layer axis: give fit.layers one number, as their label.")
        return study.fitted_layers or [UNSTATED_LAYER]
    layers = sorted(file.layers) if choice in ([], ALL_LAYERS) else resolve_layers(choice, max(file.layers))
    if lacking := sorted(set(layers).difference(file.layers)):
        raise LatticeError(
            f"{file.path} has the layers {file.layers}, and not {lacking[0]}: "
            "set fit.layers to some that every file has."
        )
    return layers


def _study_for(folder: Path, files: list[ActivationFile], overrides: Sequence[Override]) -> Study:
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
            f"--set {key}: the files decide that; "
            "set only reference, reference_model, fit.*, checks.* or cluster.*."
        )
    return study
