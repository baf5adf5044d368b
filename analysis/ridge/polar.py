"""The orthogonal polar factor R = UVᵀ of a matrix M (r_out, r_in), by an SVD or by a device's quicker way.

A quick way falls short in M's weakest directions. A caller sees a loss of length, and then decomposes.
"""

from typing import Protocol

from torch import Tensor

from .. import lapack
from .dual_form import Rows
from .inverse_root import inverse_root
from .polar_iteration import iterated_polar
from .spectra import left_singular

# From this size on, a GPU iterates sooner than it decomposes. A CPU never does.
SMALLEST_ITERATED = {"cuda": 384}


class Polar(Protocol):
    rank: float
    tolerance: float  # the share by which `turn` may change the rows' summed squares, and still stand

    def turn(self, rows: Tensor) -> Tensor:
        """Rows (..., r_in) times Rᵀ."""
        ...

    def backwards(self, rows: Tensor) -> Tensor:
        """Rows (..., r_out) times R."""
        ...


def quick_polar(matrix: Tensor) -> Polar | None:
    if min(matrix.shape) >= SMALLEST_ITERATED.get(matrix.device.type, float("inf")):
        return None if (factor := iterated_polar(matrix)) is None else _Iterated(factor)
    # With more rows than columns MMᵀ is singular, which costs its root digits; with fewer, R loses length.
    if lapack.serves(matrix) and len(matrix) == matrix.shape[1]:
        form = lapack.Tridiagonal.of_gram(matrix)
        if found := inverse_root(form.diagonal, form.beside):
            return _Tridiagonalised(matrix, form, *found)
    return None


class _ThroughRoot:
    """R = (MMᵀ)^(-1/2) M."""

    _matrix: Tensor

    def turn(self, rows: Tensor) -> Tensor:
        return self._times_root(rows @ self._matrix.T)

    def backwards(self, rows: Tensor) -> Tensor:
        return self._times_root(rows) @ self._matrix

    def _times_root(self, rows: Tensor) -> Tensor:
        raise NotImplementedError


class Decomposed(_ThroughRoot):
    def __init__(self, matrix: Tensor) -> None:
        self._matrix, (self._values, self._left) = matrix, left_singular(Rows.of(matrix))
        self.rank, self.tolerance = float(len(self._values)), float("inf")

    def _times_root(self, rows: Tensor) -> Tensor:
        return (rows @ self._left / self._values) @ self._left.T


class _Tridiagonalised(_ThroughRoot):
    def __init__(self, matrix: Tensor, form: lapack.Tridiagonal, root: Tensor, rank: float) -> None:
        self._matrix, self._form, self._root, self.rank, self.tolerance = matrix, form, root, rank, 2e-6

    def _times_root(self, rows: Tensor) -> Tensor:
        return self._form.reflect(self._form.reflect(rows) @ self._root, back=True)


class _Iterated:
    def __init__(self, factor: Tensor) -> None:
        self._factor, self.rank, self.tolerance = factor, float(factor.square().sum()), 2e-5

    def turn(self, rows: Tensor) -> Tensor:
        return rows @ self._factor.T

    def backwards(self, rows: Tensor) -> Tensor:
        return rows @ self._factor
