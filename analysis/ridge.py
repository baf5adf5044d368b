"""ridge(a -> b) = (ãᵀã + λI)⁻¹ ãᵀb̃, through the smaller of the Gram matrix and the covariance."""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .linalg import cholesky, eigh, eye, without_centring_gap
from .maps import Map, Svd
from .rows import Rows
from .selection import choose_lambda
from .spectra import orthonormalise
from .split import Split


class Regressor:
    """The half of a ridge fit that does not depend on its targets."""

    def __init__(self, split: Split, strength: float) -> None:
        self.split, self.strength = split, strength
        self.is_dual = split.train.is_wide
        self._factor, self._is_cholesky = split.workspace.cached(
            ("solve", split.key, strength), self._factorise
        )
        self._weights: WeakKeyDictionary[Rows, Tensor] = WeakKeyDictionary()

    def weights(self, rows: Rows) -> Tensor:
        """What the rows' predictions take from each training target (dual) or each row of ãᵀb̃."""
        if rows not in self._weights:
            self._weights[rows] = self.solve(rows.inner(self.split.train) if self.is_dual else rows.dense())
        return self._weights[rows]

    def solve(self, matrix: Tensor) -> Tensor:
        """`matrix` (..., m, r) times the inverse of the regularised Gram matrix or covariance (r, r)."""
        if not self._is_cholesky:
            return matrix @ self._factor @ self._factor.T
        flat = matrix.flatten(end_dim=-2)
        half = torch.linalg.solve_triangular(self._factor, flat.T, upper=False)
        return torch.linalg.solve_triangular(self._factor.T, half, upper=True).T.reshape(matrix.shape)

    def _factorise(self) -> tuple[Tensor, bool]:
        rows = self.split.train
        moments = without_centring_gap(rows.inner(rows)) if self.is_dual else rows.dense().T @ rows.dense()
        lower = cholesky(moments + self.strength * eye(len(moments), moments))
        if lower is not None:
            return lower, True
        # λ is lost in the rounding of a singular matrix, or the solver failed. Keep the resolved directions.
        values, vectors = eigh(moments)
        resolved = values > len(values) * torch.finfo(values.dtype).eps * values[-1]
        return vectors * (resolved / (values + self.strength).sqrt()), False


class Ridge(Map):
    def __init__(self, regressor: Regressor, targets: Rows) -> None:
        super().__init__()
        self.regressor, self.targets = regressor, targets
        self._outputs = targets if regressor.is_dual else targets.mix(regressor.split.train.dense().T)

    @staticmethod
    def fit(a: Split, b: Split, lambdas: tuple[float, ...]) -> "Ridge":
        return Ridge(Regressor(a, choose_lambda(a, b, lambdas)), b.train)

    @property
    def strength(self) -> float:
        return self.regressor.strength

    def shuffled(self, order: Tensor) -> "Ridge":
        """Refitted at the same λ, with the training targets in another order."""
        return Ridge(self.regressor, self.targets.shuffle(order))

    def svd(self) -> Svd:
        coordinates, axes = orthonormalise(self.regressor.split)
        weights = self.regressor.solve(coordinates.T if self.regressor.is_dual else axes.dense())
        return Svd.of(axes, self._outputs.mix(weights))

    def _apply(self, rows: Rows) -> Rows:
        return self._outputs.mix(self.regressor.weights(rows))
