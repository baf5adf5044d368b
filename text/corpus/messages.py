"""From a list of messages to the three turns that open it."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from .conversation import BLANK_TURN, NON_TEXT_TURN, WRONG_ROLES, Turns, UnreadableRow
from .fields import CONTENTS, ROLES, fields_of, first_of

Message = tuple[str, Any]  # the role, and the content as the source gives it

OPENING_ROLES = ("user", "assistant", "user")

_ROLE_NAMES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bot", "model", "ai", "bing", "bard"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "tool_call", "function", "function_call", "observation", "ipython"), "tool"),
}


@lru_cache(maxsize=256)
def role_named(name: str) -> str:
    """An unknown role is reported: counted as a wrong order of turns, it would hide the cause."""
    role = _ROLE_NAMES.get(unicodedata.normalize("NFKC", name).lower().strip().rstrip(".:"))
    if role is None:
        raise UnreadableRow(f"the role {name[:30]!r} is not known; use user, assistant, system or tool")
    return role


def read_message(value: Any) -> Message:
    fields = fields_of(value, "a message")
    role = first_of(fields, ROLES)
    if not isinstance(role, str):
        raise UnreadableRow("a message has no role; give it `role` or `from`")
    role = role_named(role)
    # Only an assistant's call of a tool has reason to leave the field out.
    if role == "user" and fields.keys().isdisjoint(CONTENTS):
        raise UnreadableRow("a message has no field for its text; give it `content`, `value` or `text`")
    return role, first_of(fields, CONTENTS)


def opening_turns(messages: Iterable[Message]) -> tuple[Turns, str | None]:
    """u1, a1 and u2 as far as the roles go that way, and the reason if they cannot be used."""
    contents = []
    for role, content in messages:
        if role == "system" and not contents:
            continue
        if role != OPENING_ROLES[len(contents)]:
            break
        contents.append(content)
        if len(contents) == len(OPENING_ROLES):
            break

    u1, a1, u2 = [*map(_text, contents), None, None, None][:3]
    if len(contents) < len(OPENING_ROLES):
        return (u1, a1, u2), WRONG_ROLES
    # Without its image or tool call, a turn is no longer what was said.
    if any(_part_text(part) is None for parts in contents if isinstance(parts, list) for part in parts):
        return (u1, a1, u2), NON_TEXT_TURN
    if any(not turn or turn.isspace() for turn in (u1, a1, u2)):
        return (u1, a1, u2), BLANK_TURN
    return (u1, a1, u2), None


def _text(content: Any) -> str | None:
    if content is None or isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(text for text in map(_part_text, content) if text is not None)
    if isinstance(content, int | float) and not isinstance(content, bool):
        # A spreadsheet stores the turn "42" as a number, and pandas an empty one as NaN.
        return str(content) if content == content else None
    raise UnreadableRow("a turn is neither text nor a list of parts")


def _part_text(part: Any) -> str | None:
    if isinstance(part, dict):
        part = fields_of(part, "a part").get("text")
    return part if isinstance(part, str) else None
