"""The tables for the simulated user, the judge, and what they may cost."""

import re
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_validator, model_validator

from .section import Section


class Price(Section):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    batch_factor: float = Field(default=0.5, ge=0)


# From platform.claude.com/docs/en/about-claude/pricing and the models' pages there, December 2026.
_CLAUDE_PRICES = {
    "claude-haiku-4-5": Price(input=1, output=5),
    "claude-haiku-4-5-20251001": Price(input=1, output=5),
    "claude-sonnet-4-6": Price(input=3, output=15),
    "claude-sonnet-5": Price(input=2, output=10),
    "claude-opus-4-6": Price(input=5, output=25),
    "claude-opus-5": Price(input=5, output=25),
    "claude-opus-5-5": Price(input=4, output=20),
}


class ServiceSettings(Section):
    """How to reach a chat model. Only `backend`, `model`, `max_tokens` and `extra` decide a result."""

    backend: str
    model: str | None = None
    max_tokens: int = Field(default=256, ge=1)
    extra: dict[str, JsonValue] = {}
    url: str | None = None
    key_variable: str | None = None
    batches: bool = False
    concurrency: int = Field(default=8, ge=1, le=512)
    retries: int = Field(default=6, ge=0)
    poll_seconds: float = Field(default=30, gt=0)
    give_up: bool = False
    price: Price | None = None

    # The study is stored in the lake, so neither of the next two may carry a secret or echo one.
    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("write a whole address, such as http://localhost:8000/v1")
            if "@" in parts.netloc or parts.query:
                raise ValueError("leave passwords and queries out of it, and name a key with key_variable")
        return url

    @field_validator("key_variable")
    @classmethod
    def _check_key_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("give the upper-case name of an environment variable, not the key itself")
        return name

    @model_validator(mode="after")
    def _check_service(self) -> Self:
        if self.is_remote and not self.model:
            raise ValueError(f'backend = "{self.backend}" needs a model')
        if self.backend == "openai" and not self.url:
            raise ValueError('backend = "openai" needs a url, such as http://localhost:8000/v1')
        if self.backend == "claude" and not self.price and self.model not in _CLAUDE_PRICES:
            raise ValueError(
                f"no price is known for {self.model!r}: check the name, or set "
                "price = { input = ..., output = ... }, in dollars per million tokens"
            )
        for field in self.extra.keys() & {"model", "messages", "system", "max_tokens", "stream", "n"}:
            raise ValueError(f"extra may not set {field!r}")
        if not isinstance(self.extra.get("output_config", {}), dict):
            raise ValueError('extra.output_config is a table, such as { effort = "low" }')
        return self

    @property
    def is_remote(self) -> bool:
        return self.backend in ("claude", "openai")

    @property
    def uses_batches(self) -> bool:
        return self.batches and self.backend == "claude"

    @property
    def longest_answer(self) -> int:
        """In tokens. OpenAI's newer field is sent in place of `max_tokens`."""
        given = self.extra.get("max_completion_tokens")
        return given if isinstance(given, int) else self.max_tokens

    def cost(self, input_tokens: float, output_tokens: float, batched: bool) -> float:
        listed = _CLAUDE_PRICES.get(self.model or "") if self.backend == "claude" else None
        price = self.price or listed or Price(input=0, output=0)
        whole = (input_tokens * price.input + output_tokens * price.output) / 1e6
        return whole * price.batch_factor if batched else whole


class SimulatorSettings(ServiceSettings):
    backend: Literal["local", "claude", "openai"] = "local"  # pyright: ignore[reportIncompatibleVariableOverride]
    max_tokens: int = Field(default=512, ge=1)
    refusal_pattern: str = r"(?i)^\W*(i['’]m sorry|i apologi[sz]e|i can(not|['’]t)|as an ai)\b"


class JudgeSettings(ServiceSettings):
    backend: Literal["rules", "claude", "openai"] = "rules"  # pyright: ignore[reportIncompatibleVariableOverride]
    threshold: float = Field(default=50, ge=0, le=100)
    draws: int = Field(default=3, ge=1, le=100)
    attempts: int = Field(default=3, ge=1, le=100)


class SpendingSettings(Section):
    cap_usd: float | None = Field(default=None, ge=0)
