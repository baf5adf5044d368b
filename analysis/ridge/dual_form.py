"""Row vectors in primal form (written out) or dual form (as weights on the data's own rows).

Every prediction is a linear combination of a few arrays' rows. With fewer rows than dimensions, it is cheaper
to keep the weights and take inner products through Gram matrices. `Rows` hides which form is in use.
"""

from functools import reduce

import torch
from torch import Tensor

from ..lazy import lazy
from ..precision import working
from .gram import GramSlice
from .terms import DualForm, PrimalForm, Term, products, row_products


class Rows:
    """m vectors of one space, as a scaled sum of terms. Leading batch dimensions broadcast."""

    def __init__(self, terms: dict[Term, float]) -> None:
        self._terms, self._hash = terms, hash(frozenset(terms))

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
        return self._hash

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

    @lazy
    def shift_parts(self) -> tuple["Rows", "Rows"] | None:
        """Dual rows, and the one vector that is added to them all. None unless these are such a sum.

        Kept, since a map remembers an image only while its rows live.
        """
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
        return _total([(self._against(b), t) for b, t in other._merged])

    def _against(self, other: Term) -> Tensor:
        if isinstance(other, DualForm):  # summed first, so that its weights are applied once
            return other.times_transposed(_total([(a.against(other.gram_slice), s) for a, s in self._merged]))
        return _total([(products(a, other), s) for a, s in self._merged])

    def dot(self, other: "Rows") -> float:
        """The Frobenius inner product."""
        return float(self.row_dots(other).sum())

    def row_dots(self, other: "Rows") -> Tensor:
        """Each row's inner product (m) with the same row of `other`."""
        if other is self:
            return self.squares()
        return _total([(row_products(a, b), s * t) for a, s in self._merged for b, t in other._merged])

    def squares(self) -> Tensor:
        """Each row's squared norm (..., m)."""
        terms = self._merged
        own = [(a.squares, s * s) for a, s in terms]
        cross = [(row_products(a, b), 2 * s * t) for i, (a, s) in enumerate(terms) for b, t in terms[:i]]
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
