"""What decides a fit besides its data. Imports nothing heavy."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

# A null that needs a factorisation for every draw takes only the first few.
COSTLY_NULL_DRAWS = 8


@dataclass(frozen=True)
class FitSettings:
    seed: int = 42
    outer_folds: int = 5
    inner_folds: int = 3
    lambdas: tuple[float, ...] | None = None  # None follows the scale of the data
    null_draws: int = 40
    bootstrap_draws: int = 1000
    min_rows: int = 20
    source_rows: Literal["train", "all"] = "train"
    test_folds: int | None = None
    basis: Literal["ambient", "reduced"] = "ambient"

    def __post_init__(self) -> None:
        _require_integer("seed", self.seed)
        for name in ("outer_folds", "inner_folds"):
            _require_integer(name, getattr(self, name), least=2)
        for name in ("null_draws", "bootstrap_draws", "min_rows"):
            _require_integer(name, getattr(self, name), least=0)
        if self.test_folds is not None:
            _require_integer("test_folds", self.test_folds, least=1)
            if self.test_folds > self.outer_folds:
                raise ValueError(f"test_folds is {self.test_folds}, above outer_folds ({self.outer_folds})")
        if self.source_rows not in ("train", "all"):
            raise ValueError(f"source_rows must be 'train' or 'all', not {self.source_rows!r}")
        if self.basis not in ("ambient", "reduced"):
            raise ValueError(f"basis must be 'ambient' or 'reduced', not {self.basis!r}")
        if self.lambdas is not None:
            object.__setattr__(self, "lambdas", _ascending_grid(self.lambdas))

    @property
    def costly_null_draws(self) -> int:
        return min(self.null_draws, COSTLY_NULL_DRAWS)


def _require_integer(name: str, value: object, least: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ValueError(f"{name} must be an integer, not {value!r}")
    if least is not None and int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")


def _ascending_grid(lambdas: tuple[float, ...]) -> tuple[float, ...]:
    try:
        grid = tuple(sorted({float(value) for value in lambdas}))
    except (TypeError, ValueError):
        raise ValueError(f"lambdas must be a sequence of numbers, not {lambdas!r}") from None
    if not grid or not all(0 < value < math.inf for value in grid):
        raise ValueError(f"lambdas must be one or more positive, finite numbers, not {lambdas!r}")
    return grid


DEFAULT_SETTINGS = FitSettings()
