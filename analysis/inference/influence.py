"""Leave-one-out influence: a training row's effect on the test rows' errors.

Ridge without training row j predicts row i differently by H_ij times j's leave-one-out residual, where H
holds the weights that a prediction takes from the training targets. So no map is refitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import torch
from torch import Tensor

from ..ridge.dual_form import Rows
from ..ridge.fit import Ridge


@dataclass(frozen=True, eq=False)
class Change:
    """Without training row j, the prediction for test row i falls by H_ij `rows`_j.

    H is `left` (test rows, r) times the transpose of `right` (training rows, r), or else `left` itself.
    """

    left: Tensor
    right: Tensor | None
    rows: Rows

    @staticmethod
    def of_ridge(inputs: Rows, ridge: Ridge) -> "Change":
        regressor = ridge.regressor
        right = None if regressor.is_dual else regressor.split.train.dense()
        return Change(regressor.weights(inputs), right, ridge.left_out_residuals)

    def of_mean(self, rows: Rows) -> "Change":
        """What the training mean of `rows` adds, on the same test rows."""
        ones = self.left.new_ones(len(self.left), 1), self.left.new_ones(rows.count, 1)
        return Change(ones[0] / rows.count, ones[1], rows)

    def scaled(self, factor: float) -> "Change":
        return replace(self, left=factor * self.left)

    def through(self, ridge: Ridge) -> "Change":
        """After a further map, which has lost the same training row."""
        return replace(self, rows=left_out_images(self.rows, ridge))

    def against(self, residuals: Rows) -> Tensor:
        """Σ_i H_ij ⟨residual_i, row_j⟩ for each j. Past d training rows, H is never formed."""
        if self.right is not None and self.right.shape[1] == 1:
            return self.right[:, 0] * residuals.mix(self.left.T).inner(self.rows)[0]
        if self.rows.is_wide:
            weights = self.left if self.right is None else self.left @ self.right.T
            return (weights * residuals.inner(self.rows)).sum(0)
        return (self._spread(self.left.T @ residuals.dense()) * self.rows.dense()).sum(1)

    def overlap(self, other: "Change") -> Tensor:
        """Σ_i H_ij H'_ij ⟨row_j, row'_j⟩ for each j."""
        if self.right is None and other.right is None:
            weights = (self.left * other.left).sum(0)
        elif self.right is None or other.right is None:
            weights = (self._spread(self.left.T) * other._spread(other.left.T)).sum(1)
        else:
            weights = (self.right @ (self.left.T @ other.left) * other.right).sum(1)
        return weights * other.rows.row_dots(self.rows)

    def _spread(self, matrix: Tensor) -> Tensor:
        return matrix if self.right is None else self.right @ matrix


def left_out_images(rows: Rows, ridge: Ridge) -> Rows:
    """The j-th of `rows` through the map as fitted without training row j."""
    return (rows @ ridge - ridge.left_out_residuals.scale_each(ridge.regressor.own_weights(rows))).collapsed()


def ridge_changes(inputs: Rows, ridge: Ridge) -> list[Change]:
    """Of one ridge map together with its own two means."""
    change = Change.of_ridge(inputs, ridge)
    return [change, change.of_mean(change.rows)]


def training_effects(residuals: Rows, changes: Sequence[Change]) -> Tensor:
    """For each training row: the test rows' summed squared error, less what it would be without that row."""
    terms = [2 * change.against(residuals) for change in changes]
    terms += [(1 if a is b else 2) * a.overlap(b) for a, b in combinations_with_replacement(changes, 2)]
    return -torch.stack(terms).sum(0, dtype=torch.float64)
