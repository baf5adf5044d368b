"""The [checks] table."""

import re
from typing import Literal

from pydantic import Field, field_validator

from .section import Section

Gate = Literal["corpus", "render", "pilot", "generate", "judge", "capture", "cell fits", "fit"]


class Rule(Section):
    """A query for rows that should not exist."""

    sql: str = Field(min_length=1)
    message: str = ""
    blocking: bool = True
    gate: Gate = "fit"


class CheckSettings(Section):
    yield_floor: float = Field(default=0.8, ge=0, le=1)
    pilot_rows: int = Field(default=32, ge=1)
    controls: list[str] = []
    rules: dict[str, Rule] = {}

    @field_validator("rules")
    @classmethod
    def _check_names(cls, rules: dict[str, Rule]) -> dict[str, Rule]:
        for name in rules:
            if not re.fullmatch(r"[\w.-]+", name):
                raise ValueError(f"{name!r}: a rule's name has only letters, digits, _, - and .")
        return rules
