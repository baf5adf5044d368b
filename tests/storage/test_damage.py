"""Lost files and log entries, and what other writers leave."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable

from speaker_lattice import Lake
from speaker_lattice.errors import LatticeError
from speaker_lattice.flows.repairing import recheck_damaged_runs, repair_if_damaged
from speaker_lattice.sql.completeness import missing_rows
from speaker_lattice.storage.catalogue import TABLES
from speaker_lattice.storage.folder import live_files
from speaker_lattice.storage.writer import open_writer
from support.hub_mock import serve_writable_hub
from support.reports import append

KEYS = "select key from completions order by key"


def entries(root, table):
    return sorted(root.glob(f"{table}/_delta_log/*.json"))


def newest_file(root, table):
    return max(map(Path, live_files(root, table)), key=lambda path: path.stat().st_mtime_ns)


# Each with the keys that can be recovered.
LOSSES = {
    "newest entry": (lambda root, table: entries(root, table)[-1].unlink(), "abc"),
    "middle entry": (lambda root, table: entries(root, table)[1].unlink(), "abc"),
    "empty entry": (lambda root, table: entries(root, table)[-1].write_bytes(b""), "abc"),
    "log": (lambda root, table: shutil.rmtree(root / table / "_delta_log"), "abc"),
    "file": (lambda root, table: newest_file(root, table).unlink(), "ab"),
    "short file": (lambda root, table: newest_file(root, table).write_bytes(b"PAR1 and no more"), "ab"),
    "folder": (lambda root, table: shutil.rmtree(root / table), ""),
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("LATTICE_LAKE", str(tmp_path / "l'été *"))
    return tmp_path / "l'été *"


@pytest.fixture
def old_lake(released, root):
    return shutil.copytree(released / "lake", root)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_table_that_lost_rows_is_not_read_until_it_is_rebuilt(root, loss):
    for key in "abc":
        append(root, completions=[{"key": key}])
    lose, left = LOSSES[loss]
    lose(root, "completions")
    with pytest.raises(LatticeError, match=r"^The table completions has lost rows: .*`lattice repair`"):
        Lake(root).sql(KEYS)
    repair_if_damaged(root)
    append(root, completions=[{"key": "d"}])
    assert "".join(Lake(root).sql(KEYS)["key"]) == f"{left}d"


def test_no_commit_takes_the_place_of_a_lost_one(root):
    for key in "ab":
        append(root, completions=[{"key": key}])
    entries(root, "completions")[-1].unlink()
    with pytest.raises(LatticeError, match="lacks its entry 1"):
        append(root, completions=[{"key": "c"}])


@pytest.mark.parametrize("loss", ["newest entry", "file", "folder"])
def test_paid_replies_are_recovered_or_given_up_only_on_request(root, lattice, loss):
    for key in "abc":
        append(root, api_replies=[{"key": key, "attempt": 0, "cost_usd": 1.0}])
    lose, left = LOSSES[loss]
    lose(root, "api_replies")
    if lost := 3 - len(left):
        with pytest.raises(LatticeError, match=f"lost {lost} rows of paid requests.* copy.*--accept-loss"):
            repair_if_damaged(root)
        assert lattice("repair")[0] == 1
    assert lattice("repair", *["--accept-loss"] * bool(lost))[0] == 0
    assert Lake(root).sql("select count(*) from api_replies").item() == len(left)


@pytest.mark.parametrize("loss", ["newest entry", "folder"])
def test_a_released_lake_that_lost_rows_gives_no_result(old_lake, lattice, tmp_path, monkeypatch, loss):
    LOSSES[loss][0](old_lake, "ladder_fits")
    with serve_writable_hub(monkeypatch, tmp_path) as hub:
        for arguments in (
            ["sql", "from headline"],
            ["report", "--out", tmp_path / "out"],
            ["export", "csv", tmp_path / "out"],
            ["export", "maps", tmp_path / "out"],
            ["push", "lab/lost", "--study", "imported"],
        ):
            status, out, err = lattice(*arguments)
            assert (status, out, err.count("\n")) == (1, "", 1) and "has lost" in err
        assert "lab/lost" not in hub.datasets
    assert not (tmp_path / "out").exists()
    assert "imported: finished" not in lattice("status")[1]
    assert lattice("export", "csv", tmp_path / "out", "--only", "completions")[0] == 0

    assert lattice("repair")[0] == 0
    state = "finished" if loss == "newest entry" else "damaged"
    shown = Lake(old_lake).sql("select state, run_finished from latest_runs where study = 'imported'")
    assert shown.row(0) == (state, state == "finished")
    assert f"imported: {state}" in lattice("status")[1]
    assert lattice("export", "maps", tmp_path / "maps")[0] == (state == "damaged")


@pytest.mark.parametrize(
    "table",
    [
        *("planned_cells", "planned_rows", "planned_units", "planned_settings"),
        *("conversations", "corpus_counts", "judgements", "conversation_errors", "retrievals"),
    ],
)
def test_counting_finds_a_loss_that_left_no_trace(old_lake, table):
    shutil.rmtree(old_lake / table)
    with Lake(old_lake).snapshot() as lake:
        assert missing_rows(lake, "local")


def test_a_damaged_run_is_finished_again_once_its_rows_are_back(old_lake):
    rows, damaged = Lake(old_lake).sql("from sweep_fits").to_dicts(), "from runs where state = 'damaged'"
    shutil.rmtree(old_lake / "sweep_fits")
    repair_if_damaged(old_lake)
    assert Lake(old_lake).sql(damaged)["study"].to_list() == ["imported"]
    append(old_lake, sweep_fits=rows)
    with open_writer(old_lake) as writer:
        recheck_damaged_runs(writer)
    assert Lake(old_lake).sql(damaged).is_empty()


def test_a_plan_that_was_built_on_lost_turns_is_made_again(old_lake):
    shutil.rmtree(old_lake / "completions")
    repair_if_damaged(old_lake)
    assert Lake(old_lake).sql("select distinct study from row_keys").rows() == [("imported",)]


def test_another_writers_repeated_keys_are_found_and_set_aside(old_lake, lattice):
    repair_if_damaged(old_lake)
    before = Lake(old_lake).sql("from completions order by key")
    before.head(2).with_columns(text=pl.lit("foreign")).write_delta(old_lake / "completions", mode="append")
    repeated = "select sum(repeated_keys)::int from key_counts"
    assert Lake(old_lake).sql(repeated).item() == 2
    with open_writer(old_lake) as writer:
        writer.append(TABLES["completions"], TABLES["completions"].from_rows([{"key": "zz later"}]))
    DeltaTable(old_lake / "completions").vacuum(0, dry_run=False, enforce_retention_duration=False)

    assert lattice("repair")[0] == 0
    after = Lake(old_lake).sql("from completions order by key")
    assert after[:-1].equals(before) and after["key"][-1] == "zz later"
    [aside] = old_lake.glob("set_aside/*")
    assert pl.read_parquet(aside.read_bytes())["text"].to_list() == ["foreign"] * 2
