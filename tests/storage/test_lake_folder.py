import os

import pytest

from speaker_lattice import Lake
from speaker_lattice.errors import LatticeError
from speaker_lattice.storage.plan_tables import RUNS
from speaker_lattice.storage.writer import is_being_written, open_writer


def test_a_second_writer_is_refused_by_name_while_readers_carry_on(tmp_path):
    with open_writer(tmp_path) as writer:
        writer.append(RUNS, RUNS.from_rows([{"run_id": "a"}]))
        with pytest.raises(LatticeError, match=f"Process {os.getpid()} on"), open_writer(tmp_path):
            pass
        assert Lake(tmp_path).sql("select run_id from runs").item() == "a"


def test_someone_who_may_not_write_can_tell_whether_a_run_is_under_way(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    with open_writer(tmp_path):
        monkeypatch.setattr("speaker_lattice.storage.writer.FileLock", refuse)
        assert is_being_written(tmp_path)
    assert not is_being_written(tmp_path)


def test_a_damaged_log_is_one_line_that_names_its_table(tmp_path):
    with open_writer(tmp_path) as writer:
        writer.append(RUNS, RUNS.from_rows([{"run_id": "a"}]))
    [commit] = tmp_path.glob("runs/_delta_log/*.json")
    commit.write_bytes(commit.read_bytes()[:-40])
    with pytest.raises(LatticeError, match=r"^The table runs .* log of .*runs is damaged .*lattice repair"):
        Lake(tmp_path).sql("from runs")


def test_replaced_rows_are_not_read_from_dead_files(tmp_path):
    with open_writer(tmp_path) as writer:
        writer.append(RUNS, RUNS.from_rows([{"run_id": "a's", "state": "running"}, {"run_id": "b"}]))
        writer.replace_run(RUNS, "a's", RUNS.from_rows([{"run_id": "a's", "state": "finished"}]))
    assert Lake(tmp_path).sql("select run_id, state from runs order by 1").rows() == [
        ("a's", "finished"),
        ("b", None),
    ]


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "lake.json").write_text('{"format_version": 2}')
    with pytest.raises(LatticeError, match="has format 2"):
        Lake(tmp_path)
    with pytest.raises(LatticeError, match="has format 2"), open_writer(tmp_path):
        pass


def test_reading_a_missing_lake_creates_nothing(tmp_path):
    with pytest.raises(LatticeError, match="No lake at"):
        Lake(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize("name", ["a[1]", "a|b", "a%20b", "a\tb", "a\x7fb", "latin-1 \udce9"])
def test_a_path_that_delta_cannot_use_is_refused(tmp_path, name):
    with pytest.raises(LatticeError, match="cannot use a path"):
        Lake(tmp_path / name)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError("Disk quota exceeded"), "the disk is full"),
        (LatticeError("Quota exceeded"), "^Quota exceeded$"),
    ],
)
def test_only_a_disks_quota_is_called_a_full_disk(tmp_path, error, message):
    with pytest.raises(LatticeError, match=message), open_writer(tmp_path):
        raise error
