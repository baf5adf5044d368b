"""The ridge maps that the ladder combines, fitted on one fold. S is the source cell and T the target."""

from collections.abc import Mapping

from torch import Tensor

from ..data.folds import Fold
from ..lazy import lazy
from ..paired_cells import PairedCells
from ..ridge.dual_form import Rows
from ..ridge.fit import Ridge, null_groups
from ..ridge.frames import Frame, frame_of
from ..ridge.maps import Map, Scaled
from ..ridge.null_draws import quotient
from ..ridge.rotation import Rotation
from ..ridge.selection import Choice

# The limits within which float32 moves a draw by about 1e-4 of its interval at most, and saves time.
FEWEST_FLOAT32_DRAW_ROWS, _MOST_FLOAT32_INFLATION, _FLOAT32_RANGE = 200, 100, 1e12
_MOST_FLOAT32_LAMBDA = 1e4  # of the inputs' sum of squares; past it the predictions near underflow


class FoldMaps:
    """W = ridge(x_S -> y_S), A = ridge(x_T -> x_S) and B = ridge(y_S -> y_T), each on demand."""

    def __init__(self, pair: PairedCells, fold: Fold, choices: Mapping[str, Choice] | None = None) -> None:
        """`choices` are any that `choose` has made already."""
        self.pair, self.fold, self._choices = pair, fold, choices or {}
        self.x_S, self.x_T = pair.x.splits(fold)
        self.y_S, self.y_T = pair.y.splits(fold)
        self._ends = {
            "W": pair.source_splits(fold) if pair.settings.source_rows == "all" else (self.x_S, self.y_S),
            "own": (self.x_T, self.y_T),
            "A": (self.x_T, self.x_S),
            "B": (self.y_S, self.y_T),
        }

    def choose(self, role: str) -> Choice:
        return self.pair.choose(*self._ends[role])

    def _fit(self, role: str) -> Ridge:
        return self.pair.ridge(*self._ends[role], self._choices.get(role))

    @lazy
    def W(self) -> Ridge:
        return self._fit("W")

    @lazy
    def own(self) -> Ridge:
        """The target's own map, which sets the ceiling."""
        return self._fit("own")

    @lazy
    def A(self) -> Ridge:
        return self._fit("A")

    @lazy
    def B(self) -> Ridge:
        return self._fit("B")

    @lazy
    def rotation(self) -> Rotation:
        return Rotation.fit_located(self._located_P, *self._frames)

    def P(self, W: Map) -> Rows:
        """The target's training rows through this fold's W, or a refit of it."""
        return self._own_P if W is self.W else self.x_T.train @ W

    def allows_float32(self, *maps: Ridge) -> bool:
        """Whether draws that use these maps can take their products in float32."""
        splits = self.x_S, self.x_T, self.y_S, self.y_T
        return (
            self.pair.workspace.device.type == "cpu"
            and len(self.fold.train) >= FEWEST_FLOAT32_DRAW_ROWS
            and all(split.train.is_wide for ends in self._ends.values() for split in ends)
            and all(1 / _FLOAT32_RANGE < split.energy < _FLOAT32_RANGE for split in splits)
            and all(each.regressor.inflation <= _MOST_FLOAT32_INFLATION for each in maps)
            and all(each.strength <= _MOST_FLOAT32_LAMBDA * each.regressor.split.energy for each in maps)
        )

    @lazy
    def x_about_source(self) -> Rows:
        """x - x̄_S for the target's test rows."""
        return self.x_T.test + (self.x_T.mean - self._ends["W"][0].mean).merged()

    @lazy
    def y_mean_S(self) -> Rows:
        """As ȳ_T and a shift, since ȳ_T cancels in every residual."""
        return self.y_T.mean + (self._ends["W"][1].mean - self.y_T.mean).merged()

    @lazy
    def null_orders(self) -> Tensor:
        return self.pair.shuffles(self._ends["W"][1].train.count)

    @property
    def null_groups(self) -> list[Tensor]:
        return null_groups(self._ends["W"][0], self.null_orders)

    def null_map(self, order: Tensor) -> Scaled:
        """W refitted on targets in one order or many, and scaled so that ‖P‖ is unchanged."""
        # Where W cannot read the target's x, P is taken through A, as in the rungs that remain.
        inputs = self.x_T.train if self.pair.x.is_shared else self.x_T.train @ self.A
        shuffled = self.W.shuffled(order)
        return Scaled(quotient((inputs @ self.W).energy(), (inputs @ shuffled).energy()) ** 0.5, shuffled)

    def null_rotated(self, order: Tensor) -> Rows:
        """The target's test rows through W and the rotation, both refitted on targets in one order."""
        shuffled = self.W.shuffled(order)
        matrix = self._frames[0].locate(self._matched_inputs @ shuffled)
        return self.x_T.test @ shuffled @ Rotation(matrix, *self._frames, exact=self.rotation.is_exact)

    @lazy
    def _own_P(self) -> Rows:
        return (self.x_T.train @ self.W).with_squares(self._located_P.square().sum(1))

    @lazy
    def _located_P(self) -> Tensor:
        return self._frames[0].locate(self.x_T.train @ self.W)

    @lazy
    def _frames(self) -> tuple[Frame, Frame]:
        return frame_of(self._ends["W"][1]), frame_of(self.y_T)

    @lazy
    def _matched_inputs(self) -> Rows:
        return self.x_T.train.mix(self._frames[1].coordinates.T)
