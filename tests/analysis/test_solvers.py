"""The building blocks against scikit-learn, SciPy and the literal method."""

import numpy as np
import pytest
import scipy.linalg
import torch
from sklearn.linear_model import Ridge as ReferenceRidge
from sklearn.metrics import r2_score

from speaker_lattice.analysis import Cell, fit_cell, fit_ladder, fit_map
from speaker_lattice.analysis.data.folds import fold_of
from speaker_lattice.analysis.paired_cells import PairedCells
from speaker_lattice.analysis.ridge import float32_search, selection
from speaker_lattice.analysis.ridge.dual_form import Rows
from speaker_lattice.analysis.ridge.frames import frame_of
from speaker_lattice.analysis.ridge.rotation import Rotation
from speaker_lattice.analysis.ridge.spectra import left_singular
from support.cells import LAMBDAS, NAMED, QUICK, TALL, WIDE, make_ids, pair_of, related_arrays
from support.dense import fold_labels, literal


def test_folds_are_pinned():
    assert [fold_of(name, "outer", 5, 42) for name in ("c0000", "c0002")] == [0, 3]
    assert [fold_of(name, "inner", 3, 42) for name in ("c0000", "c0002")] == [1, 0]


def test_the_default_grid():
    np.testing.assert_allclose(LAMBDAS, np.logspace(-2, 7, 19), rtol=1e-14)


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_the_ceiling_is_scikit_learns_nested_ridge(shape):
    x, y, _, _ = related_arrays(*shape, noise=1.0)
    outer, inner = (labels.numpy() for labels in fold_labels(len(x)))

    def predict(strength, train, test):
        return ReferenceRidge(alpha=strength).fit(x[train], y[train]).predict(x[test])

    def inner_error(strength, train):
        parts = [(train & (inner != label), train & (inner == label)) for label in range(3)]
        return sum(np.square(predict(strength, a, b) - y[b]).sum() for a, b in parts)

    chosen = [min(LAMBDAS, key=lambda value: inner_error(value, outer != fold)) for fold in range(5)]
    predictions = np.empty_like(y)
    for fold, strength in enumerate(chosen):
        predictions[outer == fold] = predict(strength, outer != fold, outer == fold)

    fit = fit_cell(Cell(make_ids(len(x)), x, y), QUICK)
    assert list(fit.ceiling_lambdas) == chosen
    assert fit.ceiling == pytest.approx(r2_score(y, predictions, multioutput="variance_weighted"), abs=1e-9)
    np.testing.assert_allclose(fit.ceiling_errors, np.square(predictions - y).sum(1), rtol=1e-8)
    np.testing.assert_allclose(fit.total_errors, np.square(y - y.mean(0)).sum(1), rtol=1e-10)


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_a_fitted_map_predicts_like_scikit_learn(shape):
    x, y, new, _ = related_arrays(*shape)
    fitted = fit_map(Cell(make_ids(len(x)), x, y), QUICK)
    expected = ReferenceRidge(alpha=fitted.ridge_lambda).fit(x, y).predict(new)
    np.testing.assert_allclose(fitted.predict(new), expected, atol=1e-8)


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_the_rotation_is_scipys_procrustes(shape):
    a, b = np.random.default_rng(0).normal(size=(2, *shape))
    unit = PairedCells(*pair_of(a, a, b, b), QUICK, None, None)
    source, target = unit.x.splits(unit.whole)
    a, b = a - a.mean(0), b - b.mean(0)
    # On the rows themselves, SciPy's arbitrary completion beyond the rank plays no part.
    expected = a @ scipy.linalg.orthogonal_procrustes(a, b)[0]
    np.testing.assert_allclose(
        (source.train @ Rotation.fit(source.train, frame_of(source), frame_of(target))).dense(),
        expected,
        atol=1e-7,
    )


def test_small_singular_values_keep_their_digits():
    rng = np.random.default_rng(0)
    values = np.array([1, 1e-2, 1e-5, 1e-6, 1.01e-7, 0.99e-7, 1e-9])
    left, right = (np.linalg.qr(rng.normal(size=(size, len(values))))[0] for size in (20, 50))
    found, _ = left_singular(Rows.of(torch.from_numpy(left * values @ right.T)))
    np.testing.assert_allclose(found, values[:5], rtol=1e-6)


