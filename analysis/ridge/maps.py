"""Linear maps in factored form. `rows @ map` applies one; no d x d matrix is built for wide data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor

from .dual_form import Rows
from .null_draws import Draws
from .spectra import left_singular


class Map(ABC):
    """It returns `Rows`, or `Draws` if the map or its input holds all of a null's draws."""

    def __init__(self) -> None:
        self._images: WeakKeyDictionary[Rows | Draws, Rows | Draws] = WeakKeyDictionary()

    def __rmatmul__(self, rows: Rows | Draws) -> Any:
        # Remembered, so that formulas can repeat `x @ W` and pay once.
        if (image := self._images.get(rows)) is None:
            is_null = isinstance(rows, Draws)
            image = self._images[rows] = rows.through(self.__rmatmul__) if is_null else self._apply(rows)
        return image

    @abstractmethod
    def _apply(self, rows: Rows) -> Rows | Draws: ...


class Scaled(Map):
    def __init__(self, factor: Tensor | float, inner: Map) -> None:
        super().__init__()
        self.factor, self._inner = factor, inner

    def _apply(self, rows: Rows) -> Rows | Draws:
        return self.factor * (rows @ self._inner)


@dataclass(frozen=True)
class Svd:
    """A map as inputsᵀ diag(values) outputs: orthonormal rows (r, d_in) and (r, d_out), strongest first."""

    values: Tensor
    inputs: Rows
    outputs: Rows

    @staticmethod
    def of(axes: Rows, images: Rows) -> "Svd":
        """Decompose the map that sends each of the orthonormal `axes` to its row of `images`."""
        values, left = left_singular(images)
        return Svd(values, axes.mix(left.T), images.mix((left / values).T))

    @property
    def images(self) -> Rows:
        """Where each input direction goes."""
        return self.outputs.mix(self.values.diag())

    @property
    def norm(self) -> float:
        return float(self.values.norm())

    def dots(self, inputs: Rows, images: Rows) -> Tensor:
        """Each row's part (m) in the Frobenius inner product with the map inputsᵀ images."""
        return (inputs.inner(self.inputs) * images.inner(self.outputs)) @ self.values

    def dot(self, inputs: Rows, images: Rows) -> float:
        return float(self.dots(inputs, images).sum())
