"""Eigendecomposition and Cholesky that survive a solver's failure, and small matrix helpers."""

from contextlib import nullcontext

import scipy.linalg
import torch
from torch import Tensor

from . import lapack
from .threads import one_thread

# A split eigendecomposition wakes its threads three times a column, which only a large one repays.
SMALLEST_SPLIT_EIGH = 768


def eigh(gram: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues (n), ascending and never negative, and eigenvectors (n, n) of a Gram matrix."""
    try:
        with one_thread() if gram.is_cpu and len(gram) < SMALLEST_SPLIT_EIGH else nullcontext():
            values, vectors = torch.linalg.eigh(gram)
        if (values.sum() + vectors.sum()).isfinite():
            return values.clamp(min=0), vectors
    except torch.OutOfMemoryError:
        raise
    except RuntimeError:
        pass
    # Divide and conquer can fail on repeated eigenvalues. QR iteration is slower and does not.
    values, vectors = scipy.linalg.eigh(gram.cpu().numpy(), driver="ev")
    return torch.from_numpy(values).to(gram).clamp(min=0), torch.from_numpy(vectors).to(gram)


def cholesky(matrix: Tensor) -> Tensor | None:
    """The lower factor, or None if the matrix is not numerically positive definite."""
    try:
        lower, failed = torch.linalg.cholesky_ex(matrix)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError:
        return None
    return None if failed or not lower.diagonal().sum().isfinite() else lower


def inverse_from_cholesky(lower: Tensor) -> Tensor:
    return torch.cholesky_inverse(lower).T  # symmetric, and so laid out by rows


def positive_inverse(matrix: Tensor) -> Tensor | None:
    """Of a symmetric matrix. None if it is not numerically positive definite."""
    if lapack.serves(matrix):
        return lapack.positive_inverse(matrix)
    return None if (lower := cholesky(matrix)) is None else inverse_from_cholesky(lower)


def without_centring_gap(gram: Tensor) -> Tensor:
    """A centred Gram matrix (n, n) with the zero eigenvalue of the ones vector raised to the mean one.

    Centred rows never see that direction, so no result changes, and Cholesky becomes possible.
    """
    return gram + gram.diagonal().mean() / len(gram)


def regularised(moments: Tensor, strength: float) -> Tensor:
    """moments + λI."""
    result = moments.clone()
    result.diagonal().add_(strength)
    return result


def eye(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=like.dtype, device=like.device)


def centre(values: Tensor) -> tuple[Tensor, Tensor]:
    """Centred rows (n, d) and their mean (1, d). A constant column becomes exactly zero."""
    shifted = values - values[:1]
    shift = shifted.mean(dim=0, keepdim=True)
    return shifted.sub_(shift), values[:1] + shift
