"""What the speed rests on: sharing, bounded memory, and small matrices."""

import ast
import gc
import subprocess
import sys
import threading
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from speaker_lattice import analysis
from speaker_lattice.analysis import Cell, FitSettings, Workspace, fit_cell, fit_ladder, fit_map, paired_cells
from speaker_lattice.analysis.ridge import fit as ridge
from support.batching import threads
from support.cells import (
    EVERY_FIT,
    QUICK,
    TALL,
    WIDE,
    fit_target,
    make_ids,
    numbers,
    related_arrays,
    related_pair,
)
from support.dense import ShapeRecorder

BRIEF = FitSettings(null_draws=2, bootstrap_draws=5, test_folds=2)
BASES = ["ambient", "reduced"]


def test_a_pair_has_six_regressors_and_later_fits_reuse_them():
    ids, workspace = make_ids(WIDE[0]), Workspace()
    x_a, y_a, x_b, y_b = related_arrays(*WIDE)
    for a, b in ((x_a, x_b), related_arrays(*WIDE, seed=1)[::2]):
        first, second = Cell(ids, a, y_a), Cell(ids, b, y_b)
        fit_ladder(first, second, QUICK, workspace=workspace)
        fit_ladder(second, first, QUICK, workspace=workspace)
    assert (workspace.computed["array"], workspace.computed["inner fits"]) == (6, 6 * 5)

    for fit in EVERY_FIT:
        if fit is not analysis.fit_cosines:  # which trains on every row
            fit(first, second, QUICK, workspace=workspace)
    assert workspace.computed["inner fits"] == 6 * 5

    fit_ladder(first, related_pair(*WIDE, seed=2)[0], QUICK, workspace=workspace)
    assert workspace.computed["inner fits"] == 7 * 5


@pytest.mark.parametrize("basis", BASES)
def test_the_cache_never_changes_a_number(basis):
    (source, target), settings = related_pair(*WIDE), replace(BRIEF, basis=basis)
    warm, tiny = Workspace(), Workspace(cache_bytes=50_000)
    for other in (
        {"seed": 1},
        {"inner_folds": 2},
        {"lambdas": (5.0,)},
        {"null_draws": 3},
        {"source_rows": "all"},
    ):
        fit_ladder(target, source, replace(settings, **other), workspace=warm)
    fit_ladder(source, target, settings, rows=source.ids[1:], workspace=warm)
    for fit in EVERY_FIT:
        expected = numbers(fit(source, target, settings))
        for workspace in (warm, tiny):
            found = numbers(fit(source, target, settings, workspace=workspace))
            np.testing.assert_allclose(found, expected, atol=1e-10)
    assert 0 < tiny.held_bytes <= 50_000 < warm.held_bytes


@pytest.mark.parametrize("shape", [WIDE, (60, 20)])
def test_a_null_taken_all_at_once_equals_a_refit_for_each_draw(shape, monkeypatch):
    pair, settings = related_pair(*shape), FitSettings(null_draws=3, bootstrap_draws=0, test_folds=1)
    fits = (fit_target, fit_ladder, analysis.fit_sweep)
    at_once = [numbers(fit(*pair, settings)) for fit in fits]
    monkeypatch.setattr(ridge, "NULL_ROWS_PER_DIMENSION", 0)
    for fit, expected in zip(fits, at_once, strict=True):
        np.testing.assert_allclose(numbers(fit(*pair, settings)), expected, atol=1e-9)


@pytest.mark.parametrize("count", [2, 6])
def test_folds_and_draws_side_by_side_change_no_number(count, monkeypatch):
    pair, settings = related_pair(*WIDE), replace(BRIEF, null_draws=3, test_folds=3)
    expected = [numbers(fit(*pair, settings)) for fit in EVERY_FIT]
    monkeypatch.setattr(paired_cells, "SMALLEST_THREADED", 0)
    together = threading.Barrier(2, timeout=10)
    with threads(count):
        for fit, alone in zip(EVERY_FIT, expected, strict=True):
            np.testing.assert_allclose(np.abs(numbers(fit(*pair, settings))), np.abs(alone), atol=1e-6)
        met = paired_cells.PairedCells(*pair, settings, None, None).each(
            lambda piece: piece and together.wait(), range(3)
        )
    assert sorted(met[1:]) == [0, 1]


