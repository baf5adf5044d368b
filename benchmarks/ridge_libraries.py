"""Cross-validated ridge in himalaya and scikit-learn, set up as well as they can be for one of our fits.

Each gets an intercept, our grid and one λ for all targets. himalaya gets our inner folds, and its
kernel form, which suits fewer rows than dimensions. scikit-learn gets leave-one-out, its only fast method.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from himalaya.backend import set_backend
from himalaya.kernel_ridge import KernelRidgeCV
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit

# (inputs, targets, inner folds, grid) -> a fitted estimator
Fitter = Callable[[np.ndarray, np.ndarray, np.ndarray, Sequence[float]], object]


def fitters(device: torch.device) -> dict[str, Fitter]:
    backends = ("torch_cuda",) if device.type == "cuda" else ("numpy", "torch")
    return {f"himalaya, {name}": partial(_himalaya, name) for name in backends} | {"scikit-learn": _scikit}


def _himalaya(backend: str, a: np.ndarray, b: np.ndarray, inner: np.ndarray, grid: Sequence[float]) -> object:
    set_backend(backend)
    folds, shared = PredefinedSplit(inner), {"local_alpha": False}
    return KernelRidgeCV(np.array(grid), cv=folds, fit_intercept=True, solver_params=shared).fit(a, b)  # pyright: ignore[reportArgumentType]


def _scikit(a: np.ndarray, b: np.ndarray, _: np.ndarray, grid: Sequence[float]) -> object:
    return RidgeCV(grid).fit(a, b)  # pyright: ignore[reportArgumentType]
