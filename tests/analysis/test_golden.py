from dataclasses import replace

import numpy as np
import pytest

from speaker_lattice.analysis import (
    Cell,
    fit_cell,
    fit_cosines,
    fit_ladder,
    fit_readout,
    fit_structure,
    fit_sweep,
)
from support.cells import EXPECTED, NAMED, golden_pair

VARIANTS = {
    "": {},
    "_reduced": {"basis": "reduced"},
    "_source_rows_all": {"source_rows": "all"},
    "_test_folds_1": {"test_folds": 1},
}


def ladder(source, target, settings):
    fit = fit_ladder(source, target, settings)
    return {"ceiling": fit.ceiling} | {f"rung_{number}": r2 for number, r2 in enumerate(fit.r2, 1)}


def cell_fit_target(source, target, settings):
    fit = fit_cell(target, settings)
    return {"ridge": fit.ceiling, "identity": fit.identity_r2}


def cosines(source, target, settings):
    fit = fit_cosines(source, target, settings)
    return {"raw": fit.raw, "aligned": fit.aligned, "spectrum": fit.spectrum}


BATTERIES = {
    "ladder": ladder,
    "cell_fit_target": cell_fit_target,
    "cosines": cosines,
    "readout": lambda *arguments: fit_readout(*arguments).r2,
    "structure": lambda *arguments: fit_structure(*arguments).r2,
    "rank_sweep": lambda *arguments: fit_sweep(*arguments).r2,
}


@pytest.mark.parametrize(("case", "entry"), [(case, entry) for case in EXPECTED for entry in EXPECTED[case]])
def test_every_golden_value(case, entry):
    battery = next(name for name in BATTERIES if entry.startswith(name))
    settings = replace(NAMED, **VARIANTS[entry.removeprefix(battery)])
    found = BATTERIES[battery](*golden_pair(case), settings)
    assert found == pytest.approx(EXPECTED[case][entry], abs=1e-4, rel=1e-4)


@pytest.mark.parametrize("case", ["both_maps", "unrelated"])
def test_the_gram_form_gives_the_covariance_forms_values(case):
    # Zero columns change no fit, but they make the rows fewer than the dimensions.
    source, target = (
        Cell(cell.ids, *(np.pad(values.numpy(), ((0, 0), (0, 300))) for values in (cell.x, cell.y)))
        for cell in golden_pair(case)
    )
    assert ladder(source, target, NAMED) == pytest.approx(EXPECTED[case]["ladder"], abs=1e-4, rel=1e-4)
