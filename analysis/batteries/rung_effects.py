"""How each training row, and each map's λ, moves the error of each rung of the ladder."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, reduce
from operator import matmul

import numpy as np

from ..inference.bootstrap import FoldEffects
from ..inference.influence import Change, left_out_images, ridge_changes, training_effects
from ..precision import float32_products
from ..results import ratio
from ..ridge.dual_form import Rows
from ..ridge.fit import Ridge
from .fold_maps import FoldMaps
from .rungs import ROTATION

_NEARLY_ALL = 0.9  # of the directions; to lose the rest moves an interval by under 1% of its width


def rung_effects(t: FoldMaps, residuals: Mapping[str, Rows], steps: Mapping[str, np.ndarray]) -> FoldEffects:
    """For the ceiling and the rungs whose test `residuals` are given. `steps` has each map's steps of λ."""
    x, y_S, y_T = t.x_T.test, t.y_S.train, t.y_T.train
    W = t.W
    if t.pair.settings.source_rows == "all":
        # A test row's effect on its own prediction is in its error already.
        W = Ridge.fit(t.x_S, t.y_S, t.pair.choose(t.x_S, t.y_S))
    own, own_mean = ridge_changes(x, t.own)

    def refitted(answers: Rows, alpha: float = 1.0) -> list[Change]:
        return [Change.of_ridge(x, W).scaled(alpha), own.of_mean(answers - alpha * t.P(W))]

    @cache
    def context_side() -> list[Change]:
        return [Change.of_ridge(x, t.A).through(W), Change.of_ridge(x @ t.A, W)]

    @cache
    def through_B() -> Rows:
        return left_out_images(W.left_out_residuals, t.B)

    def answer_side(inputs: Rows, *before: Change) -> list[Change]:
        own_part = replace(Change.of_ridge(inputs, W), rows=through_B())
        return [
            *(change.through(t.B) for change in before),
            own_part,
            Change.of_ridge(inputs @ W, t.B),
            own_mean,
        ]

    changes = {
        "ceiling": lambda: [own, own_mean],
        "rung_1": lambda: ridge_changes(t.x_about_source, W),
        "rung_2": lambda: refitted(y_S),
        "rung_3": lambda: [*ridge_changes(t.x_about_source, W), own.of_mean(y_T - y_S)],
        "rung_4": lambda: refitted(y_T),
        "rung_5": lambda: refitted(y_T, ratio(t.P(W).dot(y_T), t.P(W).energy()) or 0.0),
        # The rotation's own change has no closed form.
        "rung_6": lambda: [replace(c := Change.of_ridge(x, W), rows=c.rows @ t.rotation), own_mean],
        "rung_7": lambda: [*context_side(), own_mean],
        "rung_8": lambda: answer_side(x),
        "rung_9": lambda: answer_side(x @ t.A, context_side()[0]),
    }

    effects, lambdas = {}, {}
    for name, rows in residuals.items():
        # A rotation divides by singular values down to 1e-7 of the largest, which float32 cannot hold.
        with float32_products(False) if name == ROTATION else nullcontext():
            # If it keeps lengths, the test rows' residuals, which are fewer, can be turned back.
            keeps_lengths = name == ROTATION and t.rotation.kept_share >= _NEARLY_ALL
            if turned_back := t.rotation.backwards(rows) if keeps_lengths else None:
                through_W = training_effects(turned_back, [Change.of_ridge(x, W)])
                effects[name] = through_W + training_effects(rows, [own_mean])
            else:
                effects[name] = training_effects(rows, changes[name]())
            if lambda_roles(name):
                lambdas[name] = _lambda_errors(t, name, rows, turned_back, steps)
    return FoldEffects(t.fold.train, effects, lambdas)


def lambda_roles(name: str) -> str:
    """The maps whose λ moves a rung. The ceiling's is at its optimum, and rung 5 undoes a change of scale."""
    return {"ceiling": "", "rung_5": "", "rung_7": "AW", "rung_8": "WB", "rung_9": "AWB"}.get(name, "W")


def _lambda_errors(
    t: FoldMaps, name: str, residuals: Rows, turned_back: Rows | None, steps: Mapping[str, np.ndarray]
) -> np.ndarray:
    """How the summed error moves in each draw. A map is refitted only on a side to which some draw steps."""
    inputs = t.x_about_source if name in ("rung_1", "rung_3") else t.x_T.test
    roles, errors = lambda_roles(name), np.zeros(len(steps["W"]))
    maps = [getattr(t, role) for role in roles]
    if name == ROTATION and not turned_back:
        maps.append(t.rotation)
    for place, role in enumerate(roles):
        if sides := [side for side in (-1, 1) if (side * steps[role] > 0).any()]:
            moves = tuple(side * maps[place].choice.step for side in sides)
            changes = maps[place].changes(reduce(matmul, maps[:place], inputs), moves)
            changes = reduce(matmul, maps[place + 1 :], changes)
            added = (changes.squares() - 2 * changes.row_dots(turned_back or residuals)).sum(-1)
            errors += added.cpu().numpy() @ np.outer(sides, steps[role]).clip(min=0)
    return errors
