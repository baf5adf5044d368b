"""Choosing ridge's λ. One eigendecomposition per regressor and inner fold serves every λ and target."""

from typing import NamedTuple

import torch
from torch import Tensor

from .linalg import eigh
from .spans import columns
from .split import Split


class InnerFit(NamedTuple):
    """A regressor on one inner fold: ridge predicts E diag(1 / (s + λ)) Uᵀ Ỹ for the validation rows."""

    s: Tensor  # (r)
    U: Tensor  # (training rows, r)
    E: Tensor  # (validation rows, r)
    EtE: Tensor  # (r, r)


def choose_lambda(a: Split, b: Split, lambdas: tuple[float, ...]) -> float:
    """The λ of an ascending grid with the least error summed over the inner folds; ties take the smallest."""
    return a.workspace.cached(
        ("lambda", a.key, b.key, lambdas), lambda: lambdas[int(_inner_errors(a, b, lambdas).argmin())]
    )


def _inner_errors(a: Split, b: Split, lambdas: tuple[float, ...]) -> Tensor:
    """Each λ's squared validation error, less a constant: fᵀ[(EᵀE) ∘ (ZZᵀ)]f - 2 fᵀ diag(EᵀỸ_val Zᵀ)."""
    grid = torch.tensor(lambdas, dtype=torch.float64, device=a.workspace.device)
    errors = torch.zeros_like(grid)
    fits = a.workspace.cached(("inner fits", a.key), lambda: _inner_fits(a))
    target = b.train.inner(b.train) if b.train.is_wide else b.train.dense()
    for (train, held_out), (s, U, E, EtE) in zip(a.fold.inner, fits, strict=True):
        if b.train.is_wide:
            train_gram, held_out_gram = _centred_grams(target, train, held_out)
            ZZt, agreement = U.T @ (train_gram @ U), (E * (held_out_gram @ U)).sum(0)
        else:
            train_rows, held_out_rows = _centred_rows(target, train, held_out)
            Z = U.T @ train_rows
            ZZt, agreement = Z @ Z.T, ((E.T @ held_out_rows) * Z).sum(1)
        f = (s + grid[:, None]).reciprocal_()
        errors += ((f @ ZZt.mul_(EtE) - 2 * agreement) * f).sum(1)
    return errors


def _inner_fits(a: Split) -> tuple[InnerFit, ...]:
    gram = a.train.inner(a.train) if a.train.is_wide else None
    fits = []
    for train, held_out in a.fold.inner:
        if gram is not None:
            train_gram, held_out_gram = _centred_grams(gram, train, held_out)
            s, U = eigh(train_gram)
            E = held_out_gram @ U
        else:
            train_rows, held_out_rows = _centred_rows(a.train.dense(), train, held_out)
            if len(train) <= a.train.width:
                s, U = eigh(train_rows @ train_rows.T)
                E = held_out_rows @ train_rows.T @ U
            else:
                s, V = eigh(train_rows.T @ train_rows)
                U, E = train_rows @ V, held_out_rows @ V
        fits.append(InnerFit(s, U, E, E.T @ E))
    return tuple(fits)


def _centred_grams(gram: Tensor, train: Tensor, held_out: Tensor) -> tuple[Tensor, Tensor]:
    """Products of the training and held-out rows with the training rows, all centred on the latter."""
    against_train = columns(gram, train)
    return _centred_rows(against_train.sub_(against_train.mean(1, keepdim=True)), train, held_out)


def _centred_rows(values: Tensor, train: Tensor, held_out: Tensor) -> tuple[Tensor, Tensor]:
    train_rows = values.index_select(0, train)
    mean = train_rows.mean(0)
    return train_rows.sub_(mean), values.index_select(0, held_out).sub_(mean)
