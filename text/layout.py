"""The fixed text around the turns in one condition. Spans come from joining it, never from searching."""

import re
from dataclasses import asdict, dataclass, replace
from datetime import date
from itertools import takewhile
from typing import Any

from jinja2 import TemplateError

from ..errors import LatticeError
from ..study.conditions import Condition, FirstExchange

# Templates that print today's date get this one, so texts and keys are the same on any day.
_FIXED_DAY = date(2025, 1, 1)
_USUAL = ("first_exchange", "kept")
_ROLES = ("user", "assistant", "user", "assistant")
_MARKS = [f"\ue000{index}\ue001" for index in range(len(_ROLES))]


@dataclass(frozen=True)
class Layout:
    """The text is before[0] u1 before[1] a1 before[2] u2 before[3] reply, cut after the target turn."""

    before: tuple[str, ...]
    u2_opening: int  # where u2's header, label or attribution starts in before[2]
    target: int  # 2 for u2, 3 for the reply
    closing: str
    header_in_user_turn: bool = False
    first_exchange: FirstExchange = "kept"

    @property
    def content(self) -> dict[str, Any]:
        """What keys are made of. The usual first exchange is left out, so released keys stand."""
        return {name: value for name, value in asdict(self).items() if (name, value) != _USUAL}

    def turns(self, u1: str, a1: str, u2: str) -> list[str]:
        return ["", "", u2] if self.first_exchange == "removed" else [u1, a1, u2]

    @property
    def user_opening(self) -> str:
        return self.before[2][self.u2_opening :].rstrip(" ")

    def whole(self, u1: str, a1: str, u2: str) -> str:
        """The conversation up to the reply."""
        turns = [*self.turns(u1, a1, u2), ""]
        return "".join(fixed + turn for fixed, turn in zip(self.before, turns, strict=True))


def build_layout(condition: Condition, template_tokenizer: Any) -> Layout:
    layout = replace(_whole_layout(condition, template_tokenizer), first_exchange=condition.first_exchange)
    if layout.first_exchange != "removed":
        return layout
    # u2 takes u1's place. Where the header shares that turn, u2 has no opening of its own.
    start, opening = layout.before[0], layout.before[2][layout.u2_opening :]
    header = start.removesuffix(opening) if start.endswith(opening) else start.rstrip(" ")
    return replace(layout, before=(header, "", start[len(header) :], layout.before[3]), u2_opening=0)


def _whole_layout(condition: Condition, template_tokenizer: Any) -> Layout:
    target = 2 if condition.identity.is_user else 3
    if condition.framing.chat_template:
        return _chat_layout(condition.fill(condition.framing.header), target, template_tokenizer)
    framing, fill = condition.framing, condition.fill
    between = fill(framing.closing) + framing.gap
    user, responder = fill(framing.user_opening), fill(framing.responder_opening)
    before = (f"{fill(framing.header)}\n\n{user}", between + responder, between + user, between + responder)
    return Layout(before, len(between), target, fill(framing.closing))


def _chat_layout(header: str, target: int, tokenizer: Any) -> Layout:
    if not tokenizer.chat_template:
        raise LatticeError(
            f"{tokenizer.name_or_path} has no chat template: set its template_from to an instruct "
            "model in [models], or leave out the chat conditions."
        )
    try:
        joined = header not in _pieces(tokenizer, header, 4, joined=False)[0]
    except (TemplateError, LatticeError):
        joined = True
    try:
        endings = {turns: _pieces(tokenizer, header, turns, joined) for turns in (2, 3, 4)}
    except TemplateError as error:
        raise LatticeError(f"The chat template of {tokenizer.name_or_path} failed: {error}") from error
    before = tuple(endings[4][:4])
    # What closes a turn is what follows it both at the end of a conversation and in the middle.
    after_reply = _shared_start(endings[2][2], before[2], tokenizer)
    after_user = _shared_start(endings[3][3], before[3], tokenizer)
    closing = (after_user or endings[3][3]) if target == 2 else (after_reply or endings[4][4])
    return Layout(before, len(after_reply), target, closing.rstrip() or closing, joined)


def _shared_start(one: str, other: str, tokenizer: Any) -> str:
    """The common prefix, not ending inside a control token."""
    controls = sorted((t.content for t in tokenizer.added_tokens_decoder.values()), key=len, reverse=True)
    unit = re.compile("|".join([*map(re.escape, controls), "."]), re.DOTALL)
    pairs = zip(unit.findall(one), unit.findall(other), strict=False)
    return "".join(piece for piece, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _undated(tokenizer: Any) -> str:
    """The template with each call for today's date replaced by the fixed day's text."""
    call = r"""strftime_now\(\s*(['"])(.*?)\1\s*\)"""
    template = re.sub(call, lambda match: repr(_FIXED_DAY.strftime(match[2])), tokenizer.get_chat_template())
    if "strftime_now(" in template:
        raise TemplateError("it prints today's date in a format that cannot be fixed; set template_from")
    return template


def _pieces(tokenizer: Any, header: str, turns: int, joined: bool) -> list[str]:
    """What the template writes before each of the first turns, and after the last of them."""
    messages = [{"role": role, "content": mark} for role, mark in zip(_ROLES[:turns], _MARKS, strict=False)]
    if joined:
        messages[0]["content"] = f"{header}\n\n{_MARKS[0]}"
    else:
        messages.insert(0, {"role": "system", "content": header})
    text = tokenizer.apply_chat_template(messages, tokenize=False, chat_template=_undated(tokenizer))
    if re.findall("|".join(_MARKS), text) != _MARKS[:turns]:
        raise LatticeError(
            f"The chat template of {tokenizer.name_or_path} drops, repeats or reorders turns: "
            "set template_from to another model, or leave out the chat conditions."
        )
    return re.split("|".join(_MARKS), text)
