"""What a check is made of."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """`rows` is SQL that gives a `subject` and a `value` per thing checked; no value may pass `at_most`.

    `cause` and `fix` are filled from a failing row's columns, and `examples` is SQL that may use them
    as parameters. Every query may use `$study`.
    """

    name: str
    rows: str
    cause: str
    fix: str
    at_most: float = 0
    blocking: bool = True
    examples: str | None = None
    # A check of rows passes on none, so having none is a failure unless this says otherwise.
    may_be_empty: bool = False
    expects: str = ""  # what holds when it passes, as a sentence
    needs_text: bool = False  # it cannot see its fault in a study that was pulled without text
    quotes_text: bool = False  # its message may quote a conversation, so Prefect's server is not told it


THIS_CELL = "study = $study and model = $model and condition = $condition and seed = $seed"
REPORT_A_BUG = "This should be impossible: use a new --lake, and report it."
