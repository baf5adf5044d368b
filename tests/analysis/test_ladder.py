from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import torch

from speaker_lattice.analysis import Cell, FitSettings, Workspace, fit_ladder
from speaker_lattice.analysis.resampling import shuffles
from support.cells import (
    LAMBDAS,
    QUICK,
    TALL,
    WIDE,
    golden_pair,
    make_ids,
    pair_of,
    related_arrays,
    related_pair,
)
from support.dense import first_fold, fold_labels, literal, score

WITH_NULL = replace(QUICK, null_draws=10, test_folds=1)


def test_a_shared_map_clears_the_null_and_an_unrelated_one_does_not():
    same, unrelated = (fit_ladder(*golden_pair(case)) for case in ("same", "unrelated"))
    assert all(r2 > high + 0.3 for r2, high in zip(same.first_fold_r2, same.null_high, strict=True))
    assert unrelated.first_fold_r2[3] < unrelated.null_high[3]
    # The rotation earns a good deal by capacity alone.
    assert unrelated.null_mean[5] == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_the_null_equals_dense_refits(shape):
    arrays = related_arrays(*shape)
    (x_S, y_S, x_T, y_T), (_, _, x, y), inner = first_fold(arrays)
    strength = literal.choose_lambda(x_S, y_S, inner, LAMBDAS)
    A, B = literal.ridge(x_T, x_S, inner, LAMBDAS), literal.ridge(y_S, y_T, inner, LAMBDAS)
    size = (x_T @ literal.ridge_path(x_S, y_S)(strength)).norm()
    draws = []
    for order in shuffles(len(x_S), 10, 42, Workspace()):
        W = literal.ridge_path(x_S, y_S[order])(strength)
        W *= size / (x_T @ W).norm()
        p, P = x @ W, x_T @ W
        rungs = p, (P * y_T).sum() / size**2 * p, p @ literal.rot(P, y_T), x @ A @ W, p @ B, x @ A @ W @ B
        draws.append([score(prediction, y) for prediction in rungs])
    draws = np.array(draws)
    draws[8:, 2] = np.nan  # the rotation takes the first eight

    fit = fit_ladder(*pair_of(*arrays), WITH_NULL)
    np.testing.assert_allclose(fit.null_mean[3:], np.nanmean(draws, 0), atol=1e-6)
    np.testing.assert_allclose(fit.null_high[3:], np.nanpercentile(draws, 97.5, 0), atol=1e-6)


def test_rung_9_can_learn_an_independent_map_and_rung_4_cannot():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 120)) / np.arange(1, 121)
    W_S, W_T = rng.normal(size=(2, 120, 120))
    fit = fit_ladder(*pair_of(x, x @ W_S, x, x @ W_T), QUICK)
    assert fit.r2[3] < 0 < 0.9 * fit.ceiling < fit.r2[8]


def test_first_fold_values_are_those_of_scoring_one_fold():
    full, first = (fit_ladder(*related_pair(*WIDE), replace(QUICK, test_folds=count)) for count in (None, 1))
    assert (full.first_fold_ceiling, *full.first_fold_r2) == pytest.approx((first.ceiling, *first.r2))
    assert first.ids == [
        name for name, fold in zip(full.ids, fold_labels(full.n)[0], strict=True) if fold == 0
    ]
    assert (first.n, first.lambda_count, full.lambda_count) == (full.n, 4, 20)
    assert full.null_mean == (None,) * 9


def test_stored_errors_give_r2():
    fit = fit_ladder(*related_pair(*WIDE), FitSettings(null_draws=0, bootstrap_draws=50))
    np.testing.assert_allclose(fit.r2, 1 - fit.rung_errors.sum(1) / fit.total_errors.sum())
    assert fit.r2_draws.shape == (9, 50)


