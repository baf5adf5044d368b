"""A corpus row at each step: as parsed, as understood, and as handed to the study."""

from dataclasses import dataclass
from typing import Any, NamedTuple

KEPT = "kept"
NOT_DRAWN = "not_drawn"
UNREADABLE = "unreadable"
WRONG_ROLES = "not_user_assistant_user"
NON_TEXT_TURN = "non_text_turn"
BLANK_TURN = "blank_turn"
OTHER_LANGUAGE = "other_language"
FLAGGED = "moderation_flagged"
EXACT_DUPLICATE = "exact_duplicate"
NEAR_DUPLICATE = "near_duplicate"

Turns = tuple[str | None, str | None, str | None]


@dataclass(frozen=True, slots=True)
class Conversation:
    """The first user turn, the reply and the second user turn, unedited; None where missing."""

    id: str
    corpus: str
    u1: str | None
    a1: str | None
    u2: str | None
    status: str


class UnreadableRow(Exception):
    """One row cannot be understood. It is reported and counted, and reading goes on."""


class Record(NamedTuple):
    """One parsed row of a file in any layout. `value` is an UnreadableRow where parsing failed."""

    place: str  # for messages, such as "line 7"
    value: Any


class Opening(NamedTuple):
    """How a row's conversation opens, and what its source says about it."""

    turns: Turns
    fault: str | None = None
    id: str | None = None
    corpus: str | None = None
    language: str | None = None
    flagged: bool = False
