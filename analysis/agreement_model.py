"""The correlation of two cells' true maps, with its jackknife error. The two directions share it."""

import hashlib
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from torch import Tensor

from .agreement_data import Stack
from .folds import fold_of
from .spans import Block
from .unit import Unit
from .variance_components import START, Components, fit_components

TILTS = (-0.3, 0.0, 0.3, 0.6)
JACKKNIFE_GROUPS = 10
# The likelihood is cubic in a block's rows. From twice this many, they are cut into blocks of at least this.
BLOCK_ROWS = 250


class Estimate(NamedTuple):
    by_tilt: dict[float, Components]
    tilt: float
    errors: tuple[float, float]  # of the agreement and of its recoded part; NaN if a refit has no signal

    @property
    def best(self) -> Components:
        return self.by_tilt[self.tilt]

    def turned(self) -> "Estimate":
        """With source and target swapped."""
        by_tilt = {
            tilt: fit._replace(theta=fit.theta[[1, 0, 2, 4, 3, 5, 6]], a=fit.b, b=fit.a)
            for tilt, fit in self.by_tilt.items()
        }
        return self._replace(by_tilt=by_tilt)


def estimate(unit: Unit) -> Estimate:
    """For a unit whose cells have the same widths and vary in both x and y."""
    ends = [(unit.x.source, unit.y.source), (unit.x.target, unit.y.target)]
    ordered = sorted(ends, key=lambda end: (end[0].key, end[1].key))
    key = ("agreement", *(block.key for end in ordered for block in end), unit.whole.key)
    found = unit.workspace.cached(key, lambda: _estimate(unit, *zip(*ordered, strict=True)))
    return found if ordered[0] is ends[0] else found.turned()


def blocks_of(unit: Unit, without: int | None = None) -> list[Tensor]:
    """Positions of each block's rows, less one jackknife group's. A block holds whole groups."""
    seed, members = unit.settings.seed, defaultdict(list)
    for position, group in enumerate(unit.groups):
        members[group].append(position)
    blocks: list[list[int]] = [[] for _ in range(max(1, unit.n // BLOCK_ROWS))]
    for group in sorted(members, key=lambda name: hashlib.sha256(f"{seed}:block:{name}".encode()).digest()):
        min(blocks, key=len).extend(members[group])
    left_out = _jackknife_groups(unit) == without
    kept = ([row for row in sorted(block) if not left_out[row]] for block in blocks)
    return [unit.workspace.index(block) for block in kept if len(block) > 1]


def _jackknife_groups(unit: Unit) -> np.ndarray:
    return unit.workspace.cached(
        ("jackknife groups", unit.whole.key),
        lambda: np.array([fold_of(g, "jackknife", JACKKNIFE_GROUPS, unit.settings.seed) for g in unit.groups]),
    )


def _estimate(unit: Unit, x: tuple[Block, ...], y: tuple[Block, ...]) -> Estimate:
    def inputs(without: int | None) -> tuple[Stack, list[Tensor]] | None:
        if not (blocks := blocks_of(unit, without)):
            return None
        contexts, answers = (Stack.of(side[0].data, side[1].data, blocks) for side in (x, y))
        return (contexts, answers.moments()) if contexts.rows.numel() and answers.rows.numel() else None

    whole = inputs(None)
    assert whole

    def fit_tilts(tilts: tuple[float, ...]) -> list[Components]:
        fits: list[Components] = []
        for tilt in tilts:
            fits.append(fit_components(whole[0].kernels(tilt), whole[1], fits[-1].theta if fits else START))
        return fits

    # In two chains, in which a fit starts from its neighbour's.
    fits = [fit for chain in unit.each(fit_tilts, (TILTS[:2], TILTS[2:])) for fit in chain]
    by_tilt = dict(zip(TILTS, fits, strict=True))
    tilt = max(by_tilt, key=lambda tilt: by_tilt[tilt].likelihood)

    def refit(without: int) -> tuple[float, float]:
        if not (rest := inputs(without)):
            return math.nan, math.nan
        return fit_components(rest[0].kernels(tilt), rest[1], by_tilt[tilt].theta).readings()[:2]

    if math.isnan(by_tilt[tilt].readings()[0]):
        return Estimate(by_tilt, tilt, (math.nan, math.nan))
    refits = np.array(unit.each(refit, range(JACKKNIFE_GROUPS)))
    agreement_error, recoded_error = np.sqrt((JACKKNIFE_GROUPS - 1) * refits.var(0)).tolist()
    return Estimate(by_tilt, tilt, (agreement_error, recoded_error))
