"""A cell's map as plain factors, to keep and to predict with."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .data.cell import Cell, as_matrix
from .paired_cells import PairedCells
from .settings import DEFAULT_SETTINGS, FitSettings
from .workspace import Workspace, retry_on_oom


@dataclass(frozen=True, eq=False)
class FittedMap:
    """ŷ = (x - x_mean) inputsᵀ diag(singular_values) outputs + y_mean, in float64 on the CPU."""

    x_mean: Tensor  # (d_x)
    inputs: Tensor  # (r, d_x), orthonormal
    singular_values: Tensor  # (r), descending
    outputs: Tensor  # (r, d_y), orthonormal
    y_mean: Tensor  # (d_y)
    ridge_lambda: float

    def __repr__(self) -> str:
        sizes = f"d_x={len(self.x_mean)}, d_y={len(self.y_mean)}, rank={len(self.singular_values)}"
        return f"FittedMap({sizes}, ridge_lambda={self.ridge_lambda:.3g})"

    def predict(self, x: Any) -> np.ndarray:
        """Predictions (m, d_y) for NumPy or torch rows (m, d_x)."""
        rows = as_matrix("x", x).double()
        if rows.shape[1] != len(self.x_mean):
            raise ValueError(f"x has {rows.shape[1]} dimensions, but the map reads {len(self.x_mean)}")
        return (
            ((rows - self.x_mean) @ self.inputs.T * self.singular_values) @ self.outputs + self.y_mean
        ).numpy()

    def to_tensors(self) -> dict[str, Tensor]:
        """Contiguous tensors that share no memory, as safetensors wants them."""
        values = {
            field.name: torch.as_tensor(getattr(self, field.name), dtype=torch.float64)
            for field in fields(self)
        }
        return {name: value.clone(memory_format=torch.contiguous_format) for name, value in values.items()}

    @staticmethod
    def from_tensors(tensors: Mapping[str, Any]) -> "FittedMap":
        names = [field.name for field in fields(FittedMap)]
        if missing := [name for name in names if name not in tensors]:
            raise ValueError(f"not a fitted map: it lacks {', '.join(missing)}")
        values = [torch.as_tensor(tensors[name], dtype=torch.float64, device="cpu") for name in names]
        x_mean, inputs, singular_values, outputs, y_mean, strength = values
        rank, d_x, d_y = singular_values.numel(), x_mean.numel(), y_mean.numel()
        shapes = [tuple(value.shape) for value in values]
        if shapes != [(d_x,), (rank, d_x), (rank,), (rank, d_y), (d_y,), ()]:
            raise ValueError(f"the map's shapes disagree: {dict(zip(names, shapes, strict=True))}")
        return FittedMap(x_mean, inputs, singular_values, outputs, y_mean, float(strength))


@retry_on_oom
def fit_map(
    cell: Cell,
    settings: FitSettings = DEFAULT_SETTINGS,
    *,
    rows: Collection[str] | None = None,
    workspace: Workspace | None = None,
) -> FittedMap:
    """ridge(x -> y) on all of the cell's rows (within `rows`), in the full space."""
    pair = PairedCells(cell, cell, replace(settings, basis="ambient"), rows, workspace)
    if pair.n < (needed := max(settings.min_rows, 1)):
        raise ValueError(f"a map needs at least {needed} rows (min_rows), and there are {pair.n}")
    x, y = pair.x.splits(pair.whole)[0], pair.y.splits(pair.whole)[0]
    W = pair.ridge(x, y)
    svd = W.svd()
    return FittedMap(
        x_mean=x.mean.dense()[0].cpu().clone(),  # the workspace keeps the original
        inputs=svd.inputs.dense().cpu(),
        singular_values=svd.values.cpu(),
        outputs=svd.outputs.dense().cpu(),
        y_mean=y.mean.dense()[0].cpu().clone(),
        ridge_lambda=W.strength,
    )