@pytest.mark.parametrize("basis", ["ambient", "reduced"])
@pytest.mark.parametrize(("d_x", "d_y", "rungs"), [(30, 30, [9]), (90, 30, [6, 8, 9]), (30, 90, [7, 9])])
def test_across_widths_only_rungs_without_shared_coordinates_are_scored(d_x, d_y, rungs, basis):
    x_S, y_S, x_T, y_T = related_arrays(*WIDE)
    fit = fit_ladder(*pair_of(x_S, y_S, x_T[:, :d_x], y_T[:, :d_y]), replace(WITH_NULL, basis=basis))
    for values in (fit.r2, fit.null_high):
        assert [number for number, value in enumerate(values, 1) if value is not None] == rungs
    assert np.isnan(fit.rung_errors[0]).all()
    assert fit.r2[8] > 0.9 > fit.null_high[8]


def test_rows_restricts_like_smaller_cells():
    arrays, ids = related_arrays(*WIDE), make_ids(WIDE[0])
    restricted = fit_ladder(*pair_of(*arrays), QUICK, rows={*ids[:40], "absent"})
    assert restricted.ids == ids[:40]
    assert restricted.r2 == fit_ladder(*pair_of(*(values[:40] for values in arrays)), QUICK).r2


@pytest.mark.parametrize("shape", [WIDE, TALL])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("change", ["row order", "common rotation", "common offset"])
def test_invariance(change, seed, shape):
    rng, (n, d) = np.random.default_rng(seed), shape
    arrays = related_arrays(n, d, seed, noise=0.5)
    x_turn, y_turn = (np.linalg.qr(rng.normal(size=(d, d)))[0] for _ in range(2))
    x_shift, y_shift = 1e6 * rng.normal(size=(2, d))

    def changed(x, y):
        ids, order = np.array(make_ids(n)), rng.permutation(n)
        if change == "row order":
            return Cell(ids[order], x[order], y[order])
        if change == "common rotation":
            return Cell(ids, x @ x_turn, y @ y_turn)
        return Cell(ids, x + x_shift, y + y_shift)

    settings = FitSettings(null_draws=2, bootstrap_draws=5)
    before = fit_ladder(*pair_of(*arrays), settings)
    after = fit_ladder(changed(*arrays[:2]), changed(*arrays[2:]), settings)
    for name in ("ceiling", "r2", "null_mean", "r2_draws"):
        np.testing.assert_allclose(getattr(after, name), getattr(before, name), atol=1e-7)


def test_the_reduced_basis_reports_what_it_kept():
    arrays = related_arrays(*WIDE, noise=1.0)
    fit = fit_ladder(*pair_of(*arrays), replace(QUICK, basis="reduced", test_folds=1))
    outer, inner = fold_labels(fit.n)
    train, k = (outer != 0).numpy(), (fit.n - int(outer.bincount().max())) // 2

    def basis(source, target):
        stack = np.vstack([source[train], target[train]])
        return scipy.linalg.svd(stack - stack.mean(0))[2][:k].T, stack.mean(0)

    (x_axes, _), (y_axes, origin) = basis(*arrays[0::2]), basis(*arrays[1::2])
    x, y = torch.from_numpy(arrays[2] @ x_axes), torch.from_numpy((arrays[3] - origin) @ y_axes)
    W = literal.ridge(x[train], y[train], inner[train], LAMBDAS)
    lifted = ((x[~train] - x[train].mean(0)) @ W + y[train].mean(0)).numpy() @ y_axes.T + origin
    held_out = arrays[0][~train] - arrays[0][train].mean(0)

    assert fit.reduction.k == k
    assert fit.reduction.lifted_r2["ceiling"] == pytest.approx(
        score(*map(torch.tensor, (lifted, arrays[3][~train])))
    )
    assert fit.reduction.captured_source_x == pytest.approx(
        np.square(held_out @ x_axes).sum() / np.square(held_out).sum()
    )
    assert fit.reduction.lifted_r2["ceiling"] < fit.ceiling
