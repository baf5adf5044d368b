"""How each training row, and each map's λ, moves the error of each rung of the ladder."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, reduce
from operator import matmul

from torch import Tensor

from .bootstrap import FoldEffects
from .draws import quotient
from .influence import Change, ridge_changes, training_effects
from .ridge import Ridge
from .rows import Rows
from .selection import Choice, lambda_grid
from .transfer import Transfer


def rung_effects(t: Transfer, residuals: Mapping[str, Rows]) -> FoldEffects:
    """For the ceiling and the rungs whose test `residuals` are given."""
    x, y_S, y_T = t.x_T.test, t.y_S.train, t.y_T.train
    W = t.W
    if t.unit.settings.source_rows == "all":
        # A test row's effect on its own prediction is in its error already.
        W = Ridge.fit(t.x_S, t.y_S, lambda_grid(t.x_S, t.unit.settings.lambdas))
    own, own_mean = ridge_changes(x, t.own)

    def P() -> Rows:
        return t.x_T.train @ W

    def refitted(answers: Rows, alpha: Tensor | float = 1.0) -> list[Change]:
        return [Change.of_ridge(x, W).scaled(alpha), own.of_mean(answers - float(alpha) * P())]

    @cache
    def context_side() -> list[Change]:
        return [Change.of_ridge(x, t.A).through(W), Change.of_ridge(x @ t.A, W)]

    def answer_side(before: list[Change], inputs: Rows) -> list[Change]:
        return [*(change.through(t.B) for change in before), Change.of_ridge(inputs, t.B), own_mean]

    changes = {
        "ceiling": lambda: [own, own_mean],
        "rung_1": lambda: ridge_changes(t.x_about_source, W),
        "rung_2": lambda: refitted(y_S),
        "rung_3": lambda: [*ridge_changes(t.x_about_source, W), own.of_mean(y_T - y_S)],
        "rung_4": lambda: refitted(y_T),
        "rung_5": lambda: refitted(y_T, quotient(P().dot(y_T), P().energy())),
        # The rotation's own change has no closed form.
        "rung_6": lambda: [replace(c := Change.of_ridge(x, W), rows=c.rows @ t.rotation), own_mean],
        "rung_7": lambda: [*context_side(), own_mean],
        "rung_8": lambda: answer_side([Change.of_ridge(x, W)], x @ W),
        "rung_9": lambda: answer_side(context_side(), x @ t.A @ W),
    }
    effects = {name: training_effects(rows, changes[name]()) for name, rows in residuals.items()}
    return FoldEffects(t.fold.train, effects, _lambda_slopes(t, residuals))


def _lambda_slopes(t: Transfer, residuals: Mapping[str, Rows]) -> dict[tuple[str, str], tuple[Choice, float]]:
    """By rung and map: the map's λ, and the derivative of the rung's summed error by its log."""
    x, slopes = t.x_T.test, {}
    for name, rows in residuals.items():
        if name == "ceiling":  # its λ is at the optimum, where the slope is zero
            continue
        inputs = t.x_about_source if name in ("rung_1", "rung_3") else x
        chain = ["A"] * (name in ("rung_7", "rung_9")) + ["W"] + ["B"] * (name in ("rung_8", "rung_9"))
        maps = [getattr(t, role) for role in chain] + [t.rotation for _ in range(name == "rung_6")]
        for place, role in enumerate(chain):
            moved = reduce(matmul, maps[place + 1 :], maps[place].slope(inputs))
            slopes[name, role] = maps[place].choice, -2 * rows.dot(moved)
            inputs = inputs @ maps[place]
    return slopes
