"""A pair's rows as the agreement's model reads them: centred, stacked, scaled and levelled."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .lazy import lazy
from .linalg import centre, eigh

LARGEST_SHARE = 0.15  # of the variance, for any one direction
MOST_LEVELLED = 8
RANK_TOLERANCE = 1e-10  # of the largest eigenvalue


def without_mean(rows: Tensor) -> Tensor:
    """Qᵀ rows (n - 1, d), for the Q of the Householder reflection that takes the ones vector to an axis."""
    centred = centre(rows)[0]
    return centred[1:] - centred[:1] / (len(rows) ** 0.5 + 1)


def with_zero_mean(contrasts: Tensor) -> Tensor:
    """Q contrasts (n, d): the inverse of `without_mean` on centred rows."""
    root, total = (len(contrasts) + 1) ** 0.5, contrasts.sum(0, keepdim=True)
    return torch.cat([-total / root, contrasts - total / (root * (root + 1))])


@dataclass(frozen=True, eq=False)
class Stack:
    """Each block's source rows over its target rows, block after block, under one scaling."""

    rows: Tensor
    sizes: list[int]

    @staticmethod
    def of(source: Tensor, target: Tensor, blocks: Sequence[Tensor]) -> "Stack":
        rows = torch.cat([without_mean(values[block]) for block in blocks for values in (source, target)])
        spread = rows.square().mean(0).sqrt()
        return Stack(rows[:, spread > 0] / spread[spread > 0], [2 * (len(block) - 1) for block in blocks])

    def factor(self, tilt: float = 0.0) -> Tensor:
        """F with FFᵀ = (ZZᵀ)^(1 + tilt) for the levelled stack Z, scaled to a mean squared row norm of 1."""
        values, vectors = self._levelled
        powers = values ** (1 + tilt)
        return vectors * (powers * len(vectors) / powers.sum()).sqrt()

    def kernels(self, tilt: float) -> list[Tensor]:
        """The diagonal blocks of FFᵀ."""
        return [part @ part.T for part in self.factor(tilt).split(self.sizes)]

    def moments(self) -> list[Tensor]:
        """`kernels(0)`, with no eigendecomposition where no direction can be too strong."""
        gram = self._gram
        # The largest eigenvalue's fourth power is at most the sum of them all.
        if (gram @ gram).norm().sqrt() > LARGEST_SHARE * gram.trace():
            return self.kernels(0.0)
        if len(self.sizes) == 1 and len(gram) == len(self.rows):
            return [gram / self.rows.shape[1]]
        return [part @ part.T / self.rows.shape[1] for part in self.rows.split(self.sizes)]

    @lazy
    def _gram(self) -> Tensor:
        return self.rows @ self.rows.T if len(self.rows) <= self.rows.shape[1] else self.rows.T @ self.rows

    @lazy
    def _levelled(self) -> tuple[Tensor, Tensor]:
        """Squared singular values (r), descending, and left singular vectors (rows, r)."""
        values, vectors = (part.flip(-1) for part in eigh(self._gram))
        rank = int((values > RANK_TOLERANCE * values[0]).sum())
        values, vectors = values[:rank], vectors[:, :rank]
        if len(self.rows) > self.rows.shape[1]:
            vectors = self.rows @ (vectors / values.sqrt())
        levelled = values
        for k in range(min(MOST_LEVELLED, rank - 1) + 1):
            levelled = values.clamp(max=values[k])
            if levelled[0] <= LARGEST_SHARE * levelled.sum():
                break
        return levelled, vectors
