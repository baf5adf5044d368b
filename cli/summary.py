"""What a run prints at its end, and `lattice status`."""

import os
import shlex
import textwrap
from pathlib import Path

import polars as pl

from ..sql.lake import Snapshot
from ..storage.folder import check_lake
from ..storage.writer import is_being_written
from .output import print_frame, visible

_HEADLINE = """select variant, model, layer, target_slot as target, basis, subset, arm,
        pair_class as change, pairs,
        format('{:.0f}', median_n) as n,
        format('{:.2f}', ceiling) || if(ceilings_clear_zero, '', '?') as ceiling,
        format('{:.2f}', recovery_4)
            || coalesce(format(' [{:.2f}, {:.2f}]', recovery_4_low, recovery_4_high), '') as "rung 4",
        format('{:.2f}', recovery_9)
            || coalesce(format(' [{:.2f}, {:.2f}]', recovery_9_low, recovery_9_high), '') as "rung 9",
        coalesce(format('{:.2f}', additive_9), '') as additive,
        coalesce(format('{:.2f}, {:.2f}', relative_4, relative_9), '') as relative
    from headline join fit_settings using (study, settings_id) where study = $study
    order by variant <> 'main', variant, subset <> 'all', subset, model, layer, target, basis, arm,
        list_position(['identity', 'framing', 'crossed'], change)"""

_STATUSES = """select variant, layer, target_slot as target, basis, subset,
        count(*) as "ladder units",
        count(*) filter (status = 'reconciled') as reconciled,
        count(*) filter (status = 'unreconciled') as unreconciled,
        count(*) filter (status = 'no_ceiling') as no_ceiling,
        count(*) filter (status = 'invalid_arm') as invalid_arm,
        count(*) filter (status = 'too_few_rows') as too_few_rows
    from pair_digest join fit_settings using (study, settings_id) where study = $study
    group by variant, layer, target_slot, basis, subset
    order by variant <> 'main', variant, subset <> 'all', subset, layer, target_slot, basis"""

_PROVENANCE = """select variant, model, layer, framing, arm, target_slot as target, basis,
        provenance || if(is_control, ' (control)', '') as turn, n,
        coalesce(format('{:.2f}', ceiling), status)
            || coalesce(format(' [{:.2f}, {:.2f}]', ceiling_low, ceiling_high), '') as ceiling,
        coalesce(format('{:.2f}', gap), '')
            || coalesce(format(' [{:.2f}, {:.2f}]', gap_low, gap_high), '') as "real minus it"
    from provenance join fit_settings using (study, settings_id) where study = $study and subset = 'all'
    order by variant, model, layer, framing, arm, target, basis,
        list_position(['real', 'simulated', 'onpolicy'], provenance), condition"""

# The view of any other battery is its digest.
_BATTERY_VIEWS = {"shift": "shift_control", "deciles": "length_deciles", "provenance": "provenance"}

_HOW_TO_READ = (
    "Each figure is the median share of the ceiling that a source's map recovers, with its 95% interval. "
    "Rung 4 refits only the means. Rung 9 also learns a map on each side, so alone it does not prove that "
    "the map is the same. Additive is identity + framing - 1, at rung 9."
)
_HOW_TO_READ_REPLICATES = (
    " A replicate changes only the generation seed, and relative is rungs 4 and 9 over the replicate's."
)

_PROGRESS = "select stage, finished, planned from progress where study = $study order by stage_order"


def show_summary(root: Path, study: str) -> None:
    with Snapshot(root) as lake:
        run = lake.sql("from latest_runs where study = $study", {"study": study}).row(0, named=True)
        seconds = (run["ended_at"] - run["started_at"]).total_seconds()
        computed = f"{run['rows_computed']:,} new rows" if run["rows_computed"] else "nothing to compute"
        print(f"\n{visible(study)}: {run['state']} in {seconds:.0f} s, {computed}.\n")
        if run["state"] == "finished":
            _show_results(lake, study)
        else:
            print_frame(lake.sql(_PROGRESS, {"study": study}))
        _show_warnings(lake, study)
    _show_next_steps(root, run["state"] == "finished", imported=run["sample_key"] is None)


def show_status(root: Path) -> None:
    check_lake(root)
    with Snapshot(root) as lake:
        runs = lake.sql("from latest_runs order by started_at")
        if runs.is_empty():
            print("The lake has no runs yet.")
        for run in runs.iter_rows(named=True):
            state = run["state"]
            is_newest = run["started_at"] == runs["started_at"].max()
            if state == "running" and not (is_newest and is_being_written(root)):
                state = "killed"
            note = "" if run["run_finished"] else " Its results are unfinished."
            print(f"{visible(run['study'])}: {state}, started {run['started_at']:%Y-%m-%d %H:%M %Z}.{note}")
            if run["error"]:
                _paragraph(run["error"].partition("\n")[0], "  ")
            print_frame(lake.sql(_PROGRESS, run))
            _show_warnings(lake, run["study"], run["error"] or "")
            print()


