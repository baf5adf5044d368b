"""The [fit] table."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ..analysis.settings import FitSettings
from .section import Section
from .settings import Layers, Slots

MAX_DRAWS = 100_000


class LambdaGrid(Section):
    """Powers of ten, as in `numpy.logspace(low, high, count)`."""

    low: float = Field(default=-2, ge=-30, le=30)
    high: float = Field(default=7, ge=-30, le=30)
    count: int = Field(default=19, ge=2, le=1000)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        return self

    @property
    def values(self) -> tuple[float, ...]:
        step = (self.high - self.low) / (self.count - 1)
        return tuple(10.0 ** (self.low + step * index) for index in range(self.count))


class FitOptions(Section):
    """The settings that a `settings_id` stands for."""

    source_rows: Literal["train", "all"] = "train"
    test_folds: int = Field(default=5, ge=1, le=5)
    rows: Literal["pair", "equal"] = "pair"
    lambdas: LambdaGrid = LambdaGrid()
    min_rows: int = Field(default=20, ge=0)
    null_draws: int = Field(default=40, ge=0, le=MAX_DRAWS)
    bootstrap_draws: int = Field(default=1000, ge=0, le=MAX_DRAWS)
    seed: int = Field(default=42, ge=0)

    def for_analysis(self) -> FitSettings:
        return FitSettings(lambdas=self.lambdas.values, **self.model_dump(exclude={"rows", "lambdas"}))


class FitPlan(FitOptions):
    layers: Layers = []
    arms: Slots = ["prefix", "context"]
    targets: Slots = ["turn_end"]
    pairs: Literal["standard", "all"] = "standard"
    batteries: list[Literal["ladder"]] = ["ladder"]
    bases: list[Literal["ambient"]] = Field(default=["ambient"], min_length=1)

    @property
    def options(self) -> FitOptions:
        return FitOptions(**self.model_dump(include=set(FitOptions.model_fields)))
