"""A ridge fit at the λ one step down its grid and one step up, from the inverse that the fit has already.

With u = λ(K + λI)⁻¹, the weights w at λ(1 + ρ) are w - ρwu / (1 + ρu). The eigenvalues of u lie in (0, 1],
where a short polynomial stands for 1 / (1 + ρu). So a few products replace two factorisations.
"""

import math
from functools import cache

from numpy.polynomial import Chebyshev, Polynomial

# Of the change in the weights. It only sets the width of a small part of an interval.
_TOLERANCE = 0.015
WIDEST_STEP = math.log(11)  # of log λ; past it the polynomial grows long


@cache
def step_coefficients(step: float) -> list[float]:
    """Of wu, wu², ... in the change of w, for a step of log λ."""
    terms, rho = math.ceil(math.log(_TOLERANCE / 2) / math.log(math.tanh(abs(step) / 4))), math.expm1(step)
    fitted = Chebyshev.interpolate(lambda u: -rho / (1 + rho * u), terms - 1, domain=(0, 1))
    found = fitted.convert(kind=Polynomial).coef.tolist()
    return found + [0.0] * (terms - len(found))
