"""A regressor on one inner fold: one eigendecomposition, from which every λ and target is scored.

After judging, no two pairs have the same rows. So the decomposition may be that of the cell's own rows, and
a border then makes the fit exactly that on the pair's rows. With G = (K + λI)⁻¹ on the cell's rows, the
pair's ridge solves [[K + λI, B], [Bᵀ, C]], where B has a column for each training row that only the pair has
(its products with the others), one for each row that the pair lacks (which holds that row's coefficient at
zero), and one for the intercept. The Schur complement C - BᵀGB is small, so nothing large is factorised.
"""

import hashlib
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..linalg import eigh, without_centring_gap
from .gram import columns
from .whole_cell import InnerRows, WholeCell


class Border(NamedTuple):
    B: Tensor  # (b, r), on the eigenvectors; the added rows come first
    C: Tensor | None  # (b, b), without λ. It is zero unless rows are added
    held_out: Tensor  # (b, validation rows)
    added: int


class InnerFit(NamedTuple):
    """Ridge predicts E diag(f) Z for the validation rows, with f = 1 / (s + λ) and Z = UᵀỸ, and any border.

    An added row has a column of its own at the end, with an infinite s.
    """

    s: Tensor  # (r)
    U: Tensor  # (training rows, r)
    E: Tensor  # (validation rows, r)
    terms: Tensor  # EᵀE above -2E
    border: Border | None = None

    @staticmethod
    def of(s: Tensor, U: Tensor, E: Tensor, border: Border | None = None) -> "InnerFit":
        return InnerFit(s, U, E, torch.cat([E.T @ E, E * -2]), border)

    def on(self, grid: Tensor) -> "RidgePath":
        f = (self.s + grid[:, None]).reciprocal_().to(self.E.dtype)
        if not (border := self.border):
            return RidgePath(self.U, self.terms, f, None)
        # The border adds leftᵀ right Z to the prediction.
        Bf, added = border.B * f[:, None], border.added
        schur, left = Bf @ border.B.T, (Bf @ self.E.T).neg_().add_(border.held_out)
        if border.C is not None:
            schur.sub_(border.C).diagonal(dim1=1, dim2=2)[:, :added].sub_(grid[:, None])
            Bf[:, :added, -added:].diagonal(dim1=1, dim2=2).sub_(1)
        right = torch.linalg.inv_ex(schur)[0] @ Bf
        squares = (left @ self.E).mul_(f[:, None]).baddbmm_(left @ left.mT, right, beta=2)
        return RidgePath(self.U, self.terms, f, (torch.cat([squares, left.mul_(-2)], 2), right))


class RidgePath(NamedTuple):
    """An inner fit at every λ of a grid. A target enters as its `moments`: ZZᵀ above Ỹ_val Zᵀ."""

    U: Tensor
    terms: Tensor
    f: Tensor  # (λ, r)
    border: tuple[Tensor, Tensor] | None  # what multiplies the moments on each side, (λ, b, ...)

    def errors(self, moments: Tensor) -> Tensor:
        """Each λ's squared validation error less ‖Ỹ_val‖²."""
        products, f = self.terms * moments, self.f
        r = f.shape[1]
        parts = torch.addmm(products[r:].sum(0), f, products[:r]).mul_(f)
        if self.border:
            parts += (self.border[0] @ moments).mul_(self.border[1]).sum(1)
        return parts.sum(1, dtype=torch.float64)

    def moments(self, grams: Tensor) -> Tensor:
        """From the target's `centred_grams`."""
        products, count = grams @ self.U, len(self.U)
        return torch.cat([self.U.T @ products[:count], products[count:]])


def fit_grams(grams: Tensor) -> InnerFit:
    """From `centred_grams`."""
    count = grams.shape[1]
    s, U = eigh(grams[:count] if grams.dtype == torch.float64 else without_centring_gap(grams[:count]))
    return InnerFit.of(s, U, grams[count:] @ U)


def fit_rows(rows: Tensor, count: int) -> InnerFit:
    """From `centred_rows`, of which the first `count` are trained on."""
    train = rows[:count]
    if count <= rows.shape[1]:
        return fit_grams(rows @ train.T)
    s, V = eigh(train.T @ train)
    return InnerFit.of(s, train @ V, rows[count:] @ V)


def fit_bordered(cell: WholeCell, gram: Tensor, rows: InnerRows) -> InnerFit:
    """For a pair's rows, from a decomposition on the cell's. `gram` is the cell's, in either precision."""
    index, (own, train, held_out, _) = cell.workspace.index, rows

    def against_own(rows: np.ndarray) -> Tensor:
        return columns(gram.index_select(0, index(rows)), index(own))

    def decompose() -> tuple[Tensor, Tensor, float]:
        s, U = eigh(against_own(own))
        return s, torch.cat([U, U.sum(0, keepdim=True)]), float(s.mean())

    key = ("cell spectrum", cell.key, gram.dtype, hashlib.sha256(own.tobytes()).digest())
    s, U, size = cell.workspace.cached(key, decompose, lasting=True)  # U's last row is the intercept's

    places = np.full(len(gram), -1)
    places[own] = np.arange(len(own))
    added = train[places[train] < 0]
    places[added] = len(own) + np.arange(count := len(added))
    is_bordering = np.ones(len(own) + count + 1, bool)
    is_bordering[places[train]] = False
    B = U.index_select(0, index(np.flatnonzero(is_bordering).clip(max=len(own)))).mul_(size)  # balanced
    U, E, C = U[:-1], against_own(held_out) @ U[:-1], None
    beside = B.new_zeros(count + len(B), len(held_out))
    beside[-1] = size
    if count:
        B, E = pad(torch.cat([against_own(added) @ U, B]), (0, count)), pad(E, (0, count))
        s, U = torch.cat([s, s.new_full((count,), torch.inf)]), torch.block_diag(U, s.new_ones(count).diag())
        C, of_added = B.new_zeros(len(B), len(B)), gram[index(added)]
        C[:count, :count], beside[:count] = of_added[:, index(added)], of_added[:, index(held_out)]
        C[:count, -1] = C[-1, :count] = size
    return InnerFit.of(s, U.index_select(0, index(places[train])), E, Border(B, C, beside, count))


def centred_grams(gram: Tensor, train: Tensor, held_out: Tensor) -> Tensor:
    """Products of the training and then the held-out rows with the training rows, centred on those."""
    against_train = columns(gram, train)
    return centred_rows(against_train.sub_(against_train.mean(1, keepdim=True)), train, held_out)


def centred_rows(values: Tensor, train: Tensor, held_out: Tensor) -> Tensor:
    rows = values.index_select(0, torch.cat([train, held_out]))
    return rows.sub_(rows[: len(train)].mean(0))
