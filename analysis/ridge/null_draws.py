"""The predictions of all of a permutation null's draws at once.

Ridge predicts M Z: weights M (m, n) on the training targets Z. A draw only reorders Z, and a null needs
only summed errors. So a draw costs one pass over an n x n matrix, and no matrix product.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..precision import product, working
from .dual_form import Rows
from .gram import columns


class Shuffled:
    """Training targets in each of `orders` (draws, n)."""

    def __init__(self, rows: Rows, orders: Tensor) -> None:
        self.rows, self.orders = rows, orders
        self.waiting: list[Tensor] = []  # the weights of every mix of them whose energy is not known yet
        self._energies: dict[Tensor, Tensor] = {}
        self._images: dict[Rows, Shuffled] = {}

    def through(self, linear: Callable[[Rows], Rows]) -> "Shuffled":
        return self._images.setdefault(image := linear(self.rows), Shuffled(image, self.orders))

    def energy(self, weights: Tensor) -> Tensor:
        """Reordering the Gram matrix is most of the work, so one pass serves all the mixes that wait."""
        if weights not in self._energies:
            mixes, self.waiting = [*dict.fromkeys(self.waiting)], []
            moments = torch.stack([product(each.T, each).flatten() for each in mixes])
            gram = working(self.rows.inner(self.rows))
            found = [moments @ columns(gram.index_select(-2, at), at).flatten() for at in self.orders]
            self._energies.update(zip(mixes, torch.stack(found, 1).double().clamp(min=0), strict=True))
        return self._energies[weights]


class Mixes:
    """`weights` (m, n) times the `targets` in each of their orders."""

    def __init__(self, weights: Tensor, targets: Shuffled) -> None:
        self.weights, self.targets = weights, targets
        targets.waiting.append(weights)

    @property
    def energy(self) -> Tensor:
        return self.targets.energy(self.weights)

    def dot(self, rows: Rows) -> Tensor:
        products = product(self.weights.T, rows.inner(self.targets.rows).reshape(self.weights.shape))
        return products.gather(1, self.targets.orders.T).sum(0, dtype=torch.float64)


@dataclass(frozen=True, eq=False)
class Draws:
    """scale * mixes + offset. It follows `Rows`, but each sum has one value per draw."""

    mixes: Mixes
    scale: Tensor | float = 1.0
    offset: Rows | None = None

    def __add__(self, rows: Rows) -> "Draws":
        return replace(self, offset=rows if self.offset is None else self.offset + rows)

    def __sub__(self, rows: Rows) -> "Draws":
        return self + -1.0 * rows

    def __rmul__(self, factor: Tensor | float) -> "Draws":
        assert self.offset is None
        return replace(self, scale=factor * self.scale)

    def through(self, linear: Callable[[Rows], Rows]) -> "Draws":
        """A linear map of the predictions is the same mix of the mapped targets."""
        assert self.offset is None
        return replace(self, mixes=Mixes(self.mixes.weights, self.mixes.targets.through(linear)))

    def dot(self, rows: Rows) -> Tensor:
        return self.scale * self.mixes.dot(rows) + (0.0 if self.offset is None else self.offset.dot(rows))

    def energy(self) -> Tensor:
        own = self.scale**2 * self.mixes.energy
        if self.offset is None:
            return own
        return (own + 2 * self.scale * self.mixes.dot(self.offset) + self.offset.energy()).clamp(min=0)

    def squares(self) -> Tensor:
        """(draws, 1): the rows' squared norms, already summed."""
        return self.energy()[:, None]


def quotient(part: Tensor | float, whole: Tensor | float) -> Tensor | float:
    """For one fit or for each draw. Zero where the whole is."""
    if isinstance(whole, Tensor):
        return torch.where(whole > 0, part / whole, 0.0)
    return part / whole if whole > 0 else 0.0
