"""ridge(a -> b) = (ãᵀã + λI)⁻¹ ãᵀb̃, through the smaller of the Gram matrix and the covariance."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ..lazy import lazy
from ..linalg import cholesky, eigh, eye, positive_inverse, regularised, without_centring_gap
from ..precision import product, working
from .dual_form import Rows
from .fold_split import FoldSplit
from .frames import frame_of
from .maps import Map, Svd
from .neighbours import WIDEST_STEP, step_coefficients
from .null_draws import Draws, Mixes, Shuffled
from .selection import Choice

# Up to this many training rows per dimension, a null's n x n matrices cost less than a refit per draw.
NULL_ROWS_PER_DIMENSION = 3
# Past this, a product with the inverse loses digits that solving keeps.
MOST_INVERTED_INFLATION = 1e6
# A smaller matrix is factorised again as quickly as a polynomial in its inverse is taken.
SMALLEST_EXPANDED = 200
# Of λ over the rows' mean square. Past it, a prediction is too small to find as a difference.
_MOST_SHRINKAGE = 10


class _Factor(NamedTuple):
    """Of the regularised moments: their inverse, a root of that, or their lower Cholesky factor."""

    kind: Literal["inverse", "root", "cholesky"]
    matrix: Tensor
    inflation: float = math.inf  # the largest variance inflation factor, by which rounding errors grow


class Regressor:
    """The factorised Gram matrix or covariance of a ridge fit, which all of its targets share."""

    def __init__(self, split: FoldSplit, strength: float) -> None:
        self.split, self.strength = split, strength
        self.is_dual = split.train.is_wide
        key = ("solve", split.key, strength)
        self._kind, self._factor, self.inflation = split.workspace.cached(key, self._factorise)
        self._weights: WeakKeyDictionary[Rows, Tensor] = WeakKeyDictionary()

    def weights(self, rows: Rows) -> Tensor:
        """What the rows' predictions take from each training target (dual) or each row of ãᵀb̃."""
        if (found := self._weights.get(rows)) is None:
            found = self._weights[rows] = self._find_weights(rows)
        return working(found)

    def _find_weights(self, rows: Rows) -> Tensor:
        if not self.is_dual:
            return self.solve(rows.dense())
        if parts := rows.shift_parts:
            return self.weights(parts[0]) + self.weights(parts[1])
        is_mild = self.strength * self.split.train.count <= _MOST_SHRINKAGE * self.split.energy
        if not (is_mild and self._kind == "inverse") or (own := rows.weights_on(self.split.train)) is None:
            return self.solve(rows.inner(self.split.train))
        # K(K + λI)⁻¹ = I - λ(K + λI)⁻¹, which saves the product with K.
        found = torch.add(own, self.solve(own), alpha=-self.strength)
        return found.sub_(found.mean(-1, keepdim=True))

    def solve(self, matrix: Tensor) -> Tensor:
        """`matrix` (..., m, r) times the inverse of the regularised Gram matrix or covariance (r, r)."""
        if self._kind == "inverse":
            return product(matrix, self._factor)
        if self._kind == "root":
            return matrix @ self._factor @ self._factor.T
        flat = matrix.flatten(end_dim=-2)
        half = torch.linalg.solve_triangular(self._factor, flat.T, upper=False)
        return torch.linalg.solve_triangular(self._factor.T, half, upper=True).T.reshape(matrix.shape)

    def weight_changes(self, rows: Rows, steps: tuple[float, ...]) -> Tensor:
        """How `weights` change (steps, m, r) with each of these equally long steps of log λ."""
        weights = self.weights(rows)
        if self._kind != "inverse" or abs(steps[0]) > WIDEST_STEP or len(self._factor) < SMALLEST_EXPANDED:
            others = (Regressor(self.split, self.strength * math.exp(step)) for step in steps)
            return torch.stack([other.weights(rows) for other in others]).sub_(weights)
        changes = weights.new_zeros(len(steps), *weights.shape)
        for coefficients in zip(*map(step_coefficients, steps), strict=True):
            weights = self.solve(weights).mul_(self.strength)
            for change, coefficient in zip(changes, coefficients, strict=True):
                change.add_(weights, alpha=coefficient)
        return changes

    def own_weights(self, rows: Rows) -> Tensor:
        """For as many rows as there are training rows: what the j-th takes from the j-th training target."""
        weights = self.weights(rows)
        return weights.diagonal() if self.is_dual else (weights * self.split.train.dense()).sum(1)

    def left_out_residuals(self, fitted: "Ridge") -> Rows:
        """Each training row's residual under a fit, with its means, that lacks the row's group."""
        train, related, targets = self.split.train, self.split.fold.related, fitted.targets
        if self.is_dual:
            return targets.mix(self._left_out_weights())
        weights, inputs = self.weights(train), train.dense()

        def unexplained(at: Tensor) -> Tensor:
            return eye(at.shape[1], inputs) - 1 / train.count - weights[at] @ inputs[at].mT

        return Rows.of(_left_out((targets - train @ fitted).dense(), unexplained, related))

    def _left_out_weights(self) -> Tensor:
        # I - H is λ times this, which stays exact however closely the map fits its training rows.
        if self._kind == "inverse":
            inverse = working(self._factor) - working(self._factor.mean(0))
        else:
            inverse = self.solve(eye(len(self._factor), self._factor) - 1 / len(self._factor))
        return _left_out(inverse, lambda at: inverse[at[:, :, None], at[:, None, :]], self.split.fold.related)

    def _factorise(self) -> _Factor:
        rows = self.split.train
        moments = without_centring_gap(rows.inner(rows)) if self.is_dual else rows.dense().T @ rows.dense()
        matrix = regularised(moments, self.strength)
        if (inverse := positive_inverse(matrix)) is not None:
            inflation = float((inverse.diagonal() * matrix.diagonal()).max())
            if inflation <= MOST_INVERTED_INFLATION:
                return _Factor("inverse", inverse, inflation)
            if (lower := cholesky(matrix)) is not None:
                return _Factor("cholesky", lower)
        # λ is lost in the rounding of a singular matrix, or the solver failed. Keep the resolved directions.
        values, vectors = eigh(moments)
        resolved = values > len(values) * torch.finfo(values.dtype).eps * values[-1]
        return _Factor("root", vectors * (resolved / (values + self.strength).sqrt()))


