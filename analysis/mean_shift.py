"""How far apart two cells' means lie, against the spread of their rows."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch

from .cell import Cell
from .resampling import bootstrap_weights
from .results import Fit, fit_fields
from .settings import DEFAULT_SETTINGS, FitSettings
from .side import Side
from .unit import Unit
from .workspace import Workspace, yielding_cache


@dataclass(frozen=True, kw_only=True, eq=False)
class ShiftFit(Fit):
    """Each by side, x or y; a side whose two cells differ in width is left out.

    `spread` is the root mean squared distance of a row from its own cell's mean, and `draws` are bootstrap
    draws of shift / spread.
    """

    shift: dict[str, float]
    spread: dict[str, float]
    draws: dict[str, np.ndarray]


@yielding_cache
def fit_shift(
    source: Cell,
    target: Cell,
    settings: FitSettings = DEFAULT_SETTINGS,
    *,
    rows: Collection[str] | None = None,
    workspace: Workspace | None = None,
) -> ShiftFit:
    """The distance between the cells' true means, on the conversations in both (and in `rows`)."""
    unit = Unit(source, target, settings, rows, workspace)
    fit = ShiftFit(**fit_fields(unit), shift={}, spread={}, draws={})
    if unit.fitted:
        drawn = bootstrap_weights(unit.groups, settings, unit.workspace).T
        weights = torch.from_numpy(np.vstack([np.ones(unit.n), drawn])).to(unit.workspace.device)
        for name, side in (("x", unit.x), ("y", unit.y)):
            if side.is_shared:
                shifts, spreads = _shifts(side, weights), _spreads(side, weights)
                fit.shift[name], fit.spread[name] = float(shifts[0]), float(spreads[0])
                fit.draws[name] = shifts[1:] / np.where(spreads[1:] > 0, spreads[1:], np.nan)
    return fit


def _shifts(side: Side, weights: torch.Tensor) -> np.ndarray:
    """From products of two different rows' differences: a row with itself would add its noise."""
    differences = side.target.data - side.source.data + (side.target.mean - side.source.mean)
    products = (weights @ differences).square().sum(1) - weights.square() @ differences.square().sum(1)
    pairs = weights.sum(1).square() - weights.square().sum(1)
    return (products / pairs.where(pairs > 0, torch.nan)).clamp(min=0).sqrt().cpu().numpy()


def _spreads(side: Side, weights: torch.Tensor) -> np.ndarray:
    squares = (side.source.data.square().sum(1) + side.target.data.square().sum(1)) / 2
    return (weights @ squares / weights.sum(1)).sqrt().cpu().numpy()
