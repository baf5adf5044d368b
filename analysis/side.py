"""The x or the y of a unit's two cells, in the full space or in each fold's reduced basis."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import torch
from torch import Tensor

from .folds import Fold
from .linalg import centre
from .rows import Rows
from .spans import Block
from .spectra import top_directions
from .split import Split


@dataclass(frozen=True)
class Side:
    """`k` is the reduced basis's size, or None for the full space."""

    source: Block
    target: Block
    k: int | None

    @property
    def is_shared(self) -> bool:
        """Whether a vector of one cell can be read as a vector of the other."""
        return self.source.width == self.target.width

    def splits(self, fold: Fold) -> tuple[Split, Split]:
        source = Split.of(self.in_basis(self.source, fold), fold)
        if self.target.key == self.source.key:
            return source, source
        return source, Split.of(self.in_basis(self.target, fold), fold)

    def make_grams(self, fold: Fold) -> None:
        if self.k is None and len(fold.train) <= min(self.source.width, self.target.width):
            for one, other in combinations_with_replacement((self.source, self.target), 2):
                if one.width == other.width:
                    one.gram(other)

    def in_basis(self, block: Block, fold: Fold) -> Block:
        if self.k is None:
            return block
        key = f"{block.key} in {self._basis_key(block, fold)}"

        def project() -> tuple[Tensor, Tensor]:
            axes, origin = self.basis(block, fold)
            return block.data @ axes.T, (block.mean - origin) @ axes.T

        return Block(key, *block.workspace.cached(("projection", key), project), block.workspace)

    def basis(self, block: Block, fold: Fold) -> tuple[Tensor, Tensor]:
        """Axes (k, d) and origin (1, d) of the stacked training rows. Axes past their rank are zero."""

        def compute() -> tuple[Tensor, Tensor]:
            stack, origin = centre(torch.cat([b.data[fold.train] + b.mean for b in self._stacked(block)]))
            axes = top_directions(Rows.of(stack), self.k).dense()
            return torch.cat([axes, axes.new_zeros((self.k or 0) - len(axes), block.width)]), origin

        return block.workspace.cached(("basis", self._basis_key(block, fold)), compute)

    def _stacked(self, block: Block) -> list[Block]:
        # In key order, so that both directions of a pair get the very same basis.
        blocks = {b.key: b for b in (self.source, self.target) if b.width == block.width}
        return [blocks[key] for key in sorted(blocks)]

    def _basis_key(self, block: Block, fold: Fold) -> str:
        return f"{[b.key for b in self._stacked(block)]}:{fold.key}:{self.k}"
