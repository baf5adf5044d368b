"""Row order, a common rotation and a common offset change no R², in any battery or basis."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speaker_lattice.analysis import (
    Cell,
    fit_cell,
    fit_cosines,
    fit_ladder,
    fit_readout,
    fit_structure,
    fit_sweep,
)
from support.cells import QUICK, make_ids, related_arrays


def figures(source, target, basis):
    options = replace(QUICK, basis=basis, test_folds=1)
    cell, ladder = fit_cell(target, options), fit_ladder(source, target, options)
    found = {"ceiling": cell.ceiling, "identity": cell.identity_r2, **dict(enumerate(ladder.r2, 1))}
    for fit in (fit_readout, fit_structure, fit_sweep):
        found |= {f"{fit.__name__} {name}": r2 for name, r2 in fit(source, target, options).r2.items()}
    cosines = fit_cosines(source, target, replace(options, basis="ambient"))
    return found | {"raw": cosines.raw, "aligned": cosines.aligned, "spectrum": cosines.spectrum}


@pytest.mark.parametrize("basis", ["ambient", "reduced"])
@pytest.mark.parametrize("widths", [(3, 12), (50, 60)], ids=["tall", "wide"])
@settings(derandomize=True, max_examples=3, deadline=None, database=None)
@given(data=st.data())
def test_all_three_changes_together_change_nothing(basis, widths, data):
    n, d, seed = (data.draw(st.integers(*span)) for span in ((40, 50), widths, (0, 1000)))
    rng, ids, arrays = np.random.default_rng(seed), np.array(make_ids(n)), related_arrays(n, d, seed, 0.5)
    turn, offset = np.linalg.qr(rng.normal(size=(d, d)))[0], 100 * rng.normal(size=d)

    def moved(x, y):
        order = rng.permutation(n)
        return Cell(ids[order], x[order] @ turn + offset, y[order] @ turn + offset)

    source = Cell(ids, *arrays[:2])
    before, target = figures(source, Cell(ids, *arrays[2:]), basis), moved(*arrays[2:])
    assert figures(moved(*arrays[:2]), target, basis) == pytest.approx(before, abs=1e-6)
    # Moving one cell alone is a real change.
    assert fit_ladder(source, target, replace(QUICK, test_folds=1)).r2[0] < before[1] - 1
