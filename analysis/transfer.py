"""The source's map, and the parts needed to carry it to the target, on one fold."""

from collections.abc import Iterator
from functools import cached_property

from .folds import Fold
from .maps import Map, Scaled
from .ridge import Ridge
from .rows import Rows
from .unit import Unit


class Transfer:
    """W = ridge(x_S -> y_S), A = ridge(x_T -> x_S) and B = ridge(y_S -> y_T), the last two on demand."""

    def __init__(self, unit: Unit, fold: Fold) -> None:
        self.unit = unit
        self.x_S, self.x_T = unit.x.splits(fold)
        self.y_S, self.y_T = unit.y.splits(fold)
        x, y = unit.source_splits(fold) if unit.settings.source_rows == "all" else (self.x_S, self.y_S)
        self.W = unit.ridge(x, y)
        self.x_mean_S, self.y_mean_S = x.mean, y.mean

    @cached_property
    def A(self) -> Ridge:
        return self.unit.ridge(self.x_T, self.x_S)

    @cached_property
    def B(self) -> Ridge:
        return self.unit.ridge(self.y_S, self.y_T)

    @cached_property
    def x_about_source(self) -> Rows:
        """x - x̄_S for the target's test rows."""
        return self.x_T.truth - self.x_mean_S

    def null_maps(self) -> Iterator[Map]:
        """W refitted on shuffled targets, and scaled so that ‖P‖ is unchanged."""
        orders = self.unit.shuffles(self.W.targets.count)
        if not len(orders):
            return
        # Where W cannot read the target's x, P is taken through A, as in the rungs that remain.
        inputs = self.x_T.train if self.unit.x.is_shared else self.x_T.train @ self.A
        real = (inputs @ self.W).energy()
        for order in orders:
            shuffled = self.W.shuffled(order)
            energy = (inputs @ shuffled).energy()
            yield Scaled((real / energy) ** 0.5 if energy > 0 else 0.0, shuffled)
