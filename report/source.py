"""One study's rows, read from the lake's views."""

from dataclasses import dataclass

import polars as pl

from ..sql.lake import Snapshot


@dataclass(frozen=True)
class Source:
    lake: Snapshot
    study: str

    def rows(self, query: str) -> pl.DataFrame:
        """`$study` in the query is this study."""
        return self.lake.sql(query, {"study": self.study})
