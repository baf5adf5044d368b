"""rot(a, b) = UᵣVᵣᵀ from the SVD of ãᵀb̃, up to its numerical rank."""

from torch import Tensor

from ..lazy import lazy
from .dual_form import Rows
from .frames import Frame
from .maps import Map
from .polar import Decomposed, Polar, quick_polar


class Rotation(Map):
    """Between two arrays' frames. `matrix` is b̃ᵀã in their coordinates."""

    def __init__(self, matrix: Tensor, source: Frame, target: Frame, *, exact: bool = False) -> None:
        super().__init__()
        self._matrix, self._source, self._target = matrix, source, target
        self._quick = None if exact else quick_polar(matrix)

    @staticmethod
    def fit(a: Rows, source: Frame, target: Frame) -> "Rotation":
        """From centred training rows `a`, which lie in the frame `source`, to those of `target`."""
        return Rotation.fit_located(source.locate(a), source, target)

    @staticmethod
    def fit_located(located: Tensor, source: Frame, target: Frame) -> "Rotation":
        return Rotation(target.combine(located.T).T, source, target)

    @property
    def is_exact(self) -> bool:
        """Whether it is decomposed: the device has no quicker way, or that has fallen short."""
        return not self._quick

    @property
    def kept_share(self) -> float:
        """Its rank over the size of the source's frame. It sends the other directions to zero."""
        return (self._quick or self._exact).rank / max(self._matrix.shape[1], 1)

    def backwards(self, rows: Rows) -> Rows:
        """Rows of the target's space times the rotation's transpose."""
        return self._source.lift((self._quick or self._exact).backwards(self._target.locate(rows)))

    def _apply(self, rows: Rows) -> Rows:
        located = self._source.locate(rows)
        if self._quick:
            turned, length = self._quick.turn(located), located.square().sum()
            if (turned.square().sum() - length).abs() <= self._quick.tolerance * length:
                return self._target.lift(turned)
            self._quick = None
        return self._target.lift(self._exact.turn(located))

    @lazy
    def _exact(self) -> Polar:
        return Decomposed(self._matrix)
