"""Checks as a Great Expectations suite: one expectation each, on the largest of its values."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from types import ModuleType
from typing import Any

import polars as pl

from ..hashing import digest
from .check import Check


def great_expectations() -> ModuleType:
    """It is slow to import, and light commands never need it."""
    os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
    import great_expectations

    return great_expectations


def column_of(check_name: str) -> str:
    """Great Expectations finds a column whatever its case, so it would take the rule `a` for the rule `A`."""
    return digest(check_name)


def run_suite(name: str, checks: Sequence[Check], values: Mapping[str, pl.Series]) -> Any:
    """Great Expectations' result. The largest of no values is undefined, which fails."""
    gx, columns, expectations = great_expectations(), [], []
    for check in checks:
        column, defined = column_of(check.name), values[check.name].cast(pl.Float64).drop_nulls().drop_nans()
        if check.may_be_empty and defined.is_empty():
            defined = pl.Series([0.0])
        columns.append(defined.to_frame(column))
        severity = "critical" if check.blocking else "warning"
        expectations.append(
            gx.expectations.ExpectColumnMaxToBeBetween(
                column=column, max_value=check.at_most, severity=severity, description=check.expects
            )
        )
    frame = pl.concat(columns, how="diagonal").to_pandas()  # NULL in the rows of the other checks
    suite = _batches().get_batch({"dataframe": frame}).validate(gx.ExpectationSuite(name, expectations))
    for result in suite.results:
        if not result.result:  # Great Expectations reports its own errors as failed checks
            raise RuntimeError(f"Great Expectations failed in the suite {name}: {result.exception_info}")
        if (observed := result.result["observed_value"]) is not None:
            result.result["observed_value"] = float(f"{observed:.6g}")  # its renderer fails on NumPy's floats
    return suite


@cache
def _batches() -> Any:
    context = great_expectations().get_context(mode="ephemeral")
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("lake").add_dataframe_asset("measurements")
    return asset.add_batch_definition_whole_dataframe("all")
