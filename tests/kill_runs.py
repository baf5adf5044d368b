"""Ends a tiny run at seeded moments, resumes it, and compares each lake with an uninterrupted run's.

python tests/kill_runs.py [--seed N]
"""

import argparse
import random
import signal
import sys
import tempfile
import traceback
from dataclasses import dataclass
from itertools import product
from pathlib import Path

if __name__ == "__main__":  # under pytest it is loaded already, and a second copy would move Prefect's home
    import conftest  # noqa: F401  # the tests' environment, which must precede Prefect's import


from speaker_lattice import Lake
from speaker_lattice.storage.catalogue import TABLES
from support.forks import forked
from support.lakes import assert_same_lake, live_files
from support.tiny import save_model_pair, write_study
from support.victim import NO_SMALL_DISK, Mishap, Write, run_lattice

KILLS = ("kill before", "kill inside", "torn file")
# What a mishap's run ends with: its status, and how its last line begins.
_ENDS = {
    "kill before": (-signal.SIGKILL, ""),
    "kill inside": (-signal.SIGKILL, ""),
    "torn file": (-signal.SIGXFSZ, ""),
    "ctrl-c": (130, "lattice: interrupted"),
    "full disk": (1, "lattice: Cannot write to"),
}
# Rows that count only once a later row marks their work as finished, and so may be computed again.
_DETAILS = ("conversations", "conversation_errors", "retrievals")


class CannotTry(Exception):
    pass


@dataclass(frozen=True)
class Reference:
    study: Path
    root: Path
    writes: list[Write]


def uninterrupted(folder, models):
    """Two cells, two shards of turns in each, two shared ones of vectors, and fits that write directions."""
    study = write_study(folder / "tiny.toml", models, ("assistant_chat", "user_simulated_chat"))
    text = study.read_text().replace("size = 24", "size = 14").replace("pilot_rows = 8", "pilot_rows = 4")
    text = text.replace("max_new_tokens = 6", "max_new_tokens = 3, batch_size = 3")
    text = text.replace("layers = [2]", "layers = [1, 2]")
    fit = 'min_rows = 5, layers = [2], test_folds = 1, arms = ["context"], '
    fit += 'batteries = ["ladder", "structure"]'
    study.write_text(text.replace("min_rows = 10", fit))
    status, told, output = _run(study, folder / "lake", None)
    assert status == 0, output
    return Reference(study, folder / "lake", [item for item in told if isinstance(item, Write)])


def choose(reference, stage, kind, generator):
    writes = reference.writes
    number = generator.choice([n for n, write in enumerate(writes) if write.stage == stage])
    span = writes[number].seconds if kind == "kill inside" else writes[number].seconds_before
    return Mishap(kind, number, generator.random() * span)


def survive(reference, mishap, folder):
    """Raises unless the lake opens, and resumes to the reference without repeating committed work."""
    root = folder / 'a "lake" d\'été'
    status, told, output = _run(reference.study, root, mishap)
    if status == NO_SMALL_DISK:
        raise CannotTry("this system lets no user mount a small disk")
    expected, last_line = _ENDS[mishap.kind]
    assert status == expected and "Traceback" not in output, f"status {status}\n{output}"
    assert "".join(output.splitlines()[-1:]).startswith(last_line), output

    committed = _committed(root) if (root / "lake.json").exists() else {}
    note = "the write had just ended" if "late" in told else _leftovers(root)
    moved = root.rename(folder / "moved")
    status, told, output = _run(reference.study, moved, None, commits_each_shard=False)
    assert status == 0, output
    computed = [item for item in told if isinstance(item, tuple)]
    assert [name for name, keys in computed if keys & committed.get(name, set())] == [], "work was repeated"
    assert_same_lake(moved, reference.root)
    assert not list(moved.glob("activations/.*")) + list(moved.glob("directions/.*"))
    return f"{sum(map(len, committed.values()))} rows kept; {note}"


def _run(study, root, mishap, commits_each_shard=True):
    log = root.with_name("output.txt")
    with forked(run_lattice, study, root, log, mishap, commits_each_shard) as (process, told):
        told = list(told)
        process.join()
        return process.exitcode, told, log.read_text("utf-8")


def _committed(root):
    lake, plans = Lake(root), ("planned_", "runs", "quality_results", *_DETAILS)
    lake.sql("from latest_runs left join coverage using (study)")
    return {
        name: set(lake.sql(f"from {name}").select(table.unique).rows())
        for name, table in TABLES.items()
        if (root / name).exists() and not name.startswith(plans)
    }


def _leftovers(root):
    live = {file for name in TABLES if name != "runs" for file in live_files(root, name)}
    files = [*root.glob("*/*.parquet*"), *root.glob("*/.*.partial"), *root.glob("*/_delta_log/*#*")]
    return f"{sum(str(file) not in live and file.parent.name != 'runs' for file in files)} files in no commit"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    generator, failed = random.Random(parser.parse_args().seed), 0
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        reference = uninterrupted(folder, save_model_pair(folder))
        stages = list(dict.fromkeys(write.stage for write in reference.writes))
        trials = [(stage, kind) for kind, stage in product(KILLS, stages)]
        trials += product(("pilot", "capture", "fit"), ("ctrl-c", "full disk"))
        for stage, kind in trials:
            mishap = choose(reference, stage, kind, generator)
            try:
                outcome = "ok: " + survive(reference, mishap, Path(tempfile.mkdtemp(dir=folder)))
            except CannotTry as reason:
                outcome = f"not tried: {reason}"
            except Exception:
                outcome, failed = f"FAILED\n{traceback.format_exc()}", failed + 1
            target = reference.writes[mishap.write].target
            print(f"{stage:<11}{kind:<12}{mishap.write:>3} {target:<20}{outcome}", flush=True)
    print(f"{failed} of {len(trials)} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
