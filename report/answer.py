"""The answer in plain words: what the headline's intervals allow us to say."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from .outline import Outline, Reading
from .source import Source

BAR = 0.9
CANNOT_SAY = "The data cannot say."

Verdict = Literal["carries over", "falls short", "cannot say"]

_CHANGES = {"identity": "another speaker", "framing": "another framing", "crossed": "a change of both"}
_WHY_LEFT_OUT = {
    "invalid_arm": "an arm is invalid, so its fit does not measure prediction",
    "too_few_rows": "too few conversations were kept in both conditions",
    "no_ceiling": "assistant_chat's own map predicts nothing, so there is nothing to recover",
}
_AFTER_RUNG_9: dict[Verdict, str] = {
    "carries over": "Maps learned on both sides reach the bar, which fits a change of coordinates but does "
    "not prove one.",
    "falls short": "Maps learned on both sides fall short too.",
    "cannot say": "Maps learned on both sides may or may not reach the bar.",
}

QUERIES = (
    "from headline where study = $study",
    "from headline_contrasts where study = $study",
    """select settings_id, layer, target_slot, basis, subset, target_model as model, arm, pair_class, status
from pair_digest
where study = $study and target = 'assistant_chat' and not (informative or source_is_user or is_control)""",
)


@dataclass(frozen=True)
class Finding:
    """What one kind of change does to the map."""

    change: str
    verdict: Verdict
    remark: str
    row: dict[str, Any] | None = None  # of `headline`, where its figures mean something

    def figure(self, rung: int) -> tuple[str, str]:
        """The recovery and its interval."""
        value, low, high = _recovery(self.row or {}, rung)
        return percent(value), "no interval" if low is None else f"{percent(low)} to {percent(high)}"


@dataclass(frozen=True)
class Answer:
    verdict: str
    scope: str = ""
    findings: list[Finding] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)


def answers(source: Source, outline: Outline, is_blocked: bool) -> list[Answer]:
    """One for each reading."""
    if is_blocked:
        reason = "A blocking check failed. Until that is put right, no figure below should be relied on."
    elif not outline.run["run_finished"]:
        reason = "The run is unfinished, so any figure below may rest on only some of its pairs."
    elif not outline.has("battery", "ladder"):
        reason = "The answer comes from the ladder battery, and this study has no ladder fits."
    else:
        frames = [source.rows(query) for query in QUERIES]
        return [_answer(outline, reading, *map(reading.select, frames)) for reading in outline.readings]
    return [Answer(CANNOT_SAY, details=[reason])] * len(outline.readings)


def percent(share: float) -> str:
    # A figure beside the bar must not round onto it.
    return f"{share:.1%}" if round(share, 2) == BAR else f"{share:.0%}"


def _answer(
    outline: Outline,
    reading: Reading,
    headline: pl.DataFrame,
    contrasts: pl.DataFrame,
    left_out: pl.DataFrame,
) -> Answer:
    def findings_of(model: str, arm: str) -> dict[str, Finding]:
        rows, absent = (frame.filter(model=model, arm=arm) for frame in (headline, left_out))
        return {name: _finding(name, rows, absent) for name in _CHANGES}

    (model, *other_models), (arm, *other_arms) = outline.models, outline.arms
    findings = findings_of(model, arm)
    details = list(_comparisons(findings, contrasts.filter(model=model, arm=arm)))
    for row in headline.filter(model=model, arm=arm, pair_class="replicate").iter_rows(named=True):
        if _is_meaningful(row):
            details.append(
                f"With nothing changed but the sampling seed, the map recovers {_quote(row, 4)} at rung 4 "
                f"and {_quote(row, 9)} at rung 9."
            )
    details += [f"In {name}: {_aside(findings_of(name, arm))}" for name in other_models]
    details += [f"From the {name} arm of {model}: {_aside(findings_of(model, name))}" for name in other_arms]
    return Answer(
        _sentence(findings),
        f"model {model}, {arm} arm, {reading.label}",
        list(findings.values()),
        details,
        list(_limits(findings, left_out.filter(model=model, arm=arm))),
    )


def _recovery(row: dict[str, Any], rung: int) -> tuple[Any, ...]:
    return tuple(row[f"recovery_{rung}{end}"] for end in ("", "_low", "_high"))


def _quote(row: dict[str, Any], rung: int) -> str:
    value, low, high = _recovery(row, rung)
    return percent(value) + ("" if low is None else f" ({percent(low)} to {percent(high)})")


def _is_meaningful(row: dict[str, Any]) -> bool:
    """Without a bootstrap, no ceiling is known to clear zero and none is known not to."""
    is_defined = row["recovery_4"] is not None and row["recovery_9"] is not None
    return is_defined and (row["ceilings_clear_zero"] or row["recovery_4_low"] is None)


def _verdict(row: dict[str, Any], rung: int) -> Verdict:
    value, low, high = _recovery(row, rung)
    if low is None:
        low = high = value
    return "carries over" if low >= BAR else "falls short" if high < BAR else "cannot say"


def _finding(pair_class: str, headline: pl.DataFrame, left_out: pl.DataFrame) -> Finding:
    change = _CHANGES[pair_class]
    rows = headline.filter(pair_class=pair_class).to_dicts()
    if not rows:
        statuses = set(left_out.filter(pair_class=pair_class)["status"])
        reasons = [why for status, why in _WHY_LEFT_OUT.items() if status in statuses]
        why = "; ".join(reasons) or "no such pair into assistant_chat was fitted"
        return Finding(change, "cannot say", f"Not measured: {why}.")
    row = rows[0]
    if not _is_meaningful(row):
        why = f"assistant_chat's own R², {row['ceiling']:.2f}, cannot be told from zero in every pair"
        return Finding(change, "cannot say", f"A share means nothing here: {why}.")
    verdict = _verdict(row, 4)
    remark = {
        "carries over": "Refitting the means is enough.",
        "falls short": f"Refitting the means is not enough. {_AFTER_RUNG_9[_verdict(row, 9)]}",
        "cannot say": f"The interval spans the {BAR:.0%} bar. {_AFTER_RUNG_9[_verdict(row, 9)]}",
    }[verdict]
    return Finding(change, verdict, remark, row)


def _sentence(findings: dict[str, Finding]) -> str:
    """Speaker and framing are the question. A change of both is named only where it adds to them."""
    told = [findings["identity"], findings["framing"]]
    both = findings["crossed"]
    if both.row and (both.verdict != told[0].verdict == told[1].verdict):
        told.append(both)
    kept, lost, unknown = (
        [finding.change for finding in told if finding.verdict == verdict]
        for verdict in ("carries over", "falls short", "cannot say")
    )
    if not kept and not lost:
        return CANNOT_SAY
    if kept:
        text = f"the map carries over to {' and to '.join(kept)}"
        text += f", but not to {' or to '.join(lost)}" * bool(lost)
    else:
        text = f"the map does not carry over unchanged to {' or to '.join(lost)}"
    has_intervals = all(finding.row["recovery_4_low"] is not None for finding in told if finding.row)
    text = f"T{text[1:]}." if has_intervals else f"On point estimates alone, {text}."
    return text + f" For {' and '.join(unknown)}, the data cannot say." * bool(unknown)


def _aside(findings: dict[str, Finding]) -> str:
    sentence = _sentence(findings)
    shares = [f"{_quote(f.row, 4)} for {f.change}" for f in findings.values() if f.row]
    return sentence[0].lower() + sentence[1:] + f" Rung 4 recovers {', '.join(shares)}." * bool(shares)


def _comparisons(findings: dict[str, Finding], contrasts: pl.DataFrame) -> Iterable[str]:
    def compare(name: str, rung: int, above: str, below: str, neither: str) -> Iterable[str]:
        for row in contrasts.filter(contrast=name, ladder_rung=rung).iter_rows(named=True):
            estimate, low, high = row["estimate"], row["low"], row["high"]
            if low is not None and estimate is not None:
                words = above if low > 0 else below if high < 0 else neither
                sign = -100 if high < 0 else 100
                low, high = sorted((sign * low, sign * high))
                yield f"At rung {rung}, {words} {sign * estimate:z.0f} points ({low:z.0f} to {high:z.0f})."

    if findings["identity"].row and findings["framing"].row:
        sentences = [
            sentence
            for rung in (4, 9)
            for sentence in compare(
                "identity_minus_framing",
                rung,
                "changing the framing costs more than changing the speaker, by",
                "changing the speaker costs more than changing the framing, by",
                "the data cannot say which change costs more: speaker minus framing is",
            )
        ]
        if findings["crossed"].row:
            sentences += compare(
                "crossed_minus_additive",
                9,
                "changing both costs less than the two losses added, by",
                "changing both costs more than the two losses added, by",
                "the two losses may simply add: changing both differs from their sum by",
            )
        if sentences:
            yield " ".join(sentences)


def _limits(findings: dict[str, Finding], left_out: pl.DataFrame) -> Iterable[str]:
    rows = [finding.row for finding in findings.values() if finding.row]
    if not rows:
        return
    yield (
        "Rung 9 alone does not prove that the map is the same, or that it differs: its two learned maps can "
        "build a new one, and they shrink with noise. The verdicts therefore rest on rung 4."
    )
    if any(row["recovery_4_low"] is None for row in rows):
        yield "No bootstrap was drawn, so these are point estimates and a ceiling may not differ from zero."
    else:
        yield "Intervals reweight the conversations. They do not refit the maps or resample the turns."
    sizes = [row["median_n"] for row in rows]
    if max(sizes) > 2 * min(sizes):
        yield (
            f"The kinds of change rest on unequal data, from {min(sizes):,.0f} to {max(sizes):,.0f} "
            'conversations a pair. A variant with rows = "equal" removes that difference.'
        )
    if count := len(left_out.filter(pl.col("pair_class").is_in([row["pair_class"] for row in rows]))):
        yield f"The medians leave out {count} of their pairs, for an invalid arm, no ceiling or too few rows."
