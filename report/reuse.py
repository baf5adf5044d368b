"""The second question, in words: can a map that was fitted in one condition be reused in assistant_chat?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from .changes import speaker_words
from .findings import NO_PAIR, Finding, Recovery, find, is_meaningful
from .outline import Outline, Reading

CANNOT_SAY = "The data cannot say whether the fitted map carries over."

QUERIES = (
    "from headline where study = $study",
    "from headline_contrasts where study = $study",
    """select settings_id, layer, target_slot, basis, subset, target_model as model, arm, pair_class,
    case when is_control then 'control' when source_is_user then 'user' else status end as reason
from pair_digest
where study = $study and target = 'assistant_chat' and pair_class <> 'bridge' and not target_is_replicate
    and (is_control or source_is_user or not informative)""",
)

INTERVALS = {
    True: "Intervals of an R² or a recovery reweight the conversations, as test rows and as training rows.",
    False: "No bootstrap was drawn, so these are point estimates and a ceiling may not differ from zero.",
}
_RUNGS = {4: "With only the means refitted", 9: "At rung 9"}
# For a contrast whose interval lies above zero, below it, and across it.
_WORDS = {
    "identity_minus_framing": (
        "changing the framing costs more than changing {speaker}, by",
        "changing {speaker} costs more than changing the framing, by",
        "the data cannot say which change costs more: {speaker} minus the framing is",
    ),
    "crossed_minus_additive": (
        "changing both costs less than the two losses added, by",
        "changing both costs more than the two losses added, by",
        "the two losses may simply add: changing both differs from their sum by",
    ),
}


@dataclass(frozen=True)
class Reuse:
    verdict: str
    comparison: str
    findings: list[Finding]
    details: list[str]
    limits: list[str]


def lowered(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def reuse(outline: Outline, reading: Reading, *frames: pl.DataFrame) -> Reuse:
    """`frames` are the reading's rows of `QUERIES`."""
    another, the_speaker = speaker_words(outline)
    changes = {"identity": another, "framing": "another framing", "crossed": "a change of both"}

    def findings_of(model: str, arm: str) -> list[Finding]:
        headline, _, left_out = (frame.filter(model=model, arm=arm) for frame in frames)
        return [find(*change, headline, left_out) for change in changes.items()]

    model, arm = outline.models[0], outline.arms[0]
    headline, contrasts, left_out = (frame.filter(model=model, arm=arm) for frame in frames)
    speaker, framing, both = findings = findings_of(model, arm)

    comparison, details = "", []
    if speaker.row and framing.row:
        comparison = _contrast(contrasts, "identity_minus_framing", 4, the_speaker)
        names = list(_WORDS) if both.row and both.at(9).interval else ["identity_minus_framing"]
        details.append(" ".join(_contrast(contrasts, name, 9, the_speaker) for name in names))
    details += [
        f"With nothing changed but the sampling seed, the map recovers {Recovery.of(row, 4)} at rung 4 and "
        f"{Recovery.of(row, 9)} at rung 9."
        for row in headline.filter(pair_class="replicate").iter_rows(named=True)
        if is_meaningful(row)
    ]
    details += [f"{opening}, {_aside(findings_of(*other))}" for opening, *other in outline.others]
    limits = list(_limits(findings, left_out))
    if "all" in reading.select(outline.planned)["source_rows"]:
        limits.insert(0, "In this reading the source's map saw the test conversations, which inflates it.")
    return Reuse(_verdict(*findings), comparison, findings, details, limits)


def _verdict(speaker: Finding, framing: Finding, both: Finding) -> str:
    """Speaker and framing are the question. A change of both is named only where it differs from both."""
    told, order = [speaker, framing], ("carries over", "falls short", "cannot say")
    if both.row and both.verdict not in (speaker.verdict, framing.verdict):
        comes_last = all(order.index(finding.verdict) < order.index(both.verdict) for finding in told)
        told.append(both if comes_last else replace(both, change="a change of both identity and framing"))
    kept, lost, unknown = ([one.change for one in told if one.verdict == verdict] for verdict in order)
    if not kept and not lost:
        return CANNOT_SAY
    if kept:
        claim = f"carries over to {' and to '.join(kept)}" + f", but not to {' or to '.join(lost)}" * bool(
            lost
        )
    else:
        claim = f"does not carry over unchanged to {' or to '.join(lost)}"
    has_intervals = all(finding.at(4).interval for finding in told if finding.row)
    text = (
        f"The fitted map {claim}." if has_intervals else f"On point estimates alone, the fitted map {claim}."
    )
    return text + f" For {' and '.join(unknown)}, the data cannot say." * bool(unknown)


def _aside(findings: list[Finding]) -> str:
    shares = ", ".join(f"{finding.at(4)} for {finding.change}" for finding in findings if finding.row)
    reasons = dict.fromkeys(finding.remark for finding in findings if finding.remark != NO_PAIR)
    support = f"Rung 4 recovers {shares}." if shares else " ".join(reasons) or NO_PAIR
    return f"{lowered(_verdict(*findings))} {support}"


def _contrast(contrasts: pl.DataFrame, name: str, rung: int, speaker: str) -> str:
    estimate, *ends = (
        contrasts.filter(contrast=name, ladder_rung=rung).select("estimate", "low", "high").row(0)
    )
    low, high = (estimate if end is None else end for end in ends)
    above, below, across = _WORDS[name]
    words, scale = (above, 100) if low > 0 else (below, -100) if high < 0 else (across, 100)
    low, high = sorted((scale * low, scale * high))
    # An end beside zero must not round onto it.
    style = "z.1f" if 0 in (round(low), round(high)) else "z.0f"
    interval = "no interval" if None in ends else f"{low:{style}} to {high:{style}}"
    points = format(scale * estimate, style)
    unit = "point" if points.lstrip("-") == "1" else "points"
    return f"{_RUNGS[rung]}, {words.format(speaker=speaker)} {points} {unit} ({interval}).".replace("-", "−")


def _limits(findings: list[Finding], left_out: pl.DataFrame) -> Iterator[str]:
    rows = [finding.row for finding in findings if finding.row]
    if not rows:
        return
    yield (
        "Neither rung says whether the map is the same. Rung 4 falls wherever the contexts move, and "
        "rung 9's two learned maps can build a new map, and shrink with noise."
    )
    yield INTERVALS[all(row["recovery_4_low"] is not None for row in rows)]
    if any(round(row[f"recovery_{rung}"], 2) > 1 for row in rows for rung in (4, 9)):
        yield "A share can pass 100%: the ceiling is itself a fit, and another map can do better on few rows."
    sizes = [row["median_n"] for row in rows]
    if max(sizes) > 2 * min(sizes):
        yield (
            f"The kinds of change rest on unequal data, from {min(sizes):,.0f} to {max(sizes):,.0f} "
            'conversations a pair. A variant with rows = "equal" removes that difference.'
        )
    failed = left_out.filter(~pl.col("reason").is_in(["control", "user"]))
    if count := len(failed.filter(pl.col("pair_class").is_in([row["pair_class"] for row in rows]))):
        yield f"The medians leave out {count} of their pairs, for an invalid arm, no ceiling or too few rows."
