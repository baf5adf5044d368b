"""The tables for the simulated user and the judge."""

from typing import Literal

from pydantic import Field

from .section import Section


class SimulatorSettings(Section):
    backend: Literal["local"] = "local"
    model: str | None = None
    refusal_pattern: str = r"(?i)^\W*(i['’]m sorry|i apologi[sz]e|i can(not|['’]t)|as an ai)\b"


class JudgeSettings(Section):
    backend: Literal["rules"] = "rules"
    threshold: float = Field(default=50, ge=0, le=100)
