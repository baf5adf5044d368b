"""The inverse square root of a positive tridiagonal matrix T, with no eigenvector.

x^(-1/2) is 2/π times the integral of 1 / (x + t²) over t > 0. The trapezoid rule in log t makes that a short
sum of shifted inverses. Each inverse is its diagonal times running products of its Cholesky multipliers, so
the whole sum is one thin matrix product.
"""

import math

import numpy as np
import torch
from scipy.linalg.lapack import dpttrf  # pyright: ignore[reportAttributeAccessIssue]
from torch import Tensor
from torch.nn.functional import pad

_STEP = 0.6  # of log t. The rule is wrong by 4 exp(-π² / step), or 3e-7
# From the rank's tolerance, of the root of T's norm, to where the rest of the sum is a constant.
_POINTS = 1e-7 * np.exp(_STEP * np.arange(35))
_WEIGHTS = 2 / math.pi * _STEP * _POINTS
_WEIGHTS[0] /= -math.expm1(-_STEP)  # it stands for all the smaller points too
_CONSTANT = 2 / math.pi * _STEP / _POINTS[-1] / math.expm1(_STEP)
# Running products start again every few rows, and none within them may leave float64's range.
_ROWS, _LEAST = 16, 1e-17


def inverse_root(diagonal: Tensor, beside: Tensor) -> tuple[Tensor, float] | None:
    """T^(-1/2) (n, n), short where an eigenvalue nears the rank's tolerance, and T's rank.

    None if rounding has made T indefinite, or it is zero.
    """
    size = float(diagonal.max() + 2 * beside.abs().max())
    if not 0 < size < math.inf:
        return None
    n, e = len(diagonal), np.append(beside.numpy() / size, 0)
    shifted = diagonal.numpy() / size + _POINTS[:, None] ** 2
    down, up = _pivots(shifted, e), _pivots(shifted[:, ::-1], np.roll(e[::-1], -1))
    if down is None or up is None:
        return None
    inverses = 1 / (down - e**2 / np.roll(up[:, ::-1], -1, 1))  # each inverse's diagonal
    rank = n - _POINTS[0] ** 2 * inverses[0].sum()

    upper = _running_products(-e / down, inverses * _WEIGHTS[:, None])
    root = upper + upper.T
    root.diagonal().mul_(0.5).add_(_CONSTANT)
    return root.div_(size**0.5), float(rank)


def _pivots(diagonals: np.ndarray, beside: np.ndarray) -> np.ndarray | None:
    """Of each shift's LDLᵀ. `beside` ends in a zero, so that all the shifts are one long matrix."""
    pivots, _, failed = dpttrf(diagonals.ravel(), np.tile(beside, len(diagonals))[:-1])
    return None if failed else pivots.reshape(diagonals.shape)


def _running_products(multipliers: np.ndarray, weights: np.ndarray) -> Tensor:
    """Σ_p weights_pj Π multipliers_pk over i ≤ k < j. Zero (n, n) below the diagonal."""
    shifts, n = weights.shape
    blocks = -(-n // _ROWS)

    def in_blocks(values: np.ndarray) -> Tensor:
        return pad(torch.from_numpy(values), (0, blocks * _ROWS - n), value=1).view(shifts, blocks, _ROWS)

    steps = in_blocks(np.copysign(np.maximum(np.abs(multipliers), _LEAST), multipliers))
    through = steps.cumprod(2)
    within = through / steps  # from a block's start to each of its rows
    is_later = torch.ones(blocks, blocks, dtype=torch.bool, device="cpu").triu_(1)[:, None]
    between = through[:, :, -1].roll(1, 1).where(is_later, 1.0).cumprod(2)  # from start to start
    right = between[..., None] * (within * in_blocks(weights))
    return (within.reciprocal().permute(1, 2, 0) @ right.flatten(2)).flatten(0, 1)[:n, :n].triu_()
