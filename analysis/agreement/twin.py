"""The twin: a simulated pair with the real contexts and one shared map, scored by the ladder."""

from dataclasses import replace

import numpy as np
import torch

from ..batteries.rung_scores import score_ladder
from ..batteries.rungs import BIAS_REFIT
from ..linalg import eigh
from ..paired_cells import PairedCells
from ..results import ratio
from .model import Estimate, blocks_of, levelled_contexts
from .preprocessing import stacked_sizes, with_zero_mean

COLUMNS = 512


def twin_recoveries(pair: PairedCells, found: Estimate) -> dict[float, float]:
    """Rung 4's recovery at each tilt that has one. The map has the target's signal and the fitted noise."""
    blocks, contexts = blocks_of(pair), levelled_contexts(pair, (pair.x.source, pair.x.target))
    assert contexts
    random, like = np.random.default_rng(abs(pair.settings.seed)), contexts.vectors
    shapes = (len(contexts.values), COLUMNS), (2, pair.n, COLUMNS)
    one_map, noise = (torch.from_numpy(random.normal(size=shape)).to(like) for shape in shapes)
    # An eigenvector's sign is its solver's choice, and would make the draw depend on the device.
    one_map *= like.gather(0, like.abs().argmax(0, keepdim=True)).sign().T
    settings, recoveries = replace(pair.settings, null_draws=0, bootstrap_draws=0), {}
    for tilt, fit in found.by_tilt.items():
        if fit.signals[1] <= 0 or fit.b <= 0:
            continue
        # No bound holds the fitted noise, so a negative variance counts as none.
        variances, axes = eigh(torch.from_numpy(fit.theta[[3, 5, 5, 4]].reshape(2, 2)).to(like))
        answers = torch.tensordot(axes * variances.sqrt() @ axes.T, noise, 1)
        signal = contexts.factor(tilt) @ one_map * (fit.signals[1] / fit.b) ** 0.5
        for block, stacked in zip(blocks, signal.split(stacked_sizes(blocks)), strict=True):
            answers[:, block] += torch.stack([with_zero_mean(half) for half in stacked.chunk(2)])
        # With the very same inputs, so that the twin shares the ladder's factorisations.
        source, target = (
            pair.source.with_targets(pair.ids, answers[0]),
            pair.target.with_targets(pair.ids, answers[1]),
        )
        twin = PairedCells(source, target, settings, pair.ids, pair.workspace, pair.groups)
        if twin.fitted:
            scores = score_ladder(twin, [BIAS_REFIT])
            if (recovery := ratio(scores.r2(BIAS_REFIT) or 0.0, scores.r2("ceiling") or 0.0)) is not None:
                recoveries[tilt] = recovery
    return recoveries
