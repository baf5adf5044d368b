"""From a list of messages to the three turns that open it."""

from collections.abc import Iterable
from typing import Any

from .conversation import BLANK_TURN, NON_TEXT_TURN, WRONG_ROLES, UnreadableRow
from .fields import CONTENTS, ROLES, fields_of, first_of

Message = tuple[str, Any]  # the role, and the content as the source gives it
Turns = tuple[str | None, str | None, str | None]

OPENING_ROLES = ("user", "assistant", "user")

_ROLE_NAMES = {
    **dict.fromkeys(("human", "prompter"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "bot", "model", "ai", "bing", "bard"), "assistant"),
    "developer": "system",
}


def role_named(name: str) -> str:
    name = name.strip().lower()
    return _ROLE_NAMES.get(name, name)


def read_message(value: Any) -> Message:
    fields = fields_of(value, "a message")
    role = first_of(fields, ROLES)
    if not isinstance(role, str):
        raise UnreadableRow("a message has no role; give it `role` or `from`")
    return role_named(role), first_of(fields, CONTENTS)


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
