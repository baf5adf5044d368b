"""One study's rows, read from the lake's views."""

import re

import polars as pl

from ..sql.lake import Snapshot

# Views that many exhibits read, each with the ones among them that it is built on. They are computed once.
_SHARED_VIEWS = {
    "latest_runs": (),
    "cells": ("latest_runs",),
    "units": ("latest_runs",),
    "arm_validity": ("cells", "units"),
    "cell_digest": ("arm_validity",),
    "pair_units": ("arm_validity",),
    "pair_digest": ("pair_units",),
    "headline_draws": ("pair_digest",),
    "headline": ("headline_draws",),
    "readout_verdicts": ("pair_units",),
    "structure_digest": ("pair_units",),
    "sweep_digest": ("pair_digest",),
    "grid_check": ("cell_digest", "pair_digest"),
}


class Source:
    def __init__(self, lake: Snapshot, study: str) -> None:
        self.study = study
        self._lake = lake
        self._stored: set[str] = set()

    def rows(self, query: str) -> pl.DataFrame:
        """`$study` in the query is this study."""
        for name in re.findall(r"\b(?:from|join)\s+(\w+)", query):
            self._store(name)
        return self._lake.sql(query, {"study": self.study})

    def _store(self, view: str) -> None:
        if view in self._stored or view not in _SHARED_VIEWS:
            return
        for earlier in _SHARED_VIEWS[view]:
            self._store(earlier)
        query = f"create table stored_{view} as from {view} where study = $study"
        self._lake.sql(query, {"study": self.study})
        self._lake.connection.execute(f"create or replace view {view} as from stored_{view}")
        self._stored.add(view)
