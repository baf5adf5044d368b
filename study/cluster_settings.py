"""The [cluster] table."""

from pydantic import Field

from .section import Section


class ClusterSettings(Section):
    scheduler: str | None = Field(default=None, min_length=1)
    wait_seconds: float = Field(default=3600, ge=0)
