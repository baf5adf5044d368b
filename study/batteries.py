"""Every battery: a fit that is run on each of a study's cells, pairs, groups or models.

The allowed values of `fit.batteries`, the units that are planned, the lake's tables, the view `coverage` and
the tests that every battery must pass all come from this list.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Battery:
    # In a group, each cell is fitted on the rows that all share. A model gives its cells as one mapping.
    takes: Literal["cell", "pair", "group", "model"]
    fit: str  # (*cells, settings, rows=, workspace=) -> a dataclass, whose fields are the table's columns
    table: str  # a unit is finished once its row is here
    version: int = 1  # raise it when its results change; its units are then fitted again
    view: str | None = None  # by default <name>_digest, which is generated unless sql/views has it
    needs: tuple[str, ...] = ()  # the batteries that run with it, such as those that its view reads
    needs_lengths: bool = False  # of the turns, in tokens
    needs_target: bool = True
    ambient_only: bool = False
    uses_source_rows: bool = False
    same_fit_as: str | None = None  # so that the two share stored results


_CELL = "analysis:fit_cell", "storage.fit_tables:CELL_FITS"

BATTERIES = {
    "cell": Battery("cell", *_CELL),
    "ladder": Battery(
        "pair",
        "analysis:fit_ladder",
        "storage.fit_tables:LADDER_FITS",
        version=2,
        view="pair_digest",
        uses_source_rows=True,
    ),
    "agreement": Battery(
        "pair",
        "analysis:fit_agreement",
        "storage.agreement_tables:AGREEMENT_FITS",
        ambient_only=True,
        uses_source_rows=True,
    ),
    "difference": Battery(
        "pair",
        "analysis:fit_difference",
        "storage.difference_tables:DIFFERENCE_FITS",
        needs=("ladder",),
        ambient_only=True,
    ),
    "curve": Battery(
        "pair",
        "analysis:fit_curve",
        "storage.agreement_tables:CURVE_FITS",
        ambient_only=True,
        uses_source_rows=True,
    ),
    "cosine": Battery(
        "pair", "analysis:fit_cosines", "storage.battery_tables:COSINE_FITS", ambient_only=True
    ),
    "readout": Battery(
        "pair", "analysis:fit_readout", "storage.battery_tables:READOUT_FITS", needs=("ladder",)
    ),
    "structure": Battery(
        "pair", "analysis:fit_structure", "storage.battery_tables:STRUCTURE_FITS", needs_target=False
    ),
    "sweep": Battery(
        "pair",
        "analysis:fit_sweep",
        "storage.battery_tables:SWEEP_FITS",
        needs=("ladder",),
        uses_source_rows=True,
    ),
    "pooled": Battery(
        "model",
        "analysis:fit_pooled",
        "storage.pooled_tables:POOLED_FITS",
        needs=("joint_readout",),
        ambient_only=True,
    ),
    "joint_readout": Battery(
        "pair", "analysis:fit_joint_readout", "storage.pooled_tables:JOINT_READOUT_FITS", ambient_only=True
    ),
    "shift": Battery(
        "pair",
        "analysis:fit_shift",
        "storage.control_tables:SHIFT_FITS",
        view="shift_control",
        ambient_only=True,
    ),
    "retrieval": Battery(
        "pair",
        "analysis:fit_retrieval",
        "storage.control_tables:RETRIEVAL_FITS",
        needs=("ladder",),
        ambient_only=True,
        uses_source_rows=True,
    ),
    "provenance": Battery("group", *_CELL, view="provenance", same_fit_as="cell"),
    "deciles": Battery(
        "cell",
        "analysis:fit_deciles",
        "storage.control_tables:DECILE_FITS",
        view="length_deciles",
        needs_lengths=True,
        ambient_only=True,
    ),
    "floor": Battery("cell", *_CELL, view="first_turn_floor", same_fit_as="cell"),
}


def view_of(battery: str) -> str:
    return BATTERIES[battery].view or f"{battery}_digest"
