"""The two forms of a term in a sum of row vectors, and the inner products between any two terms."""

from weakref import WeakKeyDictionary

from torch import Tensor

from ..lazy import lazy
from ..precision import product, working
from .gram import GramSlice, columns


class PrimalForm:
    """Vectors (..., m, d) written out. A single vector, such as a mean, broadcasts to every row."""

    def __init__(self, vectors: Tensor) -> None:
        self.vectors = vectors
        self.shape = vectors.shape[-2:]
        self.is_single = vectors.shape[:-1] == (1,)
        self._against: dict[GramSlice, Tensor] = {}

    def dense(self) -> Tensor:
        return self.vectors

    def mix(self, weights: Tensor) -> "PrimalForm":
        weights = weights.sum(-1, keepdim=True) if self.is_single else weights
        return PrimalForm(weights.double() @ self.vectors)

    def scale_each(self, factors: Tensor) -> "PrimalForm":
        return PrimalForm(factors[:, None] * self.vectors)

    def shuffle(self, order: Tensor) -> "PrimalForm":
        return PrimalForm(self.vectors[order])

    def against(self, gram_slice: GramSlice) -> Tensor:
        if gram_slice not in self._against:
            self._against[gram_slice] = gram_slice.dot(self.vectors)
        return working(self._against[gram_slice])

    def cost_against(self, gram_slice: GramSlice) -> int:
        return 0 if gram_slice in self._against else self.vectors.numel()

    @property
    def squares(self) -> Tensor:
        return self.vectors.square().sum(-1)


class DualForm:
    """`weights` (..., m, n) times a slice's rows; without weights, those rows themselves, in `order`."""

    def __init__(
        self, gram_slice: GramSlice, weights: Tensor | None = None, order: Tensor | None = None
    ) -> None:
        self.gram_slice, self.weights, self.order = gram_slice, weights, order
        self.shape = (
            gram_slice.positions.shape[0] if weights is None else weights.shape[-2],
            gram_slice.array.width,
        )
        self.is_single = weights is not None and weights.shape[:-1] == (1,)
        self._against: dict[GramSlice, Tensor] = {}
        self.row_products: WeakKeyDictionary[Term, Tensor] = WeakKeyDictionary()

    def times(self, matrix: Tensor) -> Tensor:
        if self.weights is not None:
            return product(self.weights, matrix)
        return matrix if self.order is None else matrix[self.order]

    def times_transposed(self, matrix: Tensor) -> Tensor:
        if self.weights is not None:
            return product(matrix, working(self.weights).mT)
        return matrix if self.order is None else columns(matrix, self.order)

    def dense(self) -> Tensor:
        return self.times(self.gram_slice.values())

    def mix(self, weights: Tensor) -> "DualForm":
        if self.weights is not None:
            weights = weights.sum(-1, keepdim=True) if self.is_single else weights
            return DualForm(self.gram_slice, product(weights, self.weights))
        return DualForm(
            self.gram_slice, weights if self.order is None else columns(weights, self.order.argsort())
        )

    def scale_each(self, factors: Tensor) -> "DualForm":
        if self.weights is None:
            return self.mix(factors.diag())
        return DualForm(self.gram_slice, working(factors)[:, None] * working(self.weights))

    def shuffle(self, order: Tensor) -> "DualForm":
        if self.weights is not None:
            return DualForm(self.gram_slice, self.weights[order])
        return DualForm(self.gram_slice, order=order if self.order is None else self.order[order])

    def against(self, gram_slice: GramSlice) -> Tensor:
        if gram_slice not in self._against:
            self._against[gram_slice] = self.times(self.gram_slice.gram(gram_slice))
        return working(self._against[gram_slice])

    def cost_against(self, gram_slice: GramSlice) -> int:
        return 0 if self.weights is None or gram_slice in self._against else self.weights.numel()

    @lazy
    def squares(self) -> Tensor:
        return _find_row_products(self, self)


Term = PrimalForm | DualForm


def products(a: Term, b: Term) -> Tensor:
    if isinstance(b, DualForm):
        return b.times_transposed(a.against(b.gram_slice))
    if isinstance(a, DualForm):
        return products(b, a).mT
    return a.vectors @ b.vectors.mT


def row_products(a: Term, b: Term) -> Tensor:
    """Remembered, since the rungs' sums have most of their terms in common."""
    if isinstance(a, PrimalForm) or isinstance(b, PrimalForm):
        return _find_row_products(a, b)
    if a is b:
        return a.squares
    if (found := a.row_products.get(b)) is None:
        found = a.row_products[b] = b.row_products[a] = _find_row_products(a, b)
    return found


def _find_row_products(a: Term, b: Term) -> Tensor:
    if a.is_single != b.is_single:
        single, rows = (a, b) if a.is_single else (b, a)
        if isinstance(rows, DualForm):
            return rows.times(single.against(rows.gram_slice).T)[..., 0]
    ways = [
        (first, second.gram_slice, second.weights)
        for first, second in ((a, b), (b, a))
        if isinstance(second, DualForm) and second.weights is not None
    ]
    if ways:
        first, gram_slice, weights = min(ways, key=lambda way: way[0].cost_against(way[1]))
        return (first.against(gram_slice) * working(weights)).sum(-1)
    if isinstance(a, DualForm) and isinstance(b, DualForm):
        return products(a, b).diagonal()
    return (a.dense() * b.dense()).sum(-1)
