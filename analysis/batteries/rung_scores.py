"""A ladder's folds, intervals and null, as pieces of work that can run side by side.

Each step is lazy, so a piece that needs an earlier one waits for that one alone.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.folds import Fold
from ..inference.bootstrap import FoldEffects, lambda_steps
from ..inference.scores import Scores, squared_errors
from ..lazy import lazy
from ..paired_cells import PairedCells
from ..precision import float32_products
from ..ridge.dual_form import Rows
from ..ridge.selection import Choice
from .fold_maps import FoldMaps
from .rung_effects import lambda_roles, rung_effects
from .rungs import ROTATION, RUNGS, formable, rung_predictions


def score_ladder(pair: PairedCells, rungs: Collection[str]) -> Scores:
    """The ceiling and these rungs of a fitted pair, with the null and bootstrap of its settings."""
    names = formable(pair, ("ceiling", *rungs))
    searches = [_Search(pair, fold, names) for fold in pair.folds]
    folds = [_FoldScores(searches, number, names) for number in range(len(searches))]
    null = _Null(folds[0])
    steps: list[Callable[[], Any]] = [
        pair.make_grams,
        *(partial(getattr, search, "choices") for search in searches),
        *(partial(getattr, fold, "scored") for fold in folds),
    ]
    with torch.inference_mode():  # a tenth of a small fit's time is autograd's bookkeeping
        drawn = pair.each(lambda piece: piece(), steps + null.pieces())[len(steps) :]
    errors, effects, _ = zip(*(fold.scored for fold in folds), strict=True)
    return Scores(pair, pair.y, errors, null.errors(drawn), [each for each in effects if each])


class _Search:
    """One fold's λ for each map. An interval needs those of all the folds before any fold's effects."""

    def __init__(self, pair: PairedCells, fold: Fold, names: Sequence[str]) -> None:
        self.pair, self.fold = pair, fold
        self.roles = sorted({role for name in names for role in lambda_roles(name)})

    @lazy
    def choices(self) -> dict[str, Choice]:
        t = FoldMaps(self.pair, self.fold)
        return {role: t.choose(role) for role in ("own", *self.roles)}


class _Scored(NamedTuple):
    errors: dict[str, Tensor]
    effects: FoldEffects | None
    maps: FoldMaps | None  # kept of the first fold alone, for the null


class _FoldScores:
    def __init__(self, searches: Sequence[_Search], number: int, names: Sequence[str]) -> None:
        self.search, self._searches, self._number, self._names = searches[number], searches, number, names

    @lazy
    def scored(self) -> _Scored:
        t = FoldMaps(self.search.pair, self.search.fold, self.search.choices)
        residuals = {name: t.y_T.truth - rows for name, rows in rung_predictions(t, t.W, self._names).items()}
        errors, effects = {name: rows.squares() for name, rows in residuals.items()}, None
        if t.pair.settings.bootstrap_draws:
            steps = {role: self._steps(role) for role in self.search.roles}
            with float32_products(RUNGS[-1] in self._names and t.allows_float32(t.own, t.W, t.A, t.B)):
                effects = rung_effects(t, residuals, steps)
        return _Scored(errors, effects, None if self._number else t)

    def _steps(self, role: str) -> np.ndarray:
        settings, choices = self.search.pair.settings, [search.choices[role] for search in self._searches]
        return lambda_steps(choices, f"{settings.seed}:lambda:{role}", settings.bootstrap_draws)[self._number]


class _Null:
    """Only the rotation needs work of its own for each draw."""

    def __init__(self, first: _FoldScores) -> None:
        self._first, pair = first, first.search.pair
        self._groups, self._costly = [], []
        if pair.settings.null_draws:
            t = FoldMaps(pair, first.search.fold)
            self._groups = t.null_groups
            self._costly = t.null_orders[: pair.settings.costly_null_draws * pair.x.is_shared]

    def pieces(self) -> list[Callable[[], Any]]:
        """Not kept: that would be a cycle, which holds a fold's tensors until the collector runs."""
        return [
            *(partial(self._unrotated, orders) for orders in self._groups),
            *(partial(self._rotated, order) for order in self._costly),
        ]

    def errors(self, drawn: Sequence[Any]) -> list[dict[str, Tensor]]:
        """From the pieces' results."""
        found, rotated, y_T = drawn[: len(self._groups)], drawn[len(self._groups) :], self._maps.y_T
        # Scaling W leaves its rotation as it is, so a draw's scale can come afterwards.
        scales = [scale for _, each in found for scale in each.tolist()]
        return [each for each, _ in found] + [
            {ROTATION: squared_errors(scale * rows + y_T.mean, y_T)}
            for scale, rows in zip(scales, rotated, strict=False)
        ]

    @property
    def _maps(self) -> FoldMaps:
        maps = self._first.scored.maps
        assert maps
        return maps

    def _unrotated(self, orders: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        t = self._maps
        with float32_products(t.allows_float32(t.W, t.A, t.B)):
            W = t.null_map(orders)
            predictions = rung_predictions(t, W, [rung for rung in RUNGS if rung != ROTATION])
            found = {name: squared_errors(rows, t.y_T) for name, rows in predictions.items()}
        return found, torch.as_tensor(W.factor, dtype=torch.float64, device=orders.device).flatten()

    def _rotated(self, order: Tensor) -> Rows:
        return self._maps.null_rotated(order)
