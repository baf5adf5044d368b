"""Choosing ridge's λ. One eigendecomposition per regressor and inner fold serves every λ and target."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..linalg import cholesky, regularised, without_centring_gap
from .float32_search import float32_errors
from .fold_split import FoldSplit
from .inner_fit import InnerFit, centred_grams, centred_rows, fit_bordered, fit_grams, fit_rows

_BORDER_ROUNDING = 100 * torch.finfo(torch.float64).eps  # times the condition number
_TIE = 1e-8  # of the targets' energy: closer errors than this are one λ as good as another
# The default grid, in half decades about the input's sum of squares: from where rounding takes over, to
# where the map predicts nothing.
_STEPS = range(-22, 7)


class Choice(NamedTuple):
    """The chosen λ, and between the grid's points where the error is least."""

    strength: float
    offset: float  # from the chosen point, in steps: at most a half
    step: float  # of log λ


def lambda_grid(a: FoldSplit, named: tuple[float, ...] | None) -> tuple[float, ...]:
    """A named grid as it is; by default the powers of √10 that can matter at the scale of `a`."""
    if named:
        return named
    middle = round(2 * math.log10(max(a.energy, 1e-200) if a.energy else 1))
    # With no inner fold to choose on, the mean is the safest prediction.
    return tuple(10.0 ** ((middle + step) / 2) for step in (_STEPS if a.fold.inner else _STEPS[-1:]))


def choose_lambda(a: FoldSplit, b: FoldSplit, lambdas: tuple[float, ...]) -> Choice:
    """The λ of an ascending grid with the least error summed over the inner folds; ties take the smallest."""

    def choose() -> Choice:
        errors, best = _search(a, b, lambdas)
        if best in (0, len(lambdas) - 1):
            return Choice(lambdas[best], 0.0, 0.0)
        before, least, after = errors[best - 1 : best + 2].tolist()
        vertex = (before - after) / (2 * bend) if (bend := before + after - 2 * least) > 0 else 0.0
        step = math.log(lambdas[best + 1] / lambdas[best - 1]) / 2
        return Choice(lambdas[best], max(-0.5, min(0.5, vertex)), step)

    return a.workspace.cached(("lambda", a.key, b.key, lambdas), choose)


def _search(a: FoldSplit, b: FoldSplit, lambdas: tuple[float, ...]) -> tuple[Tensor, int]:
    """Each λ's error, up to a constant and a factor, and which is least. The cheapest sure way is taken."""
    grid = torch.tensor(lambdas, dtype=torch.float64, device=a.workspace.device)
    if rough := float32_errors(a, b, lambdas):
        errors, rivals = rough[0], _rivals(*rough).nonzero()[:, 0]
        if len(rivals) == 1:
            return errors, int(rivals)
        # Two are factorised sooner than one matrix is decomposed. More would leave the parabola unsure too.
        if len(rivals) == 2 and (exact := _factorised_errors(a, b, grid[rivals])) is not None:
            return errors, int(rivals[exact.argmin()])
    if (errors := _bordered_errors(a, b, grid)) is None:
        errors = _inner_errors(a, b, grid)
    return errors, int(errors.argmin())


def _rivals(errors: Tensor, margin: Tensor) -> Tensor:
    """Which errors could be the least. All of them, if one is undefined."""
    return ~(errors - margin > (errors + margin).min())


def _inner_errors(a: FoldSplit, b: FoldSplit, grid: Tensor) -> Tensor:
    """Each λ's validation error, summed over the inner folds, less a constant."""
    return _summed_errors(a, b, a.workspace.cached(("inner fits", a.key), lambda: _inner_fits(a)), grid)


def _summed_errors(a: FoldSplit, b: FoldSplit, fits: Sequence[InnerFit], grid: Tensor) -> Tensor:
    target = b.train.inner(b.train) if b.train.is_wide else b.train.dense()
    errors = torch.zeros_like(grid)
    for (train, held_out), fit in zip(a.fold.inner, fits, strict=True):
        path = fit.on(grid)
        if b.train.is_wide:
            errors += path.errors(path.moments(centred_grams(target, train, held_out)))
        else:
            rows = centred_rows(target, train, held_out)
            Z = fit.U.T @ rows[: len(train)]
            errors += path.errors(torch.cat([Z, rows[len(train) :]]) @ Z.T)
    return errors


def _bordered_errors(a: FoldSplit, b: FoldSplit, grid: Tensor) -> Tensor | None:
    """The same from the cell's own decompositions. None if its rows differ much, or rounding could choose."""
    if not (cell := a.whole_cell) or not (parts := cell.inner_rows(a.fold)):
        return None
    fits = [fit_bordered(cell, cell.gram, part) for part in parts]
    errors = _summed_errors(a, b, fits, grid)
    spectra = torch.stack([fit.s[[0, len(part.own) - 1]] for fit, part in zip(fits, parts, strict=True)])
    condition = 1 + spectra[:, 1].max() / (spectra[:, 0].min() + grid)
    margin = _BORDER_ROUNDING * condition * (b.energy + errors.abs())
    is_rival = _rivals(errors, margin)
    is_settled = int(is_rival.sum()) == 1 or bool((margin[is_rival] <= _TIE * b.energy).all())
    return errors if is_settled else None


def _factorised_errors(a: FoldSplit, b: FoldSplit, grid: Tensor) -> Tensor | None:
    """The same in the dual form for a few λ, by Cholesky. None if that fails."""
    errors = torch.zeros_like(grid)
    for part in a.fold.inner:
        grams = (centred_grams(split.train.inner(split.train), *part) for split in (a, b))
        (train, held_out), (targets, truth) = (each.split([*map(len, part)]) for each in grams)
        train = without_centring_gap(train)
        for place, strength in enumerate(grid.tolist()):
            if (lower := cholesky(regularised(train, strength))) is None:
                return None
            weights = torch.cholesky_solve(held_out.T, lower).T
            errors[place] += (torch.addmm(truth, weights, targets, beta=-2) * weights).sum()
    return errors


def _inner_fits(a: FoldSplit) -> tuple[InnerFit, ...]:
    if a.train.is_wide:
        gram = a.train.inner(a.train)
        return tuple(fit_grams(centred_grams(gram, *part)) for part in a.fold.inner)
    return tuple(fit_rows(centred_rows(a.train.dense(), *part), len(part[0])) for part in a.fold.inner)
