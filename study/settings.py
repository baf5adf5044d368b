"""The tables of a study file, with their defaults."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ..analysis.settings import FitSettings
from .conditions import Slot
from .section import Section

MAX_DRAWS = 100_000


def _distinct(values: list) -> list:
    return list(dict.fromkeys(values))


Slots = Annotated[list[Slot], Field(min_length=1), AfterValidator(_distinct)]
Layers = Annotated[list[Annotated[int, Field(ge=0)]], AfterValidator(_distinct)]


class CorpusSettings(Section):
    files: list[str] = []
    size: int | None = Field(default=None, ge=1)
    token_budget: int = Field(default=1600, ge=1)
    language: str = "English"


class ModelSettings(Section):
    name: str = Field(min_length=1)
    revision: str = "main"
    template_from: str | None = None
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"


class Sampling(Section):
    temperature: float = Field(default=0.7, ge=0)
    top_p: float = Field(default=0.95, gt=0, le=1)
    max_new_tokens: int = Field(default=1024, ge=1)


class GenerationSettings(Sampling):
    batch_size: int = Field(default=64, ge=1)

    @property
    def sampling(self) -> Sampling:
        return Sampling(**self.model_dump(include=set(Sampling.model_fields)))


class SimulatorSettings(Section):
    backend: Literal["local"] = "local"
    model: str | None = None
    refusal_pattern: str = r"(?i)^\W*(i['’]m sorry|i apologi[sz]e|i can(not|['’]t)|as an ai)\b"


class JudgeSettings(Section):
    backend: Literal["rules"] = "rules"
    threshold: float = Field(default=50, ge=0, le=100)


class CaptureSettings(Section):
    layers: Layers = []
    slots: Slots = ["prefix", "context", "turn_end", "turn_mean"]
    batch_tokens: int | None = Field(default=None, ge=1)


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


class CheckSettings(Section):
    yield_floor: float = Field(default=0.8, ge=0, le=1)
    pilot_rows: int = Field(default=32, ge=1)
    controls: list[str] = []
