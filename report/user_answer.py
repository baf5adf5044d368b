"""What the data says of a real user's turn against a simulated one's."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from .outline import preferring

QUESTION = "Can a model predict the user's next turn, and does it matter who wrote that turn?"
CANNOT_SAY = "The data cannot say whether a real user's turn is harder to predict than a simulated user's."
QUERIES = ("from provenance where study = $study", "from rule_outs where study = $study")

# By whether the real and the simulated ceiling clear zero.
_PREDICTED = {
    (True, True): "The model predicts both real and simulated users' turns.",
    (True, False): "The model predicts real users' turns, but is not shown to predict simulated ones.",
    (False, True): "The model predicts simulated users' turns, but is not shown to predict real ones.",
    (
        False,
        False,
    ): "The model is not shown to predict real or simulated users' turns, so they are not ranked.",
}
_RULE_OUTS = {
    "gap_remains": "The gap remains on {}.",
    "gap_reverses": "The gap reverses on {}.",
    "gap_not_shown": "The gap is not shown on {}; fewer rows alone can do that.",
    "no_gap_to_explain": "There is no gap for {} to explain.",
    "too_few_rows": "There are too few rows to say on {}.",
    "invalid_arm": "An arm is invalid on {}.",
    "no_interval": "There is no interval on {}.",
}


@dataclass(frozen=True)
class UserFinding:
    verdict: str
    figures: str
    rule_outs: list[str] = field(default_factory=list)
    has_intervals: bool | None = None  # None where nothing was compared


def user_finding(provenance: pl.DataFrame, rule_outs: pl.DataFrame) -> UserFinding:
    """From the rows of one reading, model and arm. The chat framing leads."""
    framing = next(iter(preferring(["chat"], provenance["framing"])), "")
    cells = provenance.filter(framing=framing, status="fitted").drop_nulls("ceiling").sort("condition")
    rows = {row["provenance"]: row for row in cells.iter_rows(named=True)}
    if "real" not in rows or "simulated" not in rows:
        return UserFinding(CANNOT_SAY, "It takes valid fits of both on the same conversations.")
    real, simulated = rows["real"], rows["simulated"]
    figures = (
        f"In the {framing} framing, on {real['n']:,} conversations, R² is "
        f"{_quoted(real, 'ceiling')} for real turns and {_quoted(simulated, 'ceiling')} "
        f"for simulated ones; real minus simulated is {_quoted(simulated, 'gap')}."
    )
    if onpolicy := rows.get("onpolicy"):
        figures += f" For on-policy turns R² is {_quoted(onpolicy, 'ceiling')}, on {onpolicy['n']:,}."
    if simulated["gap_low"] is None:
        verdict = "Without intervals, the data cannot say whether the model predicts users' turns."
        return UserFinding(verdict, figures, has_intervals=False)
    clear = (real["ceiling_low"] > 0, simulated["ceiling_low"] > 0)
    if not any(clear):  # a gap between two fits that predict nothing is a gap in how they overfit
        return UserFinding(_PREDICTED[clear], figures, has_intervals=True)
    subsets = _rule_outs(rule_outs.filter(condition=simulated["condition"]))
    return UserFinding(f"{_PREDICTED[clear]} {_ranking(simulated)}", figures, subsets, has_intervals=True)


def _ranking(row: dict[str, Any]) -> str:
    if row["gap_low"] <= 0 <= row["gap_high"]:
        return "The data cannot say which are easier to predict."
    return f"Real turns are {'easier' if row['gap_low'] > 0 else 'harder'} to predict."


def _rule_outs(rows: pl.DataFrame) -> list[str]:
    return [
        words.format(f"the subset{'s' * (len(names) > 1)} {', '.join(names)}")
        for outcome, words in _RULE_OUTS.items()
        if (names := sorted(set(rows.filter(rule_out=outcome)["subset"])))
    ]


def _quoted(row: dict[str, Any], name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    interval = "no interval" if low is None else f"{low:z.3f} to {high:z.3f}"
    return f"{row[name]:z.3f} ({interval})".replace("-", "−")