def rivals(a, b, lambdas):
    """How many values of λ float32 leaves in the running."""
    found = float32_search.float32_errors(a, b, lambdas)
    return int(selection._rivals(*found).sum()) if found else len(lambdas)


def test_float32_chooses_lambda_only_where_float64_agrees(monkeypatch):
    monkeypatch.setattr(float32_search, "FEWEST_FLOAT32_ROWS", 0)
    rng, grid, outcomes = np.random.default_rng(0), torch.tensor(LAMBDAS, dtype=torch.float64), []
    for seed in range(60):
        x, y, _, _ = related_arrays(*WIDE, seed, noise=10 ** rng.uniform(-3, 1))
        x[:, 0] *= 10.0 ** rng.integers(5)  # a massive activation
        x[: rng.choice([0, 0, 9])] = x[0]
        x, y = x * rng.choice([1e-3, 1, 1, 30, 1e30]), y[:: rng.choice([1, 1, -1])] * rng.choice([1, 1e30])
        unit = PairedCells(*pair_of(x, y, x, y), QUICK, None, None)
        a, b = unit.x.splits(unit.whole)[0], unit.y.splits(unit.whole)[0]
        outcomes.append(rivals(a, b, LAMBDAS) == 1)
        assert (
            selection.choose_lambda(a, b, LAMBDAS).strength
            == grid[selection._inner_errors(a, b, grid).argmin()]
        )
    assert 10 < sum(outcomes) < 50


def test_float64_settles_what_float32_cannot_tell_apart(monkeypatch):
    monkeypatch.setattr(float32_search, "FEWEST_FLOAT32_ROWS", 0)
    unit = PairedCells(*pair_of(*related_arrays(*WIDE, noise=1)), QUICK, None, None)
    a, b = unit.x.splits(unit.whole)[0], unit.y.splits(unit.whole)[0]
    winners = set()
    for near in (0.1, 1e4):  # on either side of the best λ
        lambdas = (near, near * (1 + 1e-6), 1e9)
        grid = torch.tensor(lambdas, dtype=torch.float64)
        expected = selection._inner_errors(a, b, grid)
        assert rivals(a, b, lambdas) == 2
        winners.add(winner := int(expected.argmin()))
        assert selection.choose_lambda(a, b, lambdas).strength == lambdas[winner]
    assert winners == {0, 1}


def awkward(kind):
    arrays = related_arrays(
        *{"folds on both sides of d": (60, 48), "inner folds below d": (60, 40)}.get(kind, WIDE)
    )
    x_S, y_S, x_T, y_T = arrays
    if kind == "repeated answers":
        y_S[:20], y_T[15:30] = y_S[0], y_T[15]
    if kind == "repeated contexts":
        x_S[:30], x_T[20:40] = x_S[0], x_T[20]
    if kind == "narrow x":
        return x_S[:, :8], y_S, x_T[:, :8], y_T
    if kind == "narrow y":
        return x_S, y_S[:, :8], x_T, y_T[:, :8]
    for values in arrays:
        if kind == "massive activation":
            values[:, 0] = 1e5 + 1000 * values[:, 0]
    return arrays


@pytest.mark.parametrize(
    "kind",
    [
        "folds on both sides of d",
        "inner folds below d",
        "repeated answers",
        "repeated contexts",
        "narrow x",
        "narrow y",
        "massive activation",
    ],
)
def test_the_ladder_equals_the_literal_method(kind, monkeypatch):
    arrays = awkward(kind)
    monkeypatch.setattr(
        "speaker_lattice.analysis.data.near_copies.GAP", 0
    )  # the literal method has no groups
    fit = fit_ladder(*pair_of(*arrays), NAMED)
    outer, inner = fold_labels(fit.n)
    tensors = [torch.from_numpy(values) for values in arrays]
    errors = sum(literal.fold_errors(tensors, outer == fold, inner, LAMBDAS).sum(1) for fold in range(5))
    np.testing.assert_allclose([fit.ceiling, *fit.r2], 1 - errors.numpy() / fit.total_errors.sum(), atol=1e-6)