def _show_results(lake: Snapshot, study: str) -> None:
    views = _further_views(lake, study)
    if len(headline := lake.sql(_HEADLINE, {"study": study})):
        has_replicate = bool((headline["relative"] != "").any())
        _show_table("Transfer into assistant_chat", headline if has_replicate else headline.drop("relative"))
        doubt = " A ? marks ceilings whose intervals do not all clear zero."
        is_doubtful = headline["ceiling"].str.contains("?", literal=True).any()
        _paragraph(_HOW_TO_READ + _HOW_TO_READ_REPLICATES * has_replicate + doubt * is_doubtful)
        print()
    if "provenance" in views and len(provenance := lake.sql(_PROVENANCE, {"study": study})):
        _show_table("R² of the user's second turn, on the same conversations", provenance)
    elif headline.is_empty():
        _paragraph(
            "No headline: it needs the ladder battery, and a valid pair into assistant_chat from another "
            "non-user condition, with enough rows and a ceiling above zero."
        )
        print()
    if len(counts := lake.sql(_STATUSES, {"study": study})):
        print_frame(counts.drop(_uniform(counts, "layer", "target", "basis"), *_defaults(counts)))
    if views:
        _paragraph(f"The other batteries are in the views {', '.join(views)}.")


def _further_views(lake: Snapshot, study: str) -> list[str]:
    """Not chosen in SQL, since a query computes every view that it names."""
    units, cells, settings = (
        lake.sql(f"from {view} where study = $study", {"study": study})
        for view in ("units", "cells", "fit_settings")
    )
    batteries = set(units["battery"]) - {"cell", "ladder"}
    on_subsets = set(units.filter(pl.col("subset") != "all")["battery"])
    has_rows = {
        "rule_outs": "provenance" in on_subsets,
        "subset_control": "ladder" in on_subsets,
        "bridges": cells["bridge"].is_not_null().any(),
        "first_turn_floor": any(cells["floor_readings"].to_list()),
        "leakage_control": settings["source_rows"].n_unique() > 1,
        "equal_rows_control": settings["rows"].n_unique() > 1,
    }
    digests = [_BATTERY_VIEWS.get(battery, f"{battery}_digest") for battery in batteries]
    return sorted([*digests, *filter(has_rows.get, has_rows)])


def _show_table(title: str, rows: pl.DataFrame) -> None:
    """What all rows share goes into the title."""
    rows = rows.with_columns(pl.col("layer").cast(pl.String).replace("-1", "not stated"))
    fixed = _uniform(rows, "model", "layer", "framing", "target", "basis")
    context = ", ".join(f"{name} {rows[name][0]}" for name in fixed)
    print(visible(f"{title} ({context})" if context else title))
    print_frame(rows.drop(*fixed, *_defaults(rows)))
    print()


def _defaults(rows: pl.DataFrame) -> list[str]:
    usual = {"variant": "main", "subset": "all"}
    return [name for name, value in usual.items() if name in rows and set(rows[name]) == {value}]


def _uniform(rows: pl.DataFrame, *columns: str) -> list[str]:
    return [name for name in columns if name in rows and rows[name].n_unique() == 1]


def _show_warnings(lake: Snapshot, study: str, already_shown: str = "") -> None:
    query = """select if(blocking, 'Blocking: ', '') || message as message from warnings
        where study = $study and not contains($shown, message)
        order by not blocking, checked_at, expectation"""
    messages = lake.sql(query, {"study": study, "shown": already_shown.partition("\n")[0]})["message"]
    if len(messages):
        print("\nWarnings")
    for message in messages:
        _paragraph(message, "  - ")


def _show_next_steps(root: Path, finished: bool, imported: bool) -> None:
    lake = (
        ""
        if root == Path(os.environ.get("LATTICE_LAKE") or "lake").resolve()
        else f" --lake {shlex.quote(str(root))}"
    )
    print("\nTry next")
    if finished:
        print(f'  lattice sql{lake} "select source, target, pair_class, arm, rung, status from pair_digest"')
    else:
        print("  the same command without --through, which carries on from here")
    if not imported:
        print(f'  lattice sql{lake} "select cell, status, turn from turns limit 20"')
        print("  lattice init    # a study file for your own corpus and models")


def _paragraph(text: str, lead: str = "") -> None:
    wrapper = textwrap.TextWrapper(100, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False)
    print(wrapper.fill(visible(text)))
