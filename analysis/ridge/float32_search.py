"""Each λ's validation error in float32, which takes a CPU half the time, and how far rounding can move it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .fold_split import FoldSplit
from .inner_fit import InnerFit, RidgePath, centred_grams, fit_bordered, fit_grams
from .whole_cell import in_float32

# Fewer training rows leave no gain (see benchmarks/lambda_search.py).
FEWEST_FLOAT32_ROWS = 100
ROUNDING = torch.finfo(torch.float32).eps  # of a Gram matrix and its factors, as a share of its norm
_MOST_DRIFT = 0.02  # of the inverse, as a share of it. Past that a first-order estimate is not safe


class _Path(NamedTuple):
    """With what its rounding error depends on, for each λ. So few numbers are quicker in NumPy."""

    path: RidgePath
    f_squared: np.ndarray
    from_inputs: np.ndarray
    from_targets: np.ndarray


@np.errstate(all="ignore")  # what overflows leaves every λ a rival
def float32_errors(a: FoldSplit, b: FoldSplit, lambdas: tuple[float, ...]) -> tuple[Tensor, Tensor] | None:
    """The errors, up to a constant and a factor, and their margins. None where float32 does not serve."""
    is_large = a.train.is_wide and b.train.is_wide and a.train.count >= FEWEST_FLOAT32_ROWS
    if not (is_large and a.workspace.device.type == "cpu"):
        return None
    if not (paths := a.workspace.cached(("float32 paths", a.key, lambdas), lambda: _paths(a, lambdas))):
        return None
    errors, margins = np.zeros(len(lambdas)), np.zeros(len(lambdas))
    for target, (path, f_squared, from_inputs, from_targets) in zip(_grams(b)[1], paths, strict=True):
        moments = path.moments(target)
        errors += (own := path.errors(moments).numpy())
        # To first order, with the norm of the coefficients f Z. The targets' norm is 1.
        coefficients = (f_squared * np.abs(moments.numpy().diagonal())).sum(1)
        margins += np.sqrt(coefficients * (1 + np.abs(own))) * from_inputs + from_targets
    return torch.from_numpy(errors), torch.from_numpy(margins)


def _paths(a: FoldSplit, lambdas: tuple[float, ...]) -> tuple[_Path, ...]:
    size, fits = _fits(a)
    grid, paths = np.divide(lambdas, size), []
    for fit in fits:
        s = fit.s.numpy()
        if not ROUNDING * s[-1] <= _MOST_DRIFT * (s[0] + grid[0]):
            return ()
        path, f_squared = fit.on(torch.from_numpy(grid)), (s + grid[:, None]) ** -2
        squares = (f_squared * fit.terms.numpy().diagonal()).sum(1)  # of the weights E f
        if path.border:
            squares += np.abs(np.einsum("lbr,lbr->l", *(each.numpy()[..., : len(s)] for each in path.border)))
        weights = np.sqrt(squares)
        from_inputs = 2 * ROUNDING * s[-1] * (1 + weights)
        paths.append(_Path(path, f_squared, from_inputs, ROUNDING * weights * (weights + 2)))
    return tuple(paths)


def _fits(a: FoldSplit) -> tuple[float, list[InnerFit]]:
    """What the Gram matrix was divided by, and the inner fits: the cell's, if the pair only lacks rows."""
    parts = (cell := a.whole_cell) and cell.inner_rows(a.fold)
    # An added row can repeat one of the cell's, which its spectrum would not show.
    if cell and parts and not any(part.adds_rows for part in parts):
        size, gram = cell.float32_gram
        return size, [fit_bordered(cell, gram, part) for part in parts]
    size, grams = _grams(a)
    return size, [*map(fit_grams, grams)]


def _grams(split: FoldSplit) -> tuple[float, tuple[Tensor, ...]]:
    def compute() -> tuple[float, tuple[Tensor, ...]]:
        size, gram = in_float32(split.train.inner(split.train))
        return size, tuple(centred_grams(gram, *part) for part in split.fold.inner)

    return split.workspace.cached(("float32 grams", split.key), compute)
