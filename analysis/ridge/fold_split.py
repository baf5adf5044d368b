"""One array's training and test rows in one fold."""

from collections.abc import Hashable
from dataclasses import dataclass

from ..data.folds import Fold
from ..lazy import lazy
from ..workspace import Workspace
from .dual_form import Rows
from .gram import GramArray, GramSlice
from .whole_cell import WholeCell


@dataclass(frozen=True, eq=False)
class FoldSplit:
    """Training and test rows, both centred on the training rows' `mean`. `key` names their content.

    `energy` is the whole centred array's sum of squares: the scale of the data, the same in every fold.
    `whole_cell` is there in the dual form, if the cell has few further rows.
    """

    key: Hashable
    train: Rows
    test: Rows
    fold: Fold
    workspace: Workspace
    energy: float
    whole_cell: WholeCell | None
    _slice: GramSlice

    @staticmethod
    def of(array: GramArray, fold: Fold) -> "FoldSplit":
        key = (array.key, fold.key)
        averaging = array.data.new_zeros(len(array.data)).index_fill_(0, fold.train, 1 / len(fold.train))
        slices = (
            GramSlice((key, "train"), array, fold.train, averaging),
            GramSlice((key, "test"), array, fold.test, averaging),
        )
        # Past d training rows, vectors are shorter than their weights, and no n x n matrix is ever formed.
        is_dual = len(fold.train) <= array.width
        train, test = (Rows.of(each if is_dual else each.values()) for each in slices)
        cell = array.whole_cell if is_dual else None
        return FoldSplit(key, train, test, fold, array.workspace, array.energy, cell, slices[0])

    @lazy
    def mean(self) -> Rows:
        array, averaging = self._slice.array, self._slice.averaging
        return Rows.of(self.workspace.cached(("mean", self.key), lambda: array.mean + averaging @ array.data))

    @property
    def truth(self) -> Rows:
        """The test rows, uncentred."""
        return self.test + self.mean
