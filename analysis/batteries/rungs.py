"""The ladder's rungs, as formulas in one fold's maps."""

from collections.abc import Collection
from typing import Any

from torch import Tensor

from ..paired_cells import PairedCells
from ..ridge.maps import Map
from ..ridge.null_draws import quotient
from .fold_maps import FoldMaps

RUNGS = tuple(f"rung_{number}" for number in range(1, 10))
BIAS_REFIT, ROTATION = RUNGS[3], RUNGS[5]


def rung_predictions(t: FoldMaps, W: Map, wanted: Collection[str]) -> dict[str, Any]:
    """The target's test rows as predicted by each wanted rung that applies, or by its own map."""
    x, y_T, mean_T = t.x_T.test, t.y_T, t.y_T.mean  # x is centred on the target's mean

    def alpha() -> Tensor | float:
        return quotient(t.P(W).dot(y_T.train), t.P(W).energy())

    # fmt: off
    formulas = (
        lambda: x @ t.own + mean_T,                   # the ceiling
        lambda: t.x_about_source @ W + t.y_mean_S,    # 1 direct
        lambda: x @ W + t.y_mean_S,                   # 2 context offset
        lambda: t.x_about_source @ W + mean_T,        # 3 answer offset
        lambda: x @ W + mean_T,                       # 4 bias refit
        lambda: alpha() * (x @ W) + mean_T,           # 5 global scale
        lambda: x @ W @ t.rotation + mean_T,          # 6 rotation
        lambda: x @ t.A @ W + mean_T,                 # 7 context side
        lambda: x @ W @ t.B + mean_T,                 # 8 answer side
        lambda: x @ t.A @ W @ t.B + mean_T,           # 9 both sides
    )
    # fmt: on
    by_name = dict(zip(("ceiling", *RUNGS), formulas, strict=True))
    return {name: by_name[name]() for name in formable(t.pair, wanted)}


def formable(pair: PairedCells, wanted: Collection[str]) -> list[str]:
    """Those of the ceiling and the rungs that the cells' widths allow, in order."""
    same_x, same_y = pair.x.is_shared, pair.y.is_shared
    allowed = (True, *[same_x and same_y] * 5, same_x, same_y, same_x, True)
    return [name for name, can in zip(("ceiling", *RUNGS), allowed, strict=True) if can and name in wanted]
