"""The literal method: each unit alone, by dense formulas. The benchmark's baseline and the tests' oracle.

Every ridge fit takes an eigendecomposition per inner fold and builds a d x d map for every λ, and the
rotation is the SVD of a d x d matrix. It is not handicapped: it decomposes the smaller of the Gram matrix and
the covariance, and reuses that for the whole grid.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def ridge_path(a: Tensor, b: Tensor) -> Callable[[float], Tensor]:
    """λ -> (ãᵀã + λI)⁻¹ ãᵀb̃."""
    a, b = a - a.mean(0), b - b.mean(0)
    if len(a) <= a.shape[1]:
        s, U = torch.linalg.eigh(a @ a.T)
        left, right = a.T @ U, U.T @ b
    else:
        s, left = torch.linalg.eigh(a.T @ a)
        right = left.T @ (a.T @ b)
    return lambda strength: (left / (s.clamp(min=0) + strength)) @ right


def choose_lambda(a: Tensor, b: Tensor, inner: Tensor, lambdas: Sequence[float]) -> float:
    errors = a.new_zeros(len(lambdas))
    for label in inner.unique():
        train, held_out = inner != label, inner == label
        if train.sum() >= 3:
            path = ridge_path(a[train], b[train])
            inputs, targets = a[held_out] - a[train].mean(0), b[held_out] - b[train].mean(0)
            errors += torch.stack(
                [(inputs @ path(strength) - targets).square().sum() for strength in lambdas]
            )
    return lambdas[int(errors.argmin())]


def ridge(a: Tensor, b: Tensor, inner: Tensor, lambdas: Sequence[float]) -> Tensor:
    return ridge_path(a, b)(choose_lambda(a, b, inner, lambdas))


def rot(a: Tensor, b: Tensor) -> Tensor:
    U, values, Vt = torch.linalg.svd((a - a.mean(0)).T @ (b - b.mean(0)), full_matrices=False)
    kept = values > 1e-7 * values[0]
    return U[:, kept] @ Vt[kept]


def fold_errors(arrays: Sequence[Tensor], test: Tensor, inner: Tensor, lambdas: Sequence[float]) -> Tensor:
    """Squared errors (10, test rows) of the ceiling and the nine rungs.

    `arrays` are x_S, y_S, x_T and y_T, each (n, d); `test` (n) is a mask; `inner` (n) labels inner folds.
    """
    x_S, y_S, x_T, y_T = (values[~test] for values in arrays)
    x, y = arrays[2][test], arrays[3][test]
    W, A, B, own = (
        ridge(a, b, inner[~test], lambdas) for a, b in ((x_S, y_S), (x_T, x_S), (y_S, y_T), (x_T, y_T))
    )
    mean_S, mean_T, centred = y_S.mean(0), y_T.mean(0), x - x_T.mean(0)
    direct, p, P, moved = (x - x_S.mean(0)) @ W, centred @ W, (x_T - x_T.mean(0)) @ W, centred @ A @ W
    alpha = (P * (y_T - mean_T)).sum() / P.square().sum()
    predictions = (
        centred @ own + mean_T,
        direct + mean_S,
        p + mean_S,
        direct + mean_T,
        p + mean_T,
        alpha * p + mean_T,
        p @ rot(P, y_T) + mean_T,
        moved + mean_T,
        p @ B + mean_T,
        moved @ B + mean_T,
    )
    return torch.stack([(prediction - y).square().sum(1) for prediction in predictions])
