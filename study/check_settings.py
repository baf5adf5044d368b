"""The [checks] table."""

from pydantic import Field

from .section import Section


class CheckSettings(Section):
    yield_floor: float = Field(default=0.8, ge=0, le=1)
    pilot_rows: int = Field(default=32, ge=1)
    controls: list[str] = []
