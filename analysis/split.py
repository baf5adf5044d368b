"""One array as one fold sees it."""

from collections.abc import Hashable
from dataclasses import dataclass

from .folds import Fold
from .rows import Rows
from .spans import Block, Span
from .workspace import Workspace


@dataclass(frozen=True, eq=False)
class Split:
    """Training and test rows, both centred on the training rows' `mean`. `key` names their content.

    `energy` is the whole centred array's sum of squares: the scale of the data, the same in every fold.
    """

    key: Hashable
    train: Rows
    test: Rows
    mean: Rows
    fold: Fold
    workspace: Workspace
    energy: float

    @staticmethod
    def of(block: Block, fold: Fold) -> "Split":
        key = (block.key, fold.key)
        averaging = block.data.new_zeros(len(block.data)).index_fill_(0, fold.train, 1 / len(fold.train))
        spans = (
            Span((key, "train"), block, fold.train, averaging),
            Span((key, "test"), block, fold.test, averaging),
        )
        # Past d training rows, vectors are shorter than their weights, and no n x n matrix is ever formed.
        train, test = (Rows.of(span if len(fold.train) <= block.width else span.values()) for span in spans)
        mean = Rows.of(block.mean + averaging @ block.data)
        return Split(key, train, test, mean, fold, block.workspace, block.energy)

    @property
    def truth(self) -> Rows:
        """The test rows, uncentred."""
        return self.test + self.mean
