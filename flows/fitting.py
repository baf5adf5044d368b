"""The two fit stages: cells first, since an invalid arm shows there, then pairs."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby

import pyarrow as pa

from ..errors import LatticeError
from ..sql.vectors import Vectors
from ..storage.battery_tables import STRUCTURE_FITS, SUBSPACE_OVERLAPS
from ..storage.shards import damaged_shards
from ..study.units import Unit
from ..tasks.batteries import BATTERIES
from ..tasks.fit import fit_units
from ..tasks.overlap import overlap_units
from .cluster import spread
from .progress import progress
from .run import Run
from .stages import run_stage
from .unit_plan import record_units

Results = list[tuple[str, pa.Table]]


def fit_stages(run: Run, layers: list[int]) -> None:
    fits = _Fits(run, record_units(run, layers))
    run_stage(run, "cell fits", fits.fit_cells)
    run_stage(run, "fit", fits.fit_pairs)


class _Fits:
    """A unit that fails holds up no other. The run fails when all have been tried."""

    def __init__(self, run: Run, units: dict[str, Unit]) -> None:
        self._run, self._units = run, units
        self._vectors = Vectors(run.root, run.label, run.device, run.id)
        self._failures: dict[str, Exception] = {}

    def fit_cells(self) -> None:
        cells = [key for key, unit in self._units.items() if unit.battery == "cell"]
        self._fit("units", self._missing(cells), self._run.store)
        if len(self._failures) == len(cells):  # the gate would only say that it found no rows
            self._raise_failures()

    def fit_pairs(self) -> None:
        self._fit("directions restored", self._without_directions(), self._point_at_directions)
        self._fit("units", self._missing(self._units), self._run.store)
        self._raise_failures()
        self._compare_directions()

    def _missing(self, keys: Iterable[str]) -> list[str]:
        stored = set().union(*(self._run.stored_keys(battery.table) for battery in BATTERIES.values()))
        return [key for key in keys if key not in stored and key not in self._failures]

    def _fit(self, title: str, keys: list[str], keep: Callable[[Results], None]) -> None:
        suspects: list[list[str]] = []

        def survive(shard: list[str], error: Exception) -> bool:
            if isinstance(error, LatticeError | OSError):  # no fault of the unit: the next would meet it too
                return False
            if len(shard) == 1:
                self._failures[shard[0]] = error
            else:
                suspects.extend([key] for key in shard)
            return True

        with progress(title, len(keys)) as advance:

            def receive(shard: list[str], results: Results) -> None:
                keep(results)
                advance(len(shard))

            for shards in ([list(shard) for _, shard in groupby(keys, self._shard_name)], suspects):
                spread(self._run, [(shard, self._call(shard)) for shard in shards], receive, survive)

    def _call(self, keys: list[str]) -> partial[Results]:
        units = {key: self._units[key] for key in keys}
        return partial(fit_units, self._vectors, self._shard_name(keys[0]), units)

    def _shard_name(self, key: str) -> str:
        unit, study = self._units[key], self._run.study
        ends = sorted({unit.source, unit.target})
        names = (f"{cell}@{cell.seed}" if study.is_replicate(cell) else str(cell) for cell in ends)
        return f"{' and '.join(names)}, layer {unit.layer}"

    def _raise_failures(self) -> None:
        for key, error in self._failures.items():
            unit, cause = self._units[key], str(error).strip().partition("\n")[0]
            raise LatticeError(
                f"{len(self._failures):,} of {len(self._units):,} units failed, such as the {unit.battery} "
                f"fit of {self._shard_name(key)}, {unit.arm} ({type(error).__name__}: {cause}). "
                "Finished units are kept, and the same command tries the rest again."
            ) from error

    def _without_directions(self) -> list[str]:
        query = "select key, directions_shard from structure_fits where directions_shard is not null"
        shards = {key: shard for key, shard in self._run.sql(query).iter_rows() if key in self._units}
        damaged = set(damaged_shards(self._run.root, set(shards.values())))
        return [key for key in self._units if shards.get(key) in damaged]

    def _point_at_directions(self, results: Results) -> None:
        """The stored scores stand. New directions may differ in rounding, and so have another name."""
        rows = pa.concat_tables(rows for name, rows in results if name == STRUCTURE_FITS.name)
        self._run.writer.update(STRUCTURE_FITS, rows, ["directions_shard"])
        self._run.rows_computed += len(rows)

    def _compare_directions(self) -> None:
        missing = self._run.sql(
            """select distinct key, other_key, shard, other_shard,
                concat_ws(' ', source_model, target_model, arm, basis, 'layer', layer) as name
            from overlap_pairs anti join subspace_overlaps using (key, other_key) where study = $study"""
        )
        with progress("subspace overlaps", len(missing)) as advance:
            for (name,), pairs in missing.group_by("name"):
                self._run.store([(SUBSPACE_OVERLAPS.name, overlap_units(self._run.root, name, pairs))])
                advance(len(pairs))