@pytest.mark.parametrize("fit", EVERY_FIT)
def test_a_lack_of_memory_costs_the_cache_and_not_the_fit(fit, monkeypatch):
    pair, workspace, roomy, real = related_pair(*WIDE), Workspace(), Workspace(), torch.linalg.eigh
    expected = numbers(fit(*pair, BRIEF, workspace=roomy))
    limit = roomy.held_bytes // 4

    def eigh(matrix):
        if workspace.held_bytes > limit:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return real(matrix)

    monkeypatch.setattr(torch.linalg, "eigh", eigh)
    np.testing.assert_allclose(numbers(fit(*pair, BRIEF, workspace=workspace)), expected, atol=1e-10)
    assert workspace.cache_bytes < roomy.held_bytes

    limit, workspace = -1, Workspace()  # no cache is small enough
    with pytest.raises(torch.OutOfMemoryError):
        fit(*pair, BRIEF, workspace=workspace)
    assert workspace.cache_bytes == roomy.cache_bytes


def test_an_array_changed_in_place_is_not_mistaken_for_the_old_one():
    x, y, _, _ = related_arrays(*WIDE)
    ids, workspace = make_ids(len(x)), Workspace()
    cell = Cell(ids, x, y)
    before = fit_cell(cell, QUICK, workspace=workspace).ceiling
    y[:] = y[::-1].copy()
    assert fit_cell(Cell(ids, x, y), QUICK, workspace=workspace).ceiling < 0.1
    assert fit_cell(cell, QUICK).ceiling == before > 0.9


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(("n", "d", "limit"), [(30, 400, 60), (4000, 8, 512)], ids=["no d x d", "no n x n"])
def test_no_large_square_matrix_is_formed(n, d, limit, basis):
    pair, workspace = related_pair(n, d), Workspace()
    with ShapeRecorder() as recorder:
        for fit in EVERY_FIT:
            fit(*pair, replace(BRIEF, basis=basis, test_folds=1), workspace=workspace)
    assert min(n, d) <= recorder.largest_square <= limit


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("shape", [WIDE, TALL])
def test_every_tensor_is_made_on_the_workspaces_device(shape, basis):
    # A tensor made without a device lands on "meta" here, and fails as a CPU one would in a CUDA fit.
    with torch.device("meta"):
        pair = related_pair(*shape)
        assert all(fit(*pair, replace(BRIEF, basis=basis, test_folds=1)).fitted for fit in EVERY_FIT)
        assert fit_map(pair[0]).inputs.device.type == "cpu"


def test_only_torch_numpy_and_scipy_are_imported():
    imported = set()
    root = Path(analysis.__file__).parent
    for path in root.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not 0 < node.level <= len(path.relative_to(root).parts):
                imported.add("." * node.level + (node.module or "").split(".")[0])
    assert imported - sys.stdlib_module_names == {"numpy", "scipy", "torch"}


def test_settings_load_without_torch_or_numpy():
    code = "from speaker_lattice.analysis import FitSettings\n"
    code += "import sys; print({'torch', 'numpy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_changing_a_fitted_map_changes_no_later_one():
    cell, workspace = related_pair(*WIDE)[0], Workspace()
    first = fit_map(cell, workspace=workspace)
    expected = first.predict(cell.x)
    for values in (first.x_mean, first.y_mean, first.inputs, first.outputs):
        values.zero_()
    np.testing.assert_allclose(fit_map(cell, workspace=workspace).predict(cell.x), expected)


@pytest.mark.parametrize("fit", EVERY_FIT)
def test_a_fit_frees_its_tensors_without_the_collector(fit):
    pair, workspace = related_pair(*WIDE), Workspace()
    held = weakref.ref(workspace)
    gc.disable()
    try:
        fit(*pair, BRIEF, workspace=workspace)
        del workspace
        assert held() is None
    finally:
        gc.enable()
