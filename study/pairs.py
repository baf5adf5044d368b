"""Which cells are compared with which."""

from itertools import combinations

from .conditions import ANCHOR, CellId
from .study import Study


def unordered_pairs(study: Study, cells: list[CellId]) -> list[tuple[CellId, CellId]]:
    """Each is fitted in both directions: 63 per model and 21 between two models for 21 conditions."""
    return [pair for pair in combinations(sorted(cells), 2) if _is_compared(study, *pair)]


def _is_compared(study: Study, one: CellId, other: CellId) -> bool:
    if one.model != other.model:
        return one.condition == other.condition
    return (
        study.fit.pairs == "all"
        or ANCHOR in (one.condition, other.condition)
        or one.identity == other.identity
        or (one.framing == other.framing and study.is_user(one) == study.is_user(other))
    )


def is_headline_pair(study: Study, one: CellId, other: CellId) -> bool:
    """Whether one direction of the pair feeds the headline."""
    return (
        one.model == other.model
        and ANCHOR in (one.condition, other.condition)
        and not any(study.is_user(cell) or study.is_control(cell) for cell in (one, other))
    )
