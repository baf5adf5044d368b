"""Each device's quick way to a rotation, here at small sizes, against the SVD."""

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from speaker_lattice import analysis
from speaker_lattice.analysis import FitSettings, fit_ladder, lapack
from speaker_lattice.analysis.batteries import rung_effects
from speaker_lattice.analysis.linalg import positive_inverse
from speaker_lattice.analysis.ridge import polar
from speaker_lattice.analysis.ridge.inverse_root import inverse_root
from speaker_lattice.analysis.ridge.polar_iteration import iterated_polar
from speaker_lattice.analysis.threads import one_thread, side_by_side
from support.cells import numbers, pair_of, shifted_arrays

DRAWN = FitSettings(null_draws=2, bootstrap_draws=20, test_folds=2)


@pytest.fixture
def use_lapack(monkeypatch):
    def use():
        monkeypatch.setattr(lapack, "FEWEST_ROWS", 2)
        if not lapack.serves(torch.eye(2, dtype=torch.float64)):
            pytest.skip("this SciPy has no OpenBLAS of its own")

    with one_thread():
        yield use


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
def test_the_iteration_gives_the_polar_factor(scale):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(size, 41)))[0] for size in (41, 50))
    values = np.r_[np.logspace(0, -6, 40), 0]
    found = iterated_polar(torch.from_numpy(scale * left * values @ right.T)).numpy()
    turned = left.T @ found @ right
    np.testing.assert_allclose(turned.diagonal()[:40], 1, atol=1e-4)
    assert abs(turned[40, 40]) < 0.05
    assert iterated_polar(torch.zeros(4, 4, dtype=torch.float64)) is None


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
@pytest.mark.parametrize("n", [2, 16, 17, 75])
@pytest.mark.parametrize("kind", ["even", "graded", "in blocks"])
def test_the_inverse_root_of_a_tridiagonal_matrix(kind, n, scale):
    rng = np.random.default_rng(n)
    bidiagonal = np.diag(rng.uniform(1, 2, n)) + np.diag(rng.uniform(-1, 1, n - 1), 1)
    if kind == "graded":
        bidiagonal *= np.logspace(0, -4, n)
    if kind == "in blocks":
        bidiagonal[np.arange(n - 1)[::3], np.arange(1, n)[::3]] = 0
    matrix = torch.from_numpy(scale * bidiagonal.T @ bidiagonal)
    root, rank = inverse_root(matrix.diagonal(), matrix.diagonal(1))
    np.testing.assert_allclose(root @ matrix @ root, np.eye(n), atol=2e-6)
    assert torch.linalg.eigvalsh(root * scale**0.5).min() > 0 and rank == pytest.approx(n, abs=1e-3)


@pytest.mark.parametrize("diagonal", [(0, 0), (1, -1), (1, np.nan), (1, np.inf)])
def test_a_matrix_that_is_not_positive_has_no_inverse_or_root(use_lapack, diagonal):
    use_lapack()
    values = torch.tensor(diagonal, dtype=torch.float64)
    assert inverse_root(values, values.new_zeros(1)) is None
    assert not values.isfinite().all() or positive_inverse(values.diag()) is None


@pytest.mark.parametrize(("way", "tolerance"), [("iterated", 1e-4), ("tridiagonal", 1e-6)])
@pytest.mark.parametrize(("rank", "decomposes"), [(96, False), (9, True)])
def test_a_quick_rotation_stands_only_if_it_keeps_the_rows_lengths(
    monkeypatch, use_lapack, way, tolerance, rank, decomposes
):
    x_S, y_S, x_T, y_T = shifted_arrays()
    y_T = y_T[:, :rank] @ np.eye(rank, 96) + 1e-9 * y_T[::-1]
    pair, calls, decompose = pair_of(x_S, y_S, x_T, y_T), [], polar.left_singular
    expected = fit_ladder(*pair, DRAWN)
    monkeypatch.setitem(polar.SMALLEST_ITERATED, "cpu", 0) if way == "iterated" else use_lapack()
    monkeypatch.setattr(polar, "left_singular", lambda rows: calls.append(1) or decompose(rows))
    found = fit_ladder(*pair, DRAWN)
    assert bool(calls) == decomposes
    for name in ("r2", "null_mean", "null_high"):
        assert getattr(found, name) == pytest.approx(getattr(expected, name), abs=tolerance)


def test_a_rotation_that_fell_short_is_exact_in_its_interval_too(use_lapack):
    pair = pair_of(*(values * np.r_[300, np.ones(95)] for values in shifted_arrays()))
    expected = fit_ladder(*pair, DRAWN).r2_draws[5]
    use_lapack()
    np.testing.assert_allclose(fit_ladder(*pair, DRAWN).r2_draws[5], expected, atol=1e-6)


@pytest.mark.parametrize("name", ["fit_cosines", "fit_structure"])
def test_the_other_batteries_that_rotate_give_the_same_numbers(use_lapack, name):
    fit, pair = getattr(analysis, name), pair_of(*shifted_arrays())
    expected = np.abs(numbers(fit(*pair, DRAWN)))
    use_lapack()
    np.testing.assert_allclose(np.abs(numbers(fit(*pair, DRAWN))), expected, atol=1e-6)


def test_scipy_gets_its_threads_back(use_lapack):
    use_lapack()
    matrix = torch.eye(200, dtype=torch.float64) + 1
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        inverses = side_by_side(lambda _: positive_inverse(matrix), range(12), 3)
        assert threadpool_info() == before
    for inverse in inverses:
        torch.testing.assert_close(inverse, matrix.inverse())


@pytest.mark.parametrize("width", [96, 4])
def test_rung_6_has_the_interval_of_turning_every_training_row(monkeypatch, width):
    x_S, y_S, x_T, y_T = shifted_arrays()
    pair = pair_of(x_S, y_S, x_T, y_T[:, :width])
    found = fit_ladder(*pair, DRAWN).r2_draws[5]
    monkeypatch.setattr(rung_effects, "_NEARLY_ALL", 2)
    expected = fit_ladder(*pair, DRAWN).r2_draws[5]
    assert np.abs(found - expected).max() <= 0.01 * np.ptp(expected)
