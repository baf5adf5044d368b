"""The units that a study fits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from .conditions import CellId
from .fit_settings import MAIN, Basis, FitOptions, FitPlan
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
    basis: Basis
    row_limit: int | None = None

    @property
    def inputs(self) -> list[Any]:
        """What decides the result, besides the two cells' content. `rows` acts through `row_limit`."""
        unused = {"rows"} if self.battery in ("ladder", "sweep") else {"rows", "source_rows"}
        slots = [self.arm] if self.battery == "structure" else [self.arm, self.target_slot]
        options = self.options.model_dump(exclude=unused)
        return [self.battery, self.layer, slots, self.basis, options, self.row_limit]


def plan_units(study: Study, cells: Mapping[CellId, CellRows], layers: list[int]) -> Iterator[Unit]:
    """Units of one layer and pair come together, so that they share their factorisations."""
    fit, pairs = study.fit, unordered_pairs(study, list(cells))
    variants = [
        (options, _readings(fit, name), _equal_row_limits(study, cells, pairs, options))
        for name, options in fit.settings.items()
    ]
    for layer, (one, other) in product(layers, [*((cell, cell) for cell in cells), *pairs]):
        directions = dict.fromkeys([(one, other), (other, one)])
        for (options, readings, limits), slot, arm in product(variants, fit.targets, fit.arms):
            if {arm, slot} <= cells[one].slots & cells[other].slots:
                for (battery, basis), ends in product(readings, directions):
                    if (battery == "cell") == (one == other):
                        yield Unit(battery, options, layer, *ends, arm, slot, basis, limits.get((one, other)))


def _readings(fit: FitPlan, variant: str) -> list[tuple[str, Basis]]:
    """Each battery with each basis that it runs in."""
    batteries = fit.batteries if variant == MAIN else ["ladder"]
    if "sweep" in batteries or "readout" in batteries:
        batteries = ["ladder", *batteries]  # their views read the ladder's ceiling and rung
    readings: list[tuple[str, Basis]] = [
        (battery, "ambient" if battery == "cosine" else basis) for basis in fit.bases for battery in batteries
    ]
    # A pair's validity comes from its two cell fits, in the same basis.
    bases: list[Basis] = [*fit.bases, *(basis for _, basis in readings)]
    return list(dict.fromkeys([*(("cell", basis) for basis in bases), *readings]))


def _equal_row_limits(
    study: Study, cells: Mapping[CellId, CellRows], pairs: list[tuple[CellId, CellId]], options: FitOptions
) -> dict[tuple[CellId, CellId], int]:
    """The cut for each headline pair larger than its model's smallest that can be fitted."""
    headline = [pair for pair in pairs if options.rows == "equal" and is_headline_pair(study, *pair)]
    sizes = {pair: len(cells[pair[0]].ids & cells[pair[1]].ids) for pair in headline}
    sizes = {pair: size for pair, size in sizes.items() if size >= options.min_rows}
    smallest = {pair: min(n for p, n in sizes.items() if p[0].model == pair[0].model) for pair in sizes}
    return {pair: limit for pair, limit in smallest.items() if limit < sizes[pair]}
