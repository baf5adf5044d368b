"""Singular value decompositions, taken in the smaller of a matrix's two sizes."""

from torch import Tensor

from ..linalg import eigh
from ..precision import float32_products
from .dual_form import Rows

RANK_TOLERANCE = 1e-7
# Below this share of the largest eigenvalue, a Gram matrix has kept under half of its digits.
BLURRED = 1e-8


@float32_products(False)
def left_singular(rows: Rows) -> tuple[Tensor, Tensor]:
    """Singular values (r), descending and cut at the numerical rank, and left singular vectors (m, r)."""
    squares, vectors = eigh(rows.inner(rows))
    if not len(squares):
        return squares, vectors
    blurred = int((squares < BLURRED * squares[-1]).sum())
    if blurred:
        # The small ones' subspace is still sharp, so a second pass within it restores their digits.
        tail = rows.mix(vectors[:, :blurred].T)
        squares[:blurred], turn = eigh(tail.inner(tail))
        vectors[:, :blurred] = vectors[:, :blurred] @ turn
    values, order = squares.sqrt().sort(descending=True)
    rank = int((values > RANK_TOLERANCE * values[0]).sum())
    return values[:rank], vectors[:, order[:rank]]


def top_directions(rows: Rows, limit: int | None = None) -> Rows:
    """Right singular vectors as orthonormal rows, strongest first, up to the numerical rank or `limit`."""
    if rows.is_wide:
        values, left = left_singular(rows)
        return rows.mix((left[:, :limit] / values[:limit]).T)
    return Rows.of(left_singular(Rows.of(rows.dense().T))[1][:, :limit].T)


def effective_rank(values: Tensor) -> float | None:
    """(Σσ)² / Σσ², which is undefined for the zero map."""
    energy = float(values.square().sum())
    return float(values.sum()) ** 2 / energy if energy > 0 else None
