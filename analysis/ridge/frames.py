"""Orthonormal axes on the span of an array's training rows, and coordinates on them. All are float64."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import lapack
from ..lazy import lazy
from ..linalg import cholesky, eye
from .dual_form import Rows
from .fold_split import FoldSplit
from .spectra import BLURRED, left_singular


class Frame:
    """Training `rows` as FQ: `coordinates` F (n, r), and `axes` Q (r, d). Here Q is the identity."""

    def __init__(self, rows: Rows, coordinates: Tensor) -> None:
        self.rows, self.coordinates = rows, coordinates

    @lazy
    def axes(self) -> Rows:
        return self.lift(eye(self.coordinates.shape[1], self.coordinates))

    def locate(self, rows: Rows) -> Tensor:
        """The coordinates (m, r) of what lies in the frame."""
        return rows.dense()

    def lift(self, coordinates: Tensor) -> Rows:
        return Rows.of(coordinates)

    def combine(self, weights: Tensor) -> Tensor:
        """`weights` (..., m, n) times F."""
        return weights @ self.coordinates


class _SingularFrame(Frame):
    """For fewer rows than dimensions. Q is `inverse` (r, n) times the rows."""

    def __init__(self, rows: Rows, coordinates: Tensor, inverse: Tensor) -> None:
        super().__init__(rows, coordinates)
        self.axes = rows.mix(inverse)

    def locate(self, rows: Rows) -> Tensor:
        weights = rows.weights_on(self.rows)
        return rows.inner(self.axes) if weights is None else self.combine(weights)

    def lift(self, coordinates: Tensor) -> Rows:
        return self.axes.mix(coordinates)


class _TriangularFrame(Frame):
    """For independent rows. F is the Cholesky factor of all but the last, which is minus their sum."""

    def locate(self, rows: Rows) -> Tensor:
        if (weights := rows.weights_on(self.rows)) is not None:
            return self.combine(weights)
        products = rows.inner(self.rows)[..., :-1]
        return torch.linalg.solve_triangular(self._lower.T, products, upper=True, left=False)

    def lift(self, coordinates: Tensor) -> Rows:
        weights = torch.linalg.solve_triangular(self._lower, coordinates, upper=False, left=False)
        return self.rows.mix(pad(weights, (0, 1))).with_squares(coordinates.square().sum(-1))

    def combine(self, weights: Tensor) -> Tensor:
        if weights.ndim != 2 or not lapack.serves(self._lower):
            return super().combine(weights)
        return lapack.times_lower((weights[:, :-1] - weights[:, -1:]).contiguous(), self._lower)

    @property
    def _lower(self) -> Tensor:
        return self.coordinates[:-1]


def frame_of(split: FoldSplit) -> Frame:
    rows = split.train
    if not rows.is_wide:
        return Frame(rows, rows.dense())

    def factors() -> tuple[Tensor, ...]:
        lower = cholesky(rows.inner(rows)[:-1, :-1]) if rows.count > 1 else None
        if lower is not None and lower.diagonal().min() ** 2 > BLURRED * lower.diagonal().max() ** 2:
            return (torch.cat([lower, -lower.sum(0, keepdim=True)]).contiguous(),)
        values, left = left_singular(rows)
        return left * values, (left / values).T

    found = split.workspace.cached(("axes", split.key), factors)
    return _TriangularFrame(rows, *found) if len(found) == 1 else _SingularFrame(rows, *found)
