"""What the report opens with, for each reading."""

from dataclasses import dataclass, field, replace

from . import reuse, same_map, user_answer
from .outline import Outline, Reading
from .reuse import INTERVALS, Reuse, lowered
from .same_map import Pair
from .source import Source


@dataclass(frozen=True)
class Answer:
    verdict: str
    explanation: str  # or the reason that there is no answer
    scope: str = ""
    pairs: list[Pair] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    reuse: Reuse | None = None
    limits: list[str] = field(default_factory=list)
    how_to_read = same_map.HOW_TO_READ


def question(outline: Outline) -> str:
    return user_answer.QUESTION if outline.is_about_users else same_map.QUESTION


def queries(outline: Outline) -> tuple[str, ...]:
    return user_answer.QUERIES if outline.is_about_users else (same_map.QUERY, *reuse.QUERIES)


def answers(source: Source, outline: Outline, is_blocked: bool) -> list[Answer]:
    """One for each reading."""
    if is_blocked:
        reason = "A blocking check failed. Until that is put right, no figure below should be relied on."
    elif not outline.run["run_finished"]:
        reason = "The run is unfinished, so any figure below may rest on only some of its pairs."
    elif not outline.arms:
        return [Answer(same_map.NOT_MEASURED, "It takes two conditions or two models.")] * len(
            outline.readings
        )
    else:
        said = _about_maps(source, outline)
        if outline.is_about_users:
            return [_beside(*both) for both in zip(_about_users(source, outline), said, strict=True)]
        if outline.has("battery", "provenance"):
            for answer, aside in zip(said, _about_users(source, outline), strict=True):
                answer.details.extend([f"{aside.verdict} {aside.explanation}", *aside.details])
        return said
    verdict = user_answer.CANNOT_SAY if outline.is_about_users else same_map.CANNOT_SAY
    return [Answer(verdict, reason)] * len(outline.readings)


def _beside(users: Answer, maps: Answer) -> Answer:
    if not maps.pairs:
        return users
    return replace(users, pairs=maps.pairs, details=[*users.details, f"{maps.verdict} {maps.explanation}"])


def _about_maps(source: Source, outline: Outline) -> list[Answer]:
    agreements = source.rows(same_map.QUERY)
    has_ladder = outline.has("battery", "ladder") and not outline.is_about_users
    recoveries = [source.rows(query) for query in reuse.QUERIES] if has_ladder else []

    def answer(reading: Reading) -> Answer:
        rows = reading.select(agreements)
        lead = same_map.same_map(rows, outline, outline.models[0], outline.arms[0])
        others = ((opening, same_map.same_map(rows, outline, *place)) for opening, *place in outline.others)
        details = [f"{opening}: {lowered(other.verdict)}" for opening, other in others if other.pairs]
        is_fitted = recoveries and "ladder" in reading.select(outline.planned)["battery"]
        second = reuse.reuse(outline, reading, *map(reading.select, recoveries)) if is_fitted else None
        if recoveries and not is_fitted:
            details.append("Whether the fitted map can be reused is in another reading of the menu.")
        limits = [same_map.LIMIT] * bool(lead.pairs) + (second.limits if second else [])
        return Answer(
            lead.verdict, lead.explanation, outline.scope(reading), lead.pairs, details, second, limits
        )

    return [answer(reading) for reading in outline.readings]


def _about_users(source: Source, outline: Outline) -> list[Answer]:
    provenance, rule_outs = (source.rows(query) for query in user_answer.QUERIES)

    def answer(reading: Reading) -> Answer:
        # Each rule-out has a subset of its own, and is read against all rows.
        subsets = replace(reading, key={name: at for name, at in reading.key.items() if name != "subset"})
        beside = subsets.select(rule_outs) if reading.key["subset"] == "all" else rule_outs.clear()

        def finding(model: str, arm: str) -> user_answer.UserFinding:
            frames = (reading.select(provenance), beside)
            return user_answer.user_finding(*(frame.filter(model=model, arm=arm) for frame in frames))

        lead = finding(outline.models[0], outline.arms[0])
        details = [" ".join(lead.rule_outs)] * bool(lead.rule_outs)
        for opening, model, arm in outline.others:
            other = finding(model, arm)
            details.append(f"{opening}, {lowered(other.verdict)} {other.figures}")
        limits = [] if lead.has_intervals is None else [INTERVALS[lead.has_intervals]]
        return Answer(lead.verdict, lead.figures, outline.scope(reading), details=details, limits=limits)

    return [answer(reading) for reading in outline.readings]
