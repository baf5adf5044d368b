"""Row vectors in primal form (written out) or dual form (as weights on the data's own rows).

Every prediction is a linear combination of a few arrays' rows. With fewer rows than dimensions, it is cheaper
to keep the weights and take inner products through Gram matrices. `Rows` hides which form is in use.
"""

from functools import reduce
from weakref import WeakKeyDictionary

import torch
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
        return PrimalForm(
            (weights.sum(-1, keepdim=True) if self.is_single else weights).double() @ self.vectors
        )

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


class Rows:
    """m vectors of one space, as a scaled sum of terms. Leading batch dimensions broadcast."""

    def __init__(self, terms: dict[Term, float]) -> None:
        self._terms = terms

    @staticmethod
    def of(source: Tensor | GramSlice) -> "Rows":
        return Rows({PrimalForm(source) if isinstance(source, Tensor) else DualForm(source): 1.0})

    def __add__(self, other: "Rows") -> "Rows":
        terms = dict(self._terms)
        for term, scale in other._terms.items():
            terms[term] = terms.get(term, 0.0) + scale
        # A mean that cancels is dropped. Other terms stay even at zero, since they carry the shape.
        return Rows({term: scale for term, scale in terms.items() if scale or not term.is_single} or terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rows) and self._terms == other._terms

    def __hash__(self) -> int:
        return hash(frozenset(self._terms))

    def __sub__(self, other: "Rows") -> "Rows":
        return self + -1.0 * other

    def __rmul__(self, factor: float) -> "Rows":
        return Rows({term: factor * scale for term, scale in self._terms.items()})

    @property
    def count(self) -> int:
        return max(term.shape[0] for term in self._terms)

    @property
    def width(self) -> int:
        return next(iter(self._terms)).shape[1]

    @property
    def is_wide(self) -> bool:
        return self.count <= self.width

    def dense(self) -> Tensor:
        return _total([(term.dense(), scale) for term, scale in self._terms.items()])

    def mix(self, weights: Tensor) -> "Rows":
        """`weights` (..., k, m) times these rows."""
        return Rows({term.mix(weights): scale for term, scale in self._terms.items()})

    def scale_each(self, factors: Tensor) -> "Rows":
        """Each row times its own factor (m)."""
        return Rows({term.scale_each(factors): scale for term, scale in self._terms.items()})

    def shuffle(self, order: Tensor) -> "Rows":
        return Rows({term.shuffle(order): scale for term, scale in self._terms.items()})

    def without_shift(self) -> tuple["Rows", "Rows"] | None:
        """Dual rows, and the one vector that is added to them all. None unless these are such a sum."""
        rows = {term: scale for term, scale in self._terms.items() if not term.is_single}
        if not 0 < len(rows) < len(self._terms) or any(isinstance(term, PrimalForm) for term in rows):
            return None
        return Rows(rows), Rows({term: scale for term, scale in self._terms.items() if term.is_single})

    def collapsed(self) -> "Rows":
        """With the weights on each slice added up, so that a later product is taken once for them all."""
        terms: dict[Term, float] = {}
        weights: dict[GramSlice, list[tuple[Tensor, float]]] = {}
        for term, scale in self._merged:
            if isinstance(term, DualForm) and term.weights is not None:
                weights.setdefault(term.gram_slice, []).append((working(term.weights), scale))
            else:
                terms[term] = scale
        return Rows(terms | {DualForm(base, _total(parts)): 1.0 for base, parts in weights.items()})

    def merged(self) -> "Rows":
        """With what is written out added up, so that its products are kept for every sum that it joins."""
        return Rows(dict(self._merged))

    def weights_on(self, base: "Rows") -> Tensor | None:
        """None unless these rows are weights on the slice `base` alone."""
        [slice_form] = base._terms
        parts = [
            (working(term.weights), scale)
            for term, scale in self._terms.items()
            if isinstance(term, DualForm)
            and isinstance(slice_form, DualForm)
            and term.weights is not None
            and term.gram_slice.key == slice_form.gram_slice.key
        ]
        return _total(parts) if len(parts) == len(self._terms) else None

    def with_squares(self, squares: Tensor) -> "Rows":
        """These very rows, told their squared norms (..., m), which saves a product."""
        if len(self._terms) == 1:
            [(term, scale)] = self._terms.items()
            if isinstance(term, DualForm) and scale == 1:
                term.squares = squares
        return self

    def inner(self, other: "Rows") -> Tensor:
        """All inner products (..., m, m_other)."""
        return _total([(self._products(b), t) for b, t in other._merged])

    def _products(self, other: Term) -> Tensor:
        if isinstance(other, DualForm):  # summed first, so that its weights are applied once
            return other.times_transposed(_total([(a.against(other.gram_slice), s) for a, s in self._merged]))
        return _total([(_products(a, other), s) for a, s in self._merged])

    def dot(self, other: "Rows") -> float:
        """The Frobenius inner product."""
        return float(self.row_dots(other).sum())

    def row_dots(self, other: "Rows") -> Tensor:
        """Each row's inner product (m) with the same row of `other`."""
        if other is self:
            return self.squares()
        return _total([(_row_products(a, b), s * t) for a, s in self._merged for b, t in other._merged])

    def squares(self) -> Tensor:
        """Each row's squared norm (..., m)."""
        terms = self._merged
        own = [(a.squares, s * s) for a, s in terms]
        cross = [(_row_products(a, b), 2 * s * t) for i, (a, s) in enumerate(terms) for b, t in terms[:i]]
        return _total(own + cross).clamp(min=0)

    def energy(self) -> float:
        """The squared Frobenius norm."""
        return float(self.squares().sum())

    @lazy
    def _merged(self) -> list[tuple[Term, float]]:
        # Two huge means must cancel before anything is squared.
        primal = [
            (term.vectors, scale) for term, scale in self._terms.items() if isinstance(term, PrimalForm)
        ]
        if len(primal) < 2:
            return list(self._terms.items())
        dual = [(term, scale) for term, scale in self._terms.items() if isinstance(term, DualForm)]
        return [(PrimalForm(_total(primal)), 1.0), *dual]


def _total(parts: list[tuple[Tensor, float]]) -> Tensor:
    first, scale = parts[0]
    start = first if scale == 1 else first * scale
    return reduce(lambda total, part: torch.add(total, part[0], alpha=part[1]), parts[1:], start)


def _products(a: Term, b: Term) -> Tensor:
    if isinstance(b, DualForm):
        return b.times_transposed(a.against(b.gram_slice))
    if isinstance(a, DualForm):
        return _products(b, a).mT
    return a.vectors @ b.vectors.mT


def _row_products(a: Term, b: Term) -> Tensor:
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
        return _products(a, b).diagonal()
    return (a.dense() * b.dense()).sum(-1)
