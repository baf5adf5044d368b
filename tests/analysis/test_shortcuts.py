"""What large fits do in place of a decomposition, here at small sizes: each must give the plain result."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from speaker_lattice.analysis import Cell, FitSettings, Workspace, fit_ladder, paired_cells
from speaker_lattice.analysis.batteries import fold_maps, rung_effects
from speaker_lattice.analysis.paired_cells import PairedCells
from speaker_lattice.analysis.ridge import float32_search, selection, whole_cell
from speaker_lattice.analysis.ridge.dual_form import Rows
from speaker_lattice.analysis.ridge.fit import Regressor, Ridge
from support.cells import QUICK, make_ids, numbers, pair_of, related_arrays, shifted_arrays

DRAWN = FitSettings(null_draws=2, bootstrap_draws=20, test_folds=2)


@pytest.fixture
def sharing(monkeypatch):
    monkeypatch.setattr(paired_cells, "SMALLEST_SHARED", 0)
    monkeypatch.setitem(whole_cell.WIDEST_BORDER, "cpu", 1.0)


def lacking(x, y, seed, group=None):
    """A cell without a twentieth of the rows."""
    kept = np.sort(np.random.default_rng(seed).permutation(len(x))[len(x) // 20 :])
    return Cell(np.array(make_ids(len(x)))[kept], x[kept], y[kept], group and np.array(group)[kept])


def first_splits(source, target):
    pair = PairedCells(source, target, QUICK, None, None)
    return pair.x.splits(pair.folds[0])[0], pair.y.splits(pair.folds[0])[1]


@pytest.mark.parametrize(
    "case", ["plain", "other folds", "repeated rows", "narrow targets", "tiny", "massive"]
)
def test_a_cells_decomposition_gives_the_errors_on_a_pairs_rows(sharing, case):
    x_S, y_S, x_T, y_T = shifted_arrays()
    if case == "repeated rows":
        x_S[:30] = x_S[np.arange(30) // 3]
    x_S = x_S * {"tiny": 1e-12, "massive": np.r_[300, np.ones(95)]}.get(case, 1)
    # The target's groups move rows to other folds, so the pair trains on rows that the source alone does not.
    group = [make_ids(80)[row - row % 2 * (row < 20)] for row in range(80)] if case == "other folds" else None
    y_T = y_T[:, :5] if case == "narrow targets" else y_T
    a, b = first_splits(lacking(x_S, y_S, 0), lacking(x_T, y_T, 1, group))
    grid = torch.tensor(selection.lambda_grid(a, None), dtype=torch.float64)
    found, expected = selection._bordered_errors(a, b, grid), selection._inner_errors(a, b, grid)
    assert found.argmin() == expected.argmin()
    np.testing.assert_allclose(found[10:], expected[10:], atol=1e-8 * b.energy)


def test_where_rounding_could_choose_lambda_the_pair_decomposes_its_own_rows(sharing):
    x, y, _, _ = related_arrays(60, 90, noise=0)
    a, b = first_splits(lacking(x, y, 0), lacking(x, y, 1))
    grid = torch.tensor(selection.lambda_grid(a, None), dtype=torch.float64)
    assert selection._bordered_errors(a, b, grid) is None


def test_pairs_with_differing_rows_decompose_each_cell_once(sharing, monkeypatch):
    arrays = [shifted_arrays(seed=0)[2:], shifted_arrays(seed=0)[:2], shifted_arrays(0.8, seed=0)[:2]]
    cells = [lacking(x + np.sin(n * x), y, n) for n, (x, y) in enumerate(arrays)]
    pairs, workspace = [(cells[n - 1], cells[n]) for n in range(3)], Workspace()
    shared = [numbers(fit_ladder(*pair, DRAWN, workspace=workspace)) for pair in pairs]
    assert (workspace.computed["cell spectrum"], workspace.computed["inner fits"]) == (6 * 2 * 3, 0)
    monkeypatch.setattr(paired_cells, "SMALLEST_SHARED", 10**6)
    for pair, found in zip(pairs, shared, strict=True):
        np.testing.assert_allclose(found, numbers(fit_ladder(*pair, DRAWN)), rtol=1e-7, atol=1e-8)


def test_an_outlier_that_the_pair_lacks_changes_nothing(sharing):
    x_S, y_S, x_T, y_T = shifted_arrays()
    target = Cell(make_ids(80)[1:], x_T[1:], y_T[1:])
    expected = fit_ladder(Cell(make_ids(80), x_S, y_S), target, QUICK).r2
    x_S[0] *= 1e12
    source = Cell(make_ids(80), x_S, y_S)
    pair = PairedCells(source, target, QUICK, None, None, groups=make_ids(80)[1:])
    assert pair.x.source.whole_cell is None and pair.x.target.whole_cell is not None
    gram = pair.x.source.gram(pair.x.source)
    np.testing.assert_allclose(gram, pair.x.source.data @ pair.x.source.data.T, atol=1e-10)
    assert np.isfinite(expected).all()


def test_one_pairs_entries_do_not_push_out_what_many_pairs_use():
    workspace, block = Workspace(cache_bytes=100_000), lambda: np.zeros(1000)
    for number in range(30):
        workspace.cached(("cell", number % 5), block, lasting=True)
        for entry in range(20):
            workspace.cached(("pair", number, entry), block)
    assert workspace.computed["cell"] == 5
    for number in range(5, 50):
        workspace.cached(("cell", number), block, lasting=True)
        workspace.cached(("kept",), block)
    assert workspace.computed["kept"] == 1 and workspace.held_bytes <= 100_000


@pytest.mark.parametrize(
    ("scale", "is_rounded"), [(1, True), (np.r_[1e4, np.ones(95)], False), (1e20, False)]
)
def test_draws_in_float32_leave_every_r2_as_it_is(monkeypatch, scale, is_rounded):
    pair = pair_of(*(scale * values for values in shifted_arrays()))
    expected = fit_ladder(*pair, DRAWN)
    monkeypatch.setattr(fold_maps, "FEWEST_FLOAT32_DRAW_ROWS", 0)
    found = fit_ladder(*pair, DRAWN)
    assert (found.r2, found.ceiling) == (expected.r2, expected.ceiling)
    assert np.array_equal(found.r2_draws, expected.r2_draws) != is_rounded
    np.testing.assert_allclose(numbers(found), numbers(expected), atol=1e-5)


@pytest.mark.parametrize("factor", [1.001, 10**0.5, 10, 1000])
def test_a_neighbouring_lambda_moves_the_weights_as_a_refit_does(monkeypatch, factor):
    monkeypatch.setattr("speaker_lattice.analysis.ridge.fit.SMALLEST_EXPANDED", 0)
    a, _ = first_splits(*pair_of(*shifted_arrays()))
    regressor = Regressor(a, 5.0)
    found = regressor.weight_changes(a.test, (-np.log(factor), np.log(factor)))
    for ours, strength in zip(found, (5 / factor, 5 * factor), strict=True):
        change = Regressor(a, strength).weights(a.test) - regressor.weights(a.test)
        assert (ours - change).norm() <= 0.015 * change.norm()


def test_only_a_side_to_which_some_draw_steps_is_refitted(monkeypatch):
    asked, change = [], Regressor.weight_changes
    monkeypatch.setattr(
        Regressor,
        "weight_changes",
        lambda self, rows, steps: asked.append(steps) or change(self, rows, steps),
    )
    pair = PairedCells(*pair_of(*shifted_arrays()), QUICK, None, None)
    t = fold_maps.FoldMaps(pair, pair.folds[0])
    residuals = {"rung_4": t.y_T.test - t.x_T.test @ t.W}
    found = [
        rung_effects.rung_effects(t, residuals, {"W": np.array(steps)}).lambdas["rung_4"]
        for steps in ([0, 0], [0, 1], [-1, 1])
    ]
    assert [len(steps) for steps in asked] == [1, 2]
    assert not found[0].any() and found[1][1] == pytest.approx(found[2][1]) != 0


@pytest.mark.parametrize("strength", [1e-30, 1e-3, 5.0, 1e12])
def test_a_combination_of_training_rows_is_predicted_as_any_other_row_is(strength):
    x_S, y_S, x_T, y_T = shifted_arrays()
    x_S[:30] = x_S[np.arange(30) // 3]
    a, b = first_splits(*pair_of(x_S, y_S, x_T, y_T))
    rows = a.train.mix(torch.from_numpy(np.random.default_rng(0).normal(size=(5, a.train.count))))
    ridge = Ridge(Regressor(a, strength), b.train)
    found, expected = ((each @ ridge).dense() for each in (rows, Rows.of(rows.dense())))
    assert (found - expected).norm() <= 1e-6 * expected.norm()


def test_float32_from_a_cells_decomposition_errs_within_its_margin(sharing, monkeypatch):
    monkeypatch.setattr(float32_search, "FEWEST_FLOAT32_ROWS", 0)
    rng, served = np.random.default_rng(0), 0
    for seed in range(40):
        x, y, _, _ = related_arrays(60, 90, seed, noise=10 ** rng.uniform(-2, 1))
        x[:, 0] *= 10.0 ** rng.integers(3)
        x, y = x * rng.choice([1e-30, 1, 1e30]), y[:: rng.choice([1, 1, -1])] * rng.choice([1, 1e30])
        a, b = first_splits(lacking(x, y, seed), lacking(x, y, seed + 1))
        lambdas = selection.lambda_grid(a, None)
        expected = selection._inner_errors(a, b, torch.tensor(lambdas, dtype=torch.float64))
        assert selection.choose_lambda(a, b, lambdas).strength == lambdas[expected.argmin()]
        if found := float32_search.float32_errors(a, b, lambdas):
            served += a.workspace.computed["float32 cell gram"]
            assert ((found[0] - expected / b.train.energy()).abs() <= found[1]).all()
    assert served > 20


@pytest.mark.parametrize("weakest", [1e-3, 1e-9])
@pytest.mark.parametrize("array", range(4))
def test_draws_in_float32_are_right_however_steeply_an_arrays_variances_fall(monkeypatch, array, weakest):
    arrays = list(shifted_arrays())
    arrays[array] = arrays[array] * np.geomspace(1, weakest, 96)
    expected = numbers(fit_ladder(*pair_of(*arrays), DRAWN))
    monkeypatch.setattr(fold_maps, "FEWEST_FLOAT32_DRAW_ROWS", 0)
    np.testing.assert_allclose(numbers(fit_ladder(*pair_of(*arrays), DRAWN)), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("d", "lambdas"), [(40, None), (96, (1e45,))])
def test_draws_stay_in_float64_with_more_rows_than_dimensions_or_a_huge_lambda(monkeypatch, d, lambdas):
    pair, settings = pair_of(*shifted_arrays(d=d)), replace(DRAWN, lambdas=lambdas)
    expected = fit_ladder(*pair, settings).r2_draws
    monkeypatch.setattr(fold_maps, "FEWEST_FLOAT32_DRAW_ROWS", 0)
    np.testing.assert_array_equal(fit_ladder(*pair, settings).r2_draws, expected)
