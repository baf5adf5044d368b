"""A source and a target cell on the conversations that they share, with their folds."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from .data.cell import Cell, ids_digest
from .data.folds import Fold, make_folds
from .data.groups import related_groups
from .lazy import lazy
from .linalg import centre
from .resampling import shuffles
from .ridge.fit import Ridge
from .ridge.fold_split import FoldSplit
from .ridge.gram import GramArray
from .ridge.paired_arrays import PairedArrays
from .ridge.selection import Choice, choose_lambda, lambda_grid
from .ridge.whole_cell import WholeCell
from .settings import FitSettings
from .threads import one_thread, sharing_a_cache
from .workspace import Workspace

T = TypeVar("T")
R = TypeVar("R")

LARGEST_BASIS = 1024
# Values in an array. With fewer, most of the time is the interpreter's, which threads cannot share.
SMALLEST_THREADED = 2**16
# Rows of a pair. With fewer, its own Gram matrices and decompositions cost less than sharing the cells' does.
SMALLEST_SHARED = 250


class PairedCells:
    """What every battery starts from. To fit one cell alone, pass it as both source and target."""

    def __init__(
        self,
        source: Cell,
        target: Cell,
        settings: FitSettings,
        rows: Collection[str] | None,
        workspace: Workspace | None,
        groups: Sequence[str] | None = None,
    ) -> None:
        """Pass `groups` to reuse those of another pair on the same rows, and so its folds."""
        if isinstance(rows, str):
            raise ValueError(f"rows must be a collection of conversation ids, not the string {rows!r}")
        shared = set(source.ids).intersection(target.ids)
        self.ids = sorted(shared if rows is None else shared.intersection(map(str, rows)))
        self.n = len(self.ids)
        self.source, self.target, self.settings = source, target, settings
        self.workspace = workspace or Workspace()
        self.groups = groups or related_groups((source, target), self.ids, self.workspace)
        self._all_folds, self.whole = make_folds(self.groups, settings, self.workspace)
        self.folds = self._all_folds[: settings.test_folds]
        # Related rows count once: a few large groups leave nothing to choose λ on, or to resample.
        self.fitted = len(set(self.groups)) >= settings.min_rows and bool(self.folds)
        self.lambda_edges: list[tuple[bool, bool]] = []  # for each chosen λ: its grid's smallest, largest?

    @lazy
    def x(self) -> PairedArrays:
        source, target = (self._array(cell, cell.x, cell.x_digest) for cell in (self.source, self.target))
        return PairedArrays(source, target, self.k)

    @lazy
    def y(self) -> PairedArrays:
        source, target = (self._array(cell, cell.y, cell.y_digest) for cell in (self.source, self.target))
        return PairedArrays(source, target, self.k)

    @lazy
    def k(self) -> int | None:
        """The size of the reduced basis, if there is one."""
        if self.settings.basis == "ambient":
            return None
        widths = [values.shape[1] for cell in (self.source, self.target) for values in (cell.x, cell.y)]
        smallest = min(LARGEST_BASIS, *widths, self.smallest_training_fold // 2)
        return max(smallest, 1)

    @property
    def smallest_training_fold(self) -> int:
        return min(len(fold.train) for fold in self._all_folds)

    @lazy
    def scored(self) -> Tensor:
        """Positions of the rows that get a prediction, fold after fold."""
        return torch.cat([fold.test for fold in self.folds])

    def each(self, work: Callable[[T], R], pieces: Sequence[T]) -> list[R]:
        """`work` for each fold or draw, in order. Large arrays use parallel threads."""
        if not len(pieces) or self.n * self.source.x.shape[1] < SMALLEST_THREADED:
            with one_thread():
                return [work(piece) for piece in pieces]
        return sharing_a_cache(work, pieces, self.workspace.device)

    def make_grams(self) -> None:
        """Ahead of the folds, which would all wait while one of them made each."""
        for side in (self.x, self.y):
            side.make_grams(self.folds[0])

    def choose(self, a: FoldSplit, b: FoldSplit) -> Choice:
        return choose_lambda(a, b, lambda_grid(a, self.settings.lambdas))

    def ridge(self, a: FoldSplit, b: FoldSplit, choice: Choice | None = None) -> Ridge:
        grid = lambda_grid(a, self.settings.lambdas)
        fitted = Ridge.fit(a, b, choice or self.choose(a, b))
        self.lambda_edges.append((fitted.strength == grid[0], fitted.strength == grid[-1]))
        return fitted

    def source_splits(self, fold: Fold) -> tuple[FoldSplit, FoldSplit]:
        """The source's x and y with every row as training data, in the basis of `fold`."""
        x, y = (FoldSplit.of(side.in_basis(side.source, fold), self.whole) for side in (self.x, self.y))
        return x, y

    def shuffles(self, size: int) -> Tensor:
        return shuffles(size, self.settings.null_draws, self.settings.seed, self.workspace)

    def _array(self, cell: Cell, values: Tensor, digest: str) -> GramArray:
        kept, workspace = set(self.ids), self.workspace
        positions = np.array([row for row, name in enumerate(cell.ids) if name in kept], np.int64)

        def load() -> tuple[Tensor, Tensor]:
            return centre(values.to(workspace.device)[workspace.index(positions)].double())

        key, whole = f"{digest}:{ids_digest(self.ids)}", None
        if self.n >= SMALLEST_SHARED:
            whole = WholeCell(digest, values, cell.group or cell.ids, positions, self.settings, workspace)
        return GramArray(key, *workspace.cached(("array", key), load), workspace, whole)
