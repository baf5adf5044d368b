"""Fitting the units of one cell or pair."""

from functools import lru_cache
from pathlib import Path

import polars as pl
import pyarrow as pa
import torch

from ..analysis import Cell, Workspace
from ..sql.lake import Lake
from ..storage.keys import digest
from ..storage.shards import check_shard, read_vectors
from ..study.conditions import CellId
from ..study.units import Unit
from .base import shard_task
from .batteries import BATTERIES

# One layer of a two-model study: 42 cells with two arms and two targets.
_ARRAYS_KEPT = 168


class Vectors:
    """A study's captured vectors. An array is handed out again as is, so that the workspace knows it."""

    def __init__(self, root: Path, study: str, device: str) -> None:
        self._root, self._study = root, study
        self._checked: set[str] = set()
        self.workspace = Workspace(device)
        self._index = lru_cache(1)(self._read_index)
        self._array = lru_cache(_ARRAYS_KEPT)(self._read_array)

    def cell(self, cell: CellId, unit: Unit) -> Cell:
        ids, x = self._array(cell, unit.layer, unit.arm)
        return Cell(ids, x, self._array(cell, unit.layer, unit.target_slot)[1])

    def _read_index(self, layer: int) -> dict[tuple, pl.DataFrame]:
        query = """select model, condition, seed, slot, conversation_id, shard, row from captured_vectors
            where study = $study and layer = $layer order by conversation_id"""
        rows = Lake(self._root).sql(query, {"study": self._study, "layer": layer})
        return rows.partition_by("model", "condition", "seed", "slot", as_dict=True)

    def _read_array(self, cell: CellId, layer: int, slot: str) -> tuple[list[str], torch.Tensor]:
        locations = self._index(layer)[cell.model, cell.condition, cell.seed, slot]
        for shard in set(locations["shard"]) - self._checked:
            check_shard(self._root, shard)
            self._checked.add(shard)
        return locations["conversation_id"].to_list(), read_vectors(self._root, slot, locations)


@shard_task("fit {name}")
def fit_units(vectors: Vectors, name: str, units: dict[str, Unit]) -> list[tuple[str, pa.Table]]:
    """Rows by table name, for units given by their keys."""
    tables = []
    for key, unit in units.items():
        source, target = vectors.cell(unit.source, unit), vectors.cell(unit.target, unit)
        rows = None
        if unit.row_limit is not None:
            order = sorted(set(source.ids) & set(target.ids), key=lambda id: digest(unit.options.seed, id))
            rows = order[: unit.row_limit]
        battery = BATTERIES[unit.battery]
        cells = (target,) if unit.battery == "cell" else (source, target)
        fit = battery.fit(*cells, unit.options.for_analysis(), rows=rows, workspace=vectors.workspace)
        tables += [(table.name, values) for table, values in battery.tabulate(key, fit)]
    return tables
