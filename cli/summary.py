"""What a run prints at its end, and `lattice status`."""

import os
import shlex
from pathlib import Path

from ..sql.lake import Snapshot
from ..storage.folder import check_lake
from ..storage.writer import is_being_written
from .output import print_frame, print_paragraph, visible
from .results import show_results

_PROGRESS = "select stage, finished, planned from progress where study = $study order by stage_order"


def show_summary(root: Path, study: str) -> None:
    with Snapshot(root) as lake:
        run = lake.sql("from latest_runs where study = $study", {"study": study}).row(0, named=True)
        seconds = (run["ended_at"] - run["started_at"]).total_seconds()
        computed = f"{run['rows_computed']:,} new rows" if run["rows_computed"] else "nothing to compute"
        print(f"\n{visible(study)}: {run['state']} in {seconds:.0f} s, {computed}.\n")
        if run["state"] == "finished":
            show_results(lake, study)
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
                print_paragraph(run["error"].partition("\n")[0], "  ")
            print_frame(lake.sql(_PROGRESS, run))
            _show_warnings(lake, run["study"], run["error"] or "")
            print()


def _show_warnings(lake: Snapshot, study: str, already_shown: str = "") -> None:
    query = """select if(blocking, 'Blocking: ', '') || message as message from warnings
        where study = $study and not contains($shown, message)
        order by not blocking, checked_at, expectation"""
    messages = lake.sql(query, {"study": study, "shown": already_shown.partition("\n")[0]})["message"]
    if len(messages):
        print("\nWarnings")
    for message in messages:
        print_paragraph(message, "  - ")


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
