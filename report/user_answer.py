"""What the data says of a real user's turn against a simulated one's."""

from typing import Any

import polars as pl

from .outline import preferring

QUESTION = "Can a model predict the user's next turn, and does it matter who wrote that turn?"
CANNOT_SAY = "The data cannot say whether a real user's turn is harder to predict than a simulated user's."
QUERY = "from provenance where study = $study"


def user_verdict(provenance: pl.DataFrame) -> tuple[str, str]:
    """The verdict and its figures, from the rows of one reading, model and arm. The chat framing leads."""
    for framing in preferring(["chat"], provenance["framing"])[:1]:
        cells = provenance.filter(framing=framing, status="fitted").drop_nulls("ceiling").sort("condition")
        rows = {row["provenance"]: row for row in cells.iter_rows(named=True)}
        if "real" in rows and "simulated" in rows:
            real, simulated = rows["real"], rows["simulated"]
            return _verdict(simulated), (
                f"In the {framing} framing, on {real['n']:,} conversations, R² is "
                f"{_quoted(real, 'ceiling')} for real turns and {_quoted(simulated, 'ceiling')} "
                f"for simulated ones; real minus simulated is {_quoted(simulated, 'gap')}."
            )
    return CANNOT_SAY, "It takes valid fits of both on the same conversations."


def _verdict(row: dict[str, Any]) -> str:
    if row["gap_low"] is None or row["gap_low"] <= 0 <= row["gap_high"]:
        return CANNOT_SAY
    comparative = "easier" if row["gap_low"] > 0 else "harder"
    return f"A real user's turn is {comparative} to predict than a simulated user's."


def _quoted(row: dict[str, Any], name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    interval = "no interval" if low is None else f"{low:z.3f} to {high:z.3f}"
    return f"{row[name]:z.3f} ({interval})".replace("-", "−")
