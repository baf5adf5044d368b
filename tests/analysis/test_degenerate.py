"""Awkward data gives a defined result, and bad input a message."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from speaker_lattice.analysis import Cell, FitSettings, Workspace, fit_cell, fit_ladder
from support.cells import (
    EVERY_FIT,
    NAMED,
    QUICK,
    TALL,
    WIDE,
    make_ids,
    numbers,
    pair_of,
    related_arrays,
    related_pair,
    scalars,
)

BRIEF = FitSettings(null_draws=2, bootstrap_draws=5, test_folds=2, min_rows=0)


def degenerate_pair(kind):
    x_S, y_S, x_T, y_T = related_arrays(*((30, 5) if kind.startswith("tall") else (30, 40)))
    constant, line = np.full_like(x_S, 0.1), np.outer(x_S[:, 0], x_S[0])
    return pair_of(
        *{
            "all zero": [0 * x_S] * 4,
            "constant x": (constant, y_S, constant, y_T),
            "constant y": (x_S, constant, x_T, constant),
            "rank one": (line, 2 * line, -line, line + 1),
            "huge rank one": (1e12 * line, y_S, 1e12 * line, y_T),
            "one array": [x_S] * 4,
            "other widths": (x_S, y_S, x_T[:, :7], y_T[:, :9]),
            "one dimension": [values[:, :1] for values in (x_S, y_S, x_T, y_T)],
            "two rows": [values[[0, 1]] for values in (x_S, y_S, x_T, y_T)],
            "five rows": [values[:5] for values in (x_S, y_S, x_T, y_T)],
        }[kind.removeprefix("tall ")]
    )


@pytest.mark.parametrize("basis", ["ambient", "reduced"])
@pytest.mark.parametrize(
    "kind",
    [
        *("all zero", "constant x", "constant y", "rank one", "huge rank one", "one array", "other widths"),
        *("one dimension", "two rows", "five rows", "tall all zero", "tall constant x", "tall rank one"),
    ],
)
def test_every_number_is_finite_or_none(kind, basis):
    pair, workspace = degenerate_pair(kind), Workspace()
    for fit in EVERY_FIT:
        result = fit(*pair, replace(BRIEF, basis=basis), workspace=workspace)
        assert result.fitted
        assert {type(value) for value in scalars(result)} <= {float, int, bool, str, type(None)}
        assert all(math.isfinite(value) for value in scalars(result) if isinstance(value, float))


def test_a_rank_one_map_is_found():
    assert fit_ladder(*degenerate_pair("rank one"), QUICK).r2[8] == pytest.approx(1, abs=1e-4)


def test_a_constant_input_predicts_the_mean_at_the_smallest_lambda():
    fit = fit_ladder(*degenerate_pair("constant x"), QUICK)
    assert fit.r2[2:] == pytest.approx([fit.ceiling] * 7)
    assert fit_cell(degenerate_pair("constant x")[0], NAMED).ceiling_lambdas == (0.01,) * 5


def test_r2_of_a_constant_target_is_undefined():
    fit = fit_ladder(*degenerate_pair("constant y"), BRIEF)
    assert {fit.ceiling, fit.top_dimension_share, *fit.r2, *fit.first_fold_r2, *fit.null_high} == {None}
    assert np.isnan(fit.ceiling_draws).all()


@pytest.mark.parametrize("shape", [WIDE, TALL])
@pytest.mark.parametrize("fault", ["raises", "returns NaN"])
def test_a_failing_solver_changes_nothing(fault, shape, monkeypatch):
    pair = related_pair(*shape)
    expected = fit_ladder(*pair, BRIEF)

    def broken(matrix):
        if fault == "raises":
            raise torch.linalg.LinAlgError("The algorithm failed to converge")
        return matrix * math.nan

    monkeypatch.setattr(torch.linalg, "eigh", lambda matrix: (broken(matrix).diagonal(), broken(matrix)))
    monkeypatch.setattr(torch.linalg, "cholesky_ex", lambda matrix: (broken(matrix), torch.tensor(0)))
    np.testing.assert_allclose(numbers(fit_ladder(*pair, BRIEF)), numbers(expected), atol=1e-6)


@pytest.mark.parametrize("fit", EVERY_FIT)
@pytest.mark.parametrize("count", [0, 1, 19])
def test_too_few_rows_are_reported_without_raising(fit, count):
    result = fit(*related_pair(*WIDE), FitSettings(), rows=make_ids(count))
    assert (result.n, result.fitted) == (count, False)
    assert not [value for value in scalars(result) if isinstance(value, float)]


def test_an_empty_cell_is_not_fitted():
    assert not fit_cell(Cell([], np.empty((0, 4)), np.empty((0, 4))), BRIEF).fitted


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_any_float_type_is_fitted_in_float64(dtype):
    x, y = (torch.tensor(values, requires_grad=True).to(dtype) for values in related_arrays(*WIDE)[:2])
    as_numpy = Cell(
        [str(number) for number in range(60)], x.detach().double().numpy(), y.detach().double().numpy()
    )
    assert fit_cell(Cell(torch.arange(60), x, y), QUICK).ceiling == fit_cell(as_numpy, QUICK).ceiling


@pytest.mark.parametrize(
    ("ids", "x", "message"),
    [
        ("ab", [[1.0], [math.nan]], "x holds NaN or infinity, first in conversation 'b'"),
        ("ab", [[-math.inf], [1.0]], "x holds NaN or infinity, first in conversation 'a'"),
        ("ab", [[1e200], [1.0]], "x holds a value above"),
        ("ab", [[1.0]], "x has 1 rows, but there are 2 ids"),
        ("ab", [1.0, 2.0], r"x must have shape \(rows, dimensions\)"),
        ("ab", [["p"], ["q"]], "x must hold real numbers"),
        ("aa", [[1.0], [2.0]], "repeated, such as 'a'"),
    ],
)
def test_a_bad_cell_is_refused_by_name(ids, x, message):
    with pytest.raises(ValueError, match=message):
        Cell(list(ids), np.array(x), np.ones((2, 1)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("lambdas", value) for value in ((), (0.0,), (math.nan,), 3)],
        *[("test_folds", value) for value in (0, 6)],
        *[("outer_folds", 1), ("inner_folds", 2.5), ("null_draws", -1), ("seed", None)],
        *[("source_rows", "test"), ("basis", "pca")],
    ],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        FitSettings(**{name: value})


@pytest.mark.parametrize("device", ["abacus", "mps", "cuda:99"])
def test_a_bad_device_is_refused_by_name(device):
    with pytest.raises(ValueError, match=device):
        Workspace(device)


@pytest.mark.parametrize("seed", range(8))
def test_an_input_that_is_constant_but_for_one_row_has_no_ceiling(seed):
    """In that row's fold the training Gram matrix is rounding alone, and its trace can be negative."""
    rng = np.random.default_rng(seed)
    x, y = np.tile(rng.normal(size=200), (150, 1)), rng.normal(size=(150, 200))
    x[seed] += rng.normal(size=200)
    assert -0.1 < fit_cell(Cell(make_ids(150), x, y), QUICK).ceiling < 0
