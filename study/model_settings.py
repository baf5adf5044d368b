"""The tables that say which models are measured and how they write."""

from typing import Literal

from pydantic import Field

from .section import Section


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
