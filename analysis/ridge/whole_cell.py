"""A cell's array on all of its rows, whose Gram matrix and factorisations serve every pair that it is in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.folds import Fold, fold_labels
from ..lazy import lazy
from ..linalg import centre
from ..settings import FitSettings
from ..workspace import Workspace

# The widest border, as a share of the training rows, that costs less than a decomposition of the pair's own.
# A decomposition takes as long as some 100 products on a GPU, and 8 on a CPU.
WIDEST_BORDER = {"cuda": 0.3, "cpu": 0.08}


class InnerRows(NamedTuple):
    """An inner fold's rows as positions in the cell: the cell's own training rows, then the pair's rows."""

    own: np.ndarray
    train: np.ndarray
    held_out: np.ndarray
    adds_rows: bool


@dataclass(frozen=True, eq=False)
class WholeCell:
    """`values` (rows, d) has the digest `key`, and a pair has the rows at `positions`."""

    key: str
    values: Tensor
    groups: Sequence[str]
    positions: np.ndarray
    settings: FitSettings
    workspace: Workspace

    @property
    def gram(self) -> Tensor:
        def compute() -> Tensor:
            data = centre(self.values.to(self.workspace.device).double())[0]
            return data @ data.T

        return self.workspace.cached(("cell gram", self.key), compute, lasting=True)

    @property
    def float32_gram(self) -> tuple[float, Tensor]:
        return self.workspace.cached(("float32 cell gram", self.key), lambda: in_float32(self.gram))

    def inner_rows(self, fold: Fold) -> list[InnerRows]:
        """For each of a pair's inner folds. None at all if one differs much from the cell's."""
        rows, parts = self.positions[fold.train.cpu().numpy()], []
        for (outer, inner), positions in zip(fold.inner_labels, fold.inner, strict=True):
            is_own = (self._labels[0] != outer) & (self._labels[1] != inner)
            train, held_out = (rows[at.cpu().numpy()] for at in positions)
            common = int(is_own[train].sum())
            differing = is_own.sum() + len(train) - 2 * common
            if differing > WIDEST_BORDER[self.workspace.device.type] * len(train):
                return []
            parts.append(InnerRows(np.flatnonzero(is_own), train, held_out, common < len(train)))
        return parts

    @lazy
    def _labels(self) -> tuple[np.ndarray, np.ndarray]:
        return fold_labels(self.groups, self.settings, self.workspace)


def in_float32(gram: Tensor) -> tuple[float, Tensor]:
    """Its trace, and the matrix over that, which float32 can hold."""
    # Equal rows leave only rounding, whose trace bounds nothing.
    size = max(
        float(gram.trace()), *(abs(float(end)) for end in gram.aminmax()), torch.finfo(gram.dtype).tiny
    )
    return size, (gram / size).float()
