"""The structure of the map from one cell's contexts to the other's: which class of map is enough?"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..data.cell import Cell
from ..data.folds import Fold
from ..inference.scores import Scores, squared_errors
from ..linalg import eigh, eye
from ..paired_cells import PairedCells
from ..results import BatteryFitWithNull, ratio
from ..ridge.dual_form import Rows
from ..ridge.fold_split import FoldSplit
from ..ridge.frames import frame_of
from ..ridge.maps import Svd
from ..ridge.rotation import Rotation
from ..ridge.spectra import effective_rank, top_directions
from ..settings import DEFAULT_SETTINGS, FitSettings
from ..workspace import Workspace, retry_on_oom
from .correction import Correction, usable_ranks
from .overlap import Directions

OVERLAP_DIRECTIONS = 32
ALIGNMENT_DIRECTIONS = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class StructureFit(BatteryFitWithNull):
    """`r2` lists the classes weakest first. The rest is from the first fold. M is ridge(x_S -> x_T)."""

    scale: float | None = None  # c
    correction_erank: float | None = None  # erank C
    difference_erank: float | None = None  # erank(M - I)
    distance_from_identity: float | None = None  # ‖M - I‖ / ‖M‖
    mean_shift_alignment: float | None = None  # the largest |cosine| of C's top outputs with x̄_T - x̄_S
    directions: Directions | None = None
    shuffled_directions: Directions | None = None


@retry_on_oom
def fit_structure(
    source: Cell,
    target: Cell,
    settings: FitSettings = DEFAULT_SETTINGS,
    *,
    rows: Collection[str] | None = None,
    workspace: Workspace | None = None,
) -> StructureFit:
    """Predict x_T as x̃_S G + x̄_T for each class of G."""
    pair = PairedCells(source, target, settings, rows, workspace)
    if not pair.fitted:
        return StructureFit(n=pair.n, r2=dict.fromkeys(_class_names([])))

    is_shared = pair.x.is_shared
    a, b = pair.x.splits(pair.folds[0])
    G = Correction.fit(pair, a, b, is_shared)

    def score(fold: Fold) -> dict[str, Tensor]:
        if fold is pair.folds[0]:
            return dict(_class_errors(pair, G, a, b, a.train))
        source, target = pair.x.splits(fold)
        correction = Correction.fit(pair, source, target, is_shared)
        return dict(_class_errors(pair, correction, source, target, source.train))

    def score_null(draw: int) -> dict[str, Tensor]:
        shuffled = G.shuffled(orders[draw])
        if draw < settings.costly_null_draws:
            return dict(_class_errors(pair, shuffled, a, b, a.train.shuffle(orders[draw].argsort())))
        return {"full": squared_errors(shuffled.full(a.test) + b.mean, b)}

    orders = pair.shuffles(a.train.count)
    scores = Scores(pair, pair.x, pair.each(score, pair.folds), pair.each(score_null, range(len(orders))))

    C, names = G.C.svd(), _class_names(usable_ranks(pair, a, b))
    difference_erank, distance = _against_identity(pair.ridge(a, b).svd()) if is_shared else (None, None)
    return StructureFit(
        **scores.null_fields(names),
        scale=G.c if is_shared else None,
        correction_erank=effective_rank(C.values),
        difference_erank=difference_erank,
        distance_from_identity=distance,
        mean_shift_alignment=_alignment(C, b.mean - a.mean) if is_shared else None,
        directions=_directions(pair, a.fold, C),
        shuffled_directions=_directions(pair, a.fold, G.shuffled(orders[0]).C.svd()) if len(orders) else None,
    )


def _class_names(ranks: list[int]) -> list[str]:
    return ["translation", "scaled", *(f"rank_{rank}" for rank in ranks), "rotation", "full"]


def _class_errors(
    pair: PairedCells, G: Correction, a: FoldSplit, b: FoldSplit, paired: Rows
) -> Iterator[tuple[str, Tensor]]:
    """`paired` holds a's training rows in the order that G pairs them with b's."""
    x, ranks = a.test, usable_ranks(pair, a, b)
    if pair.x.is_shared:
        yield "translation", squared_errors(x + b.mean, b)
        yield "scaled", squared_errors(G.c * x + b.mean, b)
    if ranks:
        for rank, errors in zip(ranks, squared_errors(G.truncated(x, ranks) + b.mean, b), strict=True):
            yield f"rank_{rank}", errors
    yield "rotation", squared_errors(x @ Rotation.fit(paired, frame_of(a), frame_of(b)) + b.mean, b)
    yield "full", squared_errors(G.full(x) + b.mean, b)


def _against_identity(M: Svd) -> tuple[float | None, float | None]:
    """erank(M - I) and ‖M - I‖ / ‖M‖. Outside the span of M's directions, M - I is just -I."""
    inputs, outputs = M.inputs.dense(), M.outputs.dense()
    span = top_directions(Rows.of(torch.cat([inputs, outputs]))).dense()
    within = (span @ inputs.T * M.values) @ (outputs @ span.T) - eye(len(span), span)
    values = torch.cat([eigh(within.T @ within)[0].sqrt(), span.new_ones(inputs.shape[1] - len(span))])
    return effective_rank(values), ratio(float(values.norm()), M.norm)


def _alignment(C: Svd, shift: Rows) -> float | None:
    along = C.outputs.inner(shift)[:ALIGNMENT_DIRECTIONS]
    return ratio(float(along.abs().max()), shift.energy() ** 0.5) if len(along) else None


def _directions(pair: PairedCells, fold: Fold, C: Svd) -> Directions:
    ends = []
    for rows, array in ((C.inputs, pair.x.source), (C.outputs, pair.x.target)):
        top = rows.mix(eye(len(C.values), C.values)[:OVERLAP_DIRECTIONS]).dense()
        # Each pair has its own reduced basis, so pairs can only be compared in the full space.
        lifted = top if pair.k is None else top @ pair.x.basis(array, fold)[0]
        ends.append(lifted.cpu().numpy().astype(np.float32))
    return Directions(*ends)
