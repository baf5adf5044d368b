"""Rows that nearly repeat one another, found from their vectors alone."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from .linalg import centre

# A row's copies lie within this share of the squared distance to its next nearest row. A gap, unlike a
# fixed radius, does not take neighbours in a few dimensions for copies.
GAP = 0.05
# More alike rows than this share are a kind of input, such as one template, and no fold could hold them.
LARGEST_GROUP_SHARE = 1 / 3
_ROWS_COMPARED = 512  # all with all; more are first cut into parts, in several ways
_CUTS = 4
_ROUNDING = 1e-10  # of squared distances between standardised rows


def near_copies(values: Tensor) -> np.ndarray:
    """Pairs (links, 2) of positions among the rows (n, d), which join each row to its near-copies."""
    links = [np.empty((0, 2), np.int64)]
    if len(values) > 3:
        rows = centre(values.double())[0]
        spread = rows.square().mean(0).sqrt()
        rows /= spread.where(spread > 0, 1.0) * rows.shape[1] ** 0.5
        random, everything = np.random.default_rng(0), torch.arange(len(rows), device=rows.device)
        for _ in range(_CUTS if len(rows) > _ROWS_COMPARED else 1):
            links += [part.cpu().numpy()[_links(rows[part])] for part in _parts(rows, everything, random)]
    return np.concatenate(links)


def _parts(rows: Tensor, positions: Tensor, random: np.random.Generator) -> Iterator[Tensor]:
    """Halved along random directions, which seldom separate a row from its copy."""
    if len(positions) <= _ROWS_COMPARED:
        yield positions
        return
    along = rows[positions] @ torch.from_numpy(random.normal(size=rows.shape[1])).to(rows)
    for half in positions[along.argsort(stable=True)].chunk(2):
        yield from _parts(rows, half, random)


def _links(rows: Tensor) -> np.ndarray:
    distances = torch.cdist(rows, rows).square_().clamp_(min=_ROUNDING).fill_diagonal_(torch.inf)
    nearest = distances.topk(max(2, int(LARGEST_GROUP_SHARE * len(rows))), largest=False).values
    before_gap = nearest[:, :-1] < GAP * nearest[:, 1:]
    radius = (nearest[:, :-1] * before_gap).amax(1, keepdim=True)
    is_near = distances <= radius
    # Mutual, or an outlier would join the rows that happen to be least far from it.
    return (is_near & is_near.T).triu().nonzero().cpu().numpy()
