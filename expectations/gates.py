"""Which checks guard which stage."""

from collections.abc import Mapping

from ..study.check_settings import Rule
from . import fit_checks as fits
from . import lake_checks as lake
from . import turn_checks as turns
from .check import Check
from .rules import rule_check

_TURNS = (
    turns.YIELD_CAN_REACH_FLOOR,
    turns.TEXTS_ARE_NOT_CONSTANT,
    turns.VERDICTS_MATCH_TURNS,
    turns.SPANS_HOLD_TURNS,
    turns.INPUTS_PRECEDE_TARGETS,
    turns.CELLS_HAVE_OWN_TURNS,
)

# A gate is named for the work that it follows.
GATES: dict[str, tuple[Check, ...]] = {
    "corpus": (
        lake.UNIQUE_KEYS,
        lake.SAMPLE_HAS_ROWS,
        lake.SAMPLE_RECONCILES,
        lake.SAMPLE_IS_FULL,
        lake.CORPUS_IS_READABLE,
    ),
    "render": (
        lake.UNIQUE_KEYS,
        turns.PROMPTS_END_CLEANLY,
        turns.SPEAKER_IS_RIGHT,
        turns.TEXTS_ARE_NOT_CONSTANT,
    ),
    "pilot": _TURNS,
    "generate": (lake.UNIQUE_KEYS, lake.TURNS_COVERED),
    "judge": (
        lake.UNIQUE_KEYS,
        lake.RENDERS_COVERED,
        lake.TURNS_RECONCILE,
        turns.CELL_HAS_ROWS,
        *_TURNS,
        turns.YIELD_REACHES_FLOOR,
        turns.TEXTS_ARE_VARIED,
        turns.TURNS_END_BY_THEMSELVES,
        turns.TURNS_HAVE_ONE_SPEAKER,
    ),
    "capture": (lake.UNIQUE_KEYS, lake.VECTORS_COVERED, lake.VECTORS_ARE_FINITE, fits.CELLS_HAVE_OWN_VECTORS),
    "cell fits": (fits.ARMS_ARE_VALID, fits.POSITIONS_ARE_VERIFIED, fits.NO_DIMENSION_DOMINATES),
    "fit": (
        lake.UNIQUE_KEYS,
        lake.UNITS_COVERED,
        lake.OVERLAPS_COVERED,
        fits.STATUSES_ARE_SOUND,
        fits.UNITS_HAVE_ENOUGH_ROWS,
        fits.HEADLINE_CEILINGS_CLEAR_ZERO,
        fits.AGREEMENTS_ARE_POSSIBLE,
        fits.RUNGS_CLEAR_THEIR_NULL,
        fits.LAMBDAS_BELOW_HIGH_EDGE,
        fits.LAMBDAS_ABOVE_LOW_EDGE,
    ),
}

IMPORTED_GATES = ("capture", "cell fits", "fit")


def gate_checks(gate: str, rules: Mapping[str, Rule], *, imported: bool = False) -> list[Check]:
    """Imported activations have no gate before capture, so rules for earlier gates wait for that one."""
    gates = IMPORTED_GATES if imported else list(GATES)
    due = {
        name: rule for name, rule in rules.items() if gate == (rule.gate if rule.gate in gates else gates[0])
    }
    return [*GATES[gate], *(rule_check(name, rule) for name, rule in due.items())]
