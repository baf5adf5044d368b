"""The orthogonal polar factor UVᵀ of a matrix by products, which a GPU does far faster than an SVD.

One dynamically weighted Halley step (Nakatsukasa, Bai and Gygi, 2010) lifts the singular values to within
a factor of 50 of each other. Scaled Newton-Schulz steps (Chen and Chow, 2014) then take them to 1.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..linalg import cholesky, regularised

# Singular values above this share of the largest reach 1. Those at the rank's tolerance get only part of
# the way, so a caller sees, as a loss of length, any weight on directions that an SVD would have dropped.
RESOLVED = 3e-7
_HEADROOM = 1.01  # rounding must not push a value past the top of a step's range, where it changes sign
_NEARLY_ONE = 0.995


def iterated_polar(matrix: Tensor) -> Tensor | None:
    """UVᵀ, short in its weakest directions. None for a zero matrix, or if the solver fails."""
    unit = matrix / matrix.norm().clamp(min=torch.finfo(matrix.dtype).tiny)
    gram = unit @ unit.T
    if not (largest := float(gram.norm())) > 0:  # bounds the largest eigenvalue, and closely
        return None
    a, b, c = _halley_weights(RESOLVED)
    if (lower := cholesky(regularised(gram, largest / c))) is None:
        return None
    lifted = (unit * (b / c)).add_(torch.cholesky_solve(unit, lower), alpha=(a - b / c) * largest / c)
    least = RESOLVED * (a + b * RESOLVED**2) / (1 + c * RESOLVED**2)

    # The matrix is well conditioned now, so half precision turns each direction by only about 1e-3.
    rows, columns = matrix.shape
    rough = pad(lifted.div_(largest**0.5).half(), (0, -columns % 8, 0, -rows % 8))  # as tensor cores need
    while least < _NEARLY_ONE:
        scale = math.sqrt(3 / (_HEADROOM**2 + _HEADROOM * least + least**2))
        rough, least = _newton_schulz(rough, scale), 1.5 * scale * least - 0.5 * (scale * least) ** 3
    return _newton_schulz(rough[:rows, :columns].to(matrix.dtype), 1.0)


def _halley_weights(least: float) -> tuple[float, float, float]:
    """Of x (a + bx²) / (1 + cx²), which takes [least, 1] as near to 1 as such a function can."""
    d = (4 * (1 - least**2) / least**4) ** (1 / 3)
    a = math.sqrt(1 + d) + math.sqrt(8 - 4 * d + 8 * (2 - least**2) / (least**2 * math.sqrt(1 + d))) / 2
    b = (a - 1) ** 2 / 4
    return a, b, a + b - 1


def _newton_schulz(matrix: Tensor, scale: float) -> Tensor:
    return torch.addmm(matrix, matrix @ matrix.T, matrix, beta=1.5 * scale, alpha=-0.5 * scale**3)
