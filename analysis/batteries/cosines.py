"""Cosines between the two cells' own maps: raw, after Procrustes alignment, and of their spectra."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ..data.cell import Cell
from ..inference.scores import NULL_PERCENTILE
from ..paired_cells import PairedCells
from ..results import Fit, fit_fields
from ..ridge.dual_form import Rows
from ..ridge.fold_split import FoldSplit
from ..ridge.frames import frame_of
from ..ridge.maps import Svd
from ..ridge.rotation import Rotation
from ..settings import DEFAULT_SETTINGS, FitSettings
from ..workspace import Workspace, retry_on_oom


@dataclass(frozen=True, kw_only=True, eq=False)
class CosineFit(Fit):
    """`n` counts the paired rows. Under random rotations a cosine has mean 0 and `rotation_null_sd`."""

    raw: float | None = None
    aligned: float | None = None
    spectrum: float | None = None
    rotation_null_sd: float | None = None
    aligned_null_mean: float | None = None
    aligned_null_low: float | None = None
    aligned_null_high: float | None = None


@retry_on_oom
def fit_cosines(
    source: Cell,
    target: Cell,
    settings: FitSettings = DEFAULT_SETTINGS,
    *,
    rows: Collection[str] | None = None,
    workspace: Workspace | None = None,
) -> CosineFit:
    """Compare W_S and W_T, each fitted on all of its cell's rows (within `rows`), in the full space."""
    pair = PairedCells(source, target, replace(settings, basis="ambient"), rows, workspace)
    if not pair.fitted:
        return CosineFit(n=pair.n)

    W_S, W_T = (_own_map(pair, cell, rows) for cell in (source, target))
    norms = W_S.norm * W_T.norm
    if norms == 0:
        return CosineFit(**fit_fields(pair))

    (x_S, x_T), (y_S, y_T) = pair.x.splits(pair.whole), pair.y.splits(pair.whole)
    images, x_frames, y_frames = W_S.images, (frame_of(x_S), frame_of(x_T)), (frame_of(y_S), frame_of(y_T))

    def aligned(x: Rows, y: Rows) -> float:
        return W_T.dot(W_S.inputs @ Rotation.fit(x, *x_frames), images @ Rotation.fit(y, *y_frames)) / norms

    orders = pair.shuffles(pair.n)[: settings.costly_null_draws]
    null = pair.each(lambda order: aligned(x_S.train.shuffle(order), y_S.train.shuffle(order)), [*orders])
    shared_rank = min(len(W_S.values), len(W_T.values))
    return CosineFit(
        **fit_fields(pair),
        raw=W_T.dot(W_S.inputs, images) / norms if pair.x.is_shared and pair.y.is_shared else None,
        aligned=aligned(x_S.train, y_S.train),
        spectrum=float(W_S.values[:shared_rank] @ W_T.values[:shared_rank]) / norms,
        rotation_null_sd=1 / math.sqrt(pair.x.target.width * pair.y.target.width),
        aligned_null_mean=float(np.mean(null)) if null else None,
        aligned_null_low=float(np.percentile(null, 100 - NULL_PERCENTILE)) if null else None,
        aligned_null_high=float(np.percentile(null, NULL_PERCENTILE)) if null else None,
    )


def _own_map(pair: PairedCells, cell: Cell, rows: Collection[str] | None) -> Svd:
    alone = PairedCells(cell, cell, pair.settings, rows, pair.workspace)
    return pair.ridge(
        FoldSplit.of(alone.x.source, alone.whole), FoldSplit.of(alone.y.source, alone.whole)
    ).svd()
