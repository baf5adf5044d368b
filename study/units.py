"""The units that a study fits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from .conditions import CellId
from .fit_settings import FitOptions
from .pairs import is_headline_pair, unordered_pairs
from .study import Study


@dataclass(frozen=True)
class CellRows:
    """What a cell has to fit on."""

    ids: frozenset[str]
    slots: frozenset[str]
    content_key: str


@dataclass(frozen=True)
class Unit:
    battery: str
    options: FitOptions
    layer: int
    source: CellId
    target: CellId
    arm: str
    target_slot: str
    basis: str
    row_limit: int | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The options that can change the result. `rows` acts through `row_limit` alone."""
        unused = {"rows"} if self.battery == "ladder" else {"rows", "source_rows"}
        return self.options.model_dump(exclude=unused)


def plan_units(study: Study, cells: Mapping[CellId, CellRows], layers: list[int]) -> list[Unit]:
    return list(_units(study, study.fit.options, cells, layers))


def _units(
    study: Study, options: FitOptions, cells: Mapping[CellId, CellRows], layers: list[int]
) -> Iterator[Unit]:
    """Units of one layer and pair come together, so that they share their factorisations."""
    fit, pairs = study.fit, unordered_pairs(study, list(cells))
    limits = _equal_row_limits(study, cells, pairs, options.min_rows) if options.rows == "equal" else {}
    for layer, (one, other) in product(layers, [*((cell, cell) for cell in cells), *pairs]):
        batteries = ["cell"] if one == other else fit.batteries
        directions = dict.fromkeys([(one, other), (other, one)])
        for slot, arm, basis, ends, battery in product(
            fit.targets, fit.arms, fit.bases, directions, batteries
        ):
            if {arm, slot} <= cells[one].slots & cells[other].slots:
                yield Unit(battery, options, layer, *ends, arm, slot, basis, limits.get((one, other)))


def _equal_row_limits(
    study: Study, cells: Mapping[CellId, CellRows], pairs: list[tuple[CellId, CellId]], min_rows: int
) -> dict[tuple[CellId, CellId], int]:
    """The cut for each headline pair larger than its model's smallest that can be fitted."""
    sizes = {
        pair: len(cells[pair[0]].ids & cells[pair[1]].ids) for pair in pairs if is_headline_pair(study, *pair)
    }
    limits = {}
    for pair, size in sizes.items():
        smallest = min(
            (n for p, n in sizes.items() if p[0].model == pair[0].model and n >= min_rows), default=size
        )
        if size > smallest:
            limits[pair] = smallest
    return limits
