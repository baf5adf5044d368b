"""Row vectors that are held as weights on the data's own rows for as long as possible.

Every prediction is a linear mix of a few arrays' rows. With fewer rows than dimensions, it is cheaper to keep
the mixing weights and take inner products through Gram matrices. `Rows` hides which form is in use.
"""

from functools import reduce

import torch
from torch import Tensor

from .lazy import lazy
from .spans import Span, columns


class Explicit:
    """Vectors (..., m, d) written out. A single one stands for itself in every row."""

    def __init__(self, vectors: Tensor) -> None:
        self.vectors = vectors
        self.shape = vectors.shape[-2:]
        self.is_single = vectors.shape[:-1] == (1,)

    def dense(self) -> Tensor:
        return self.vectors

    def mix(self, weights: Tensor) -> "Explicit":
        return Explicit(weights @ self.vectors)

    def scale_each(self, factors: Tensor) -> "Explicit":
        return Explicit(factors[:, None] * self.vectors)

    def shuffle(self, order: Tensor) -> "Explicit":
        return Explicit(self.vectors[order])

    def against(self, span: Span) -> Tensor:
        return span.dot(self.vectors)

    @property
    def squares(self) -> Tensor:
        return self.vectors.square().sum(-1)


class Spanned:
    """`weights` (..., m, n) times a span's rows; without weights, those rows themselves, in `order`."""

    is_single = False

    def __init__(self, span: Span, weights: Tensor | None = None, order: Tensor | None = None) -> None:
        self.span, self.weights, self.order = span, weights, order
        self.shape = (span.positions.shape[0] if weights is None else weights.shape[-2], span.block.width)
        self._against: dict[Span, Tensor] = {}

    def times(self, matrix: Tensor) -> Tensor:
        if self.weights is not None:
            return self.weights @ matrix
        return matrix if self.order is None else matrix[self.order]

    def times_transposed(self, matrix: Tensor) -> Tensor:
        if self.weights is not None:
            return matrix @ self.weights.mT
        return matrix if self.order is None else columns(matrix, self.order)

    def dense(self) -> Tensor:
        return self.times(self.span.values())

    def mix(self, weights: Tensor) -> "Spanned":
        if self.weights is not None:
            return Spanned(self.span, weights @ self.weights)
        return Spanned(self.span, weights if self.order is None else columns(weights, self.order.argsort()))

    def scale_each(self, factors: Tensor) -> "Spanned":
        if self.weights is None:
            return self.mix(factors.diag())
        return Spanned(self.span, factors[:, None] * self.weights)

    def shuffle(self, order: Tensor) -> "Spanned":
        if self.weights is not None:
            return Spanned(self.span, self.weights[order])
        return Spanned(self.span, order=order if self.order is None else self.order[order])

    def against(self, span: Span) -> Tensor:
        if span not in self._against:
            self._against[span] = self.times(self.span.gram(span))
        return self._against[span]

    @lazy
    def squares(self) -> Tensor:
        return _row_products(self, self)


Term = Explicit | Spanned


class Rows:
    """m vectors of one space, as a scaled sum of terms. Leading batch dimensions broadcast."""

    def __init__(self, terms: dict[Term, float]) -> None:
        self._terms = terms

    @staticmethod
    def of(source: Tensor | Span) -> "Rows":
        return Rows({Explicit(source) if isinstance(source, Tensor) else Spanned(source): 1.0})

    def __add__(self, other: "Rows") -> "Rows":
        terms = dict(self._terms)
        for term, scale in other._terms.items():
            terms[term] = terms.get(term, 0.0) + scale
        # A mean that cancels is dropped. Other terms stay even at zero, since they carry the shape.
        return Rows({term: scale for term, scale in terms.items() if scale or not term.is_single} or terms)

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

    def inner(self, other: "Rows") -> Tensor:
        """All inner products (..., m, m_other)."""
        return _total([(_products(a, b), s * t) for a, s in self._merged for b, t in other._merged])

    def dot(self, other: "Rows") -> float:
        """The Frobenius inner product."""
        return sum(
            s * t * float(_row_products(a, b).sum()) for a, s in self._merged for b, t in other._merged
        )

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
        explicit = [
            (term.vectors, scale) for term, scale in self._terms.items() if isinstance(term, Explicit)
        ]
        if len(explicit) < 2:
            return list(self._terms.items())
        spanned = [(term, scale) for term, scale in self._terms.items() if isinstance(term, Spanned)]
        return [(Explicit(_total(explicit)), 1.0), *spanned]


def _total(parts: list[tuple[Tensor, float]]) -> Tensor:
    first, scale = parts[0]
    start = first if scale == 1 else first * scale
    return reduce(lambda total, part: torch.add(total, part[0], alpha=part[1]), parts[1:], start)


def _products(a: Term, b: Term) -> Tensor:
    if isinstance(b, Spanned):
        return b.times_transposed(a.against(b.span))
    if isinstance(a, Spanned):
        return _products(b, a).mT
    return a.vectors @ b.vectors.mT


def _row_products(a: Term, b: Term) -> Tensor:
    for first, second in ((a, b), (b, a)):
        if isinstance(second, Spanned) and second.weights is not None:
            return (first.against(second.span) * second.weights).sum(-1)
    if isinstance(a, Spanned) and isinstance(b, Spanned):
        return _products(a, b).diagonal()
    return (a.dense() * b.dense()).sum(-1)
