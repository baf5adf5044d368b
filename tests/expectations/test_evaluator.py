"""Great Expectations gives the same verdicts from a process of its own."""

import os
import selectors
import subprocess
import sys
from contextlib import contextmanager
from itertools import product
from unittest.mock import patch

import polars as pl
import psutil
import pytest

from speaker_lattice.expectations import evaluator, suite
from speaker_lattice.expectations.check import Expect, at_most
from speaker_lattice.expectations.gates import GATES
from speaker_lattice.expectations.lake_checks import UNIQUE_KEYS
from speaker_lattice.expectations.suite import Batch, evaluator_process
from speaker_lattice.expectations.validation import validate

pytestmark = pytest.mark.skipif(os.name != "posix", reason="elsewhere the run evaluates its gates itself")
CHECKS = list({check.name: check for checks in GATES.values() for check in checks}.values())


@contextmanager
def started():
    """Yields the process, although the tests have imported Great Expectations."""
    evaluator.great_expectations()
    before, imported = set(psutil.Process().children()), sys.modules.pop("great_expectations")
    with evaluator_process():
        sys.modules["great_expectations"] = imported
        [process] = set(psutil.Process().children()) - before
        yield process
    assert not process.is_running()


def above_one(*values):
    return Batch(at_most("n", 1), pl.DataFrame({"n": values}), "")


def batch_of_each_kind():
    expects = {check.expect.kind: check.expect for check in CHECKS if check != UNIQUE_KEYS}
    for expect in expects.values():
        values = [True, False, None] if "InSet" in expect.kind else [-1.0, 0.5, 2.0, None]
        rows = list(product(values, repeat=len(expect.columns)))
        yield Batch(expect, pl.DataFrame(rows, expect.columns, orient="row"), "")
    keys = pl.DataFrame({"a": ["x", "x", "x", "y"], "b": ["1", "1", "2", "1"]})
    yield Batch(Expect(UNIQUE_KEYS.expect.kind, ("a", "b")), keys, "")
    yield Batch(Expect("ExpectColumnValuesToBeUnique", ("a",)), keys, "")
    yield above_one(*range(50_000))  # its request and its answer are each more than a pipe holds


def test_the_process_finds_what_this_one_would(finished):
    batches = list(batch_of_each_kind())
    expected = [batch.unexpected().rows() for batch in batches]
    outcomes = validate(finished[1], "tiny", CHECKS)
    assert all(expected) and {outcome.passed for outcome in outcomes} == {True, False}
    with started(), patch.object(suite, "_evaluate", None):
        for batch in reversed(batches):
            batch.start()
        assert [batch.unexpected().rows() for batch in batches] == expected
        assert validate(finished[1], "tiny", CHECKS) == outcomes


def test_an_error_in_the_process_is_raised_here_and_later_checks_are_still_made():
    with started():
        with pytest.raises(RuntimeError, match="Great Expectations failed"):
            above_one("text").unexpected()
        assert above_one(0, 2).unexpected().rows() == [(2,)]


def test_a_killed_process_costs_no_check():
    with started() as process:
        (batch := above_one(3, 0)).start()
        process.kill()
        assert batch.unexpected().rows() == [(3,)]


def test_an_answer_that_ctrl_c_cut_off_is_not_taken_for_the_next():
    with started():
        interrupted = patch.object(selectors.DefaultSelector, "select", side_effect=KeyboardInterrupt)
        with interrupted, pytest.raises(KeyboardInterrupt):
            above_one(4, 0).unexpected()
        assert above_one(0, 5).unexpected().rows() == [(5,)]


def test_the_process_ends_with_its_input_and_leaves_unused_libraries_alone():
    command = [sys.executable, "-P", "-X", "importtime", evaluator.__file__]
    done = subprocess.run(command, input="", capture_output=True, text=True, check=True, timeout=600)
    imported = {line.split()[-1].partition(".")[0] for line in done.stderr.splitlines()}
    assert "pandas" in imported and "altair" not in imported and "scipy.stats." not in done.stderr
