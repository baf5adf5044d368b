from dataclasses import replace

import numpy as np
import pytest
import torch

from speaker_lattice.analysis import Cell
from speaker_lattice.analysis.batteries.fold_maps import FoldMaps
from speaker_lattice.analysis.batteries.rung_effects import rung_effects
from speaker_lattice.analysis.inference.influence import Change, ridge_changes, training_effects
from speaker_lattice.analysis.paired_cells import PairedCells
from support.cells import QUICK, TALL, WIDE, make_ids, pair_of, related_arrays
from support.dense import literal

FIXED = replace(QUICK, lambdas=(30.0,))


def predict(x, y, new):
    W = literal.ridge_path(x - x.mean(0), y - y.mean(0))(30.0)
    return (new - x.mean(0)) @ W + y.mean(0)


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_a_training_effect_is_what_a_refit_without_the_row_changes(shape):
    arrays = related_arrays(*shape, noise=1)
    unit = PairedCells(*pair_of(*arrays), FIXED, None, None)
    t, (x, y), (_, train, test, *_) = (
        FoldMaps(unit, unit.folds[0]),
        map(torch.tensor, arrays[2:]),
        unit.folds[0],
    )
    effects = training_effects(t.y_T.test - t.x_T.test @ t.own, ridge_changes(t.x_T.test, t.own))

    def error(rows):
        return (predict(x[rows], y[rows], x[test]) - y[test]).square().sum()

    refitted = [error(train) - error(train[train != row]) for row in train[:6]]
    np.testing.assert_allclose(effects[:6], refitted, rtol=1e-6)


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_a_change_passes_exactly_through_a_second_map_that_lost_the_same_row(shape):
    arrays = related_arrays(*shape, noise=1)
    unit = PairedCells(*pair_of(*arrays), FIXED, None, None)
    t, (x_S, y_S, x_T, y_T) = FoldMaps(unit, fold := unit.folds[0]), map(torch.tensor, arrays)
    x = t.x_T.test
    changes = [Change.of_ridge(x, t.A).through(t.W), Change.of_ridge(x @ t.A, t.W)]
    effects = training_effects(t.y_T.test - x @ t.A @ t.W, changes)

    def error(rows):
        a, b, c = (values[rows] - values[rows].mean(0) for values in (x_T, x_S, y_S))
        A, W = literal.ridge_path(a, b)(30.0), literal.ridge_path(b, c)(30.0)
        return (x.dense() @ A @ W + y_T[fold.train].mean(0) - y_T[fold.test]).square().sum()

    refitted = [error(fold.train) - error(fold.train[fold.train != row]) for row in fold.train[:6]]
    np.testing.assert_allclose(effects[:6], refitted, rtol=1e-6)


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_related_rows_are_left_out_together(shape):
    x, y = map(torch.tensor, related_arrays(*shape, noise=1)[:2])
    cell = Cell(make_ids(len(x)), x, y, [0, 0, 0, *range(3, len(x))])
    unit = PairedCells(cell, cell, FIXED, None, None)
    found = unit.ridge(*(side.splits(unit.whole)[0] for side in (unit.x, unit.y))).left_out_residuals.dense()
    torch.testing.assert_close(found[:3], y[:3] - predict(x[3:], y[3:], x[:3]))


@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_the_effect_of_a_step_in_lambda_is_what_a_refit_there_changes(shape):
    def first_fold(settings):
        unit = PairedCells(*pair_of(*related_arrays(*shape, noise=1)), settings, None, None)
        t = FoldMaps(unit, unit.folds[0])
        return t, t.y_T.test - t.x_T.test @ t.W

    t, residuals = first_fold(QUICK)
    choice, steps = t.W.choice, {"W": np.array([-1, 1, 0, 2])}
    *changes, unmoved, twice = rung_effects(t, {"rung_4": residuals}, steps).lambdas["rung_4"]
    assert (unmoved, twice) == (0, 2 * changes[1])
    refits = (first_fold(replace(QUICK, lambdas=(choice.strength * 10**step,))) for step in (-0.5, 0.5))
    assert changes == pytest.approx([other.energy() - residuals.energy() for _, other in refits])
    assert 0 < abs(choice.offset) <= 0.5