class Ridge(Map):
    def __init__(self, regressor: Regressor, targets: Rows, choice: Choice | None = None) -> None:
        super().__init__()
        self.regressor, self.targets, self.choice = regressor, targets, choice
        self._outputs = targets if regressor.is_dual else targets.mix(regressor.split.train.dense().T)
        self._changes: dict[tuple[Rows, tuple[float, ...]], Rows] = {}

    @staticmethod
    def fit(a: FoldSplit, b: FoldSplit, choice: Choice) -> "Ridge":
        return Ridge(Regressor(a, choice.strength), b.train, choice)

    @property
    def strength(self) -> float:
        return self.regressor.strength

    @lazy
    def left_out_residuals(self) -> Rows:
        return self.regressor.left_out_residuals(self)

    def changes(self, rows: Rows, steps: tuple[float, ...]) -> Rows:
        """How the rows' predictions change with each of these steps of log λ, along a leading dimension."""
        if parts := rows.shift_parts:
            return self.changes(parts[0], steps) + self.changes(parts[1], steps)
        if (rows, steps) not in self._changes:
            self._changes[rows, steps] = self._outputs.mix(self.regressor.weight_changes(rows, steps))
        return self._changes[rows, steps]

    def shuffled(self, order: Tensor) -> Map:
        """Refitted at the same λ, with the training targets in another order (n), or in many (draws, n)."""
        if order.ndim == 2:
            return _Shuffles(self, order)
        return Ridge(self.regressor, self.targets.shuffle(order))

    def svd(self) -> Svd:
        frame = frame_of(self.regressor.split)
        weights = self.regressor.solve(frame.coordinates.T if self.regressor.is_dual else frame.axes.dense())
        return Svd.of(frame.axes, self._outputs.mix(weights))

    def _apply(self, rows: Rows) -> Rows:
        if parts := rows.shift_parts:  # so that rows which differ by a mean share their products
            return parts[0] @ self + parts[1] @ self
        return self._outputs.mix(self.regressor.weights(rows))


class _Shuffles(Map):
    def __init__(self, ridge: Ridge, orders: Tensor) -> None:
        super().__init__()
        self._regressor, self._targets = ridge.regressor, Shuffled(ridge.targets, orders)

    def _apply(self, rows: Rows) -> Draws:
        weights = self._regressor.weights(rows).flatten(end_dim=-2)
        if not self._regressor.is_dual:
            weights = weights @ self._regressor.split.train.dense().T
        return Draws(Mixes(weights, self._targets))


def null_groups(inputs: FoldSplit, orders: Tensor) -> list[Tensor]:
    """What to give `Ridge.shuffled`: all the orders at once, or with very many rows, one at a time."""
    rows = inputs.train
    return [orders] if len(orders) and rows.count <= NULL_ROWS_PER_DIMENSION * rows.width else [*orders]


def _left_out(
    residuals: Tensor, unexplained: Callable[[Tensor], Tensor], related: tuple[Tensor, ...]
) -> Tensor:
    """Each group's residuals over its block of I - H, which `unexplained` gives by their positions."""
    alone = unexplained(torch.arange(len(residuals), device=residuals.device)[:, None])[:, 0]
    result = residuals / alone.where(alone > 0, torch.inf)
    for at in related:
        result[at] = torch.linalg.pinv(unexplained(at), hermitian=True) @ residuals[at]
    return result
