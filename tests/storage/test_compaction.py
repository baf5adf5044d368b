import os
import time

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from deltalake.table import TableOptimizer

from speaker_lattice import Lake
from speaker_lattice.sql import database
from speaker_lattice.sql.lake import Snapshot
from speaker_lattice.storage import compaction
from speaker_lattice.storage.compaction import compact_lake
from speaker_lattice.storage.text_tables import COMPLETIONS
from speaker_lattice.storage.writer import open_writer
from support.lakes import live_files

ROWS = "select key, text, new_tokens from completions order by key"
EXPECTED = [(f"{i:02}", f"turn {i}", i or None) for i in range(12)]


@pytest.fixture
def writer(tmp_path):
    """Twelve commits, of which the first lacks a column, as an older release's would."""
    with open_writer(tmp_path / "a lake") as writer:
        for key, text, tokens in EXPECTED:
            rows = COMPLETIONS.from_rows([{"key": key, "text": text, "new_tokens": tokens}])
            writer.append(COMPLETIONS, rows if tokens else rows.drop_columns("new_tokens"))
        yield writer


def files_on_disk(writer):
    return {str(path) for path in (writer.root / "completions").glob("*.parquet")}


def test_small_files_become_one_and_a_reader_of_the_old_ones_finishes(writer, monkeypatch):
    monkeypatch.setattr(database, "_SMALL_TABLE_BYTES", 0)  # so that the reader stays on the files
    with Snapshot(writer.root) as earlier:
        earlier.declare("completions")
        assert compact_lake(writer) == []
        assert earlier.sql(ROWS).rows() == EXPECTED
    assert len(live_files(writer.root, "completions")) == 1
    assert Lake(writer.root).sql(ROWS).rows() == EXPECTED

    version = DeltaTable(writer.root / "completions").version()
    compact_lake(writer)
    assert DeltaTable(writer.root / "completions").version() == version


def test_rows_held_in_memory_are_not_doubled_by_a_merge(writer):
    assert Lake(writer.root).sql(ROWS).rows() == EXPECTED
    compact_lake(writer)
    assert Lake(writer.root).sql(ROWS).rows() == EXPECTED


def test_a_killed_merges_file_is_never_read_and_goes_only_once_it_is_old(writer, monkeypatch):
    left = writer.root / "completions" / "part-00000-killed-c000.zstd.parquet"
    pq.write_table(COMPLETIONS.from_rows([{"key": "00"}]), left)
    compact_lake(writer)
    assert Lake(writer.root).sql(ROWS).rows() == EXPECTED
    assert len(files_on_disk(writer)) == 14

    os.utime(left, (0, time.time() - 25 * 3600))
    compact_lake(writer)
    assert len(files_on_disk(writer)) == 13
    assert not left.exists()

    monkeypatch.setattr(compaction, "_HOURS_TO_KEEP_REPLACED_FILES", 0)
    compact_lake(writer)
    assert files_on_disk(writer) == set(live_files(writer.root, "completions"))
    assert Lake(writer.root).sql(ROWS).rows() == EXPECTED


def test_old_files_outlive_their_replacement_by_a_day(writer):
    before = files_on_disk(writer)
    for path in before:
        os.utime(path, (0, time.time() - 25 * 3600))
    compact_lake(writer)
    compact_lake(writer)
    assert before < files_on_disk(writer)


def test_a_failed_merge_is_reported_and_loses_nothing(writer, monkeypatch):
    def fail(*_, **__):
        raise DeltaError("No space left on device")

    monkeypatch.setattr(TableOptimizer, "compact", fail)
    assert compact_lake(writer) == ["completions is whole, but was not compacted: No space left on device"]
    assert Lake(writer.root).sql(ROWS).rows() == EXPECTED


def test_every_commit_is_synced_with_its_files(writer, monkeypatch):
    folder, synced = writer.root / "completions", set()
    earlier = set(folder.rglob("*"))
    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino))
    writer.append(COMPLETIONS, COMPLETIONS.from_rows([{"key": "new"}]))
    writer.update(COMPLETIONS, COMPLETIONS.from_rows([{"key": "new", "text": "changed"}]), ["text"])
    compact_lake(writer)
    written = {path for path in set(folder.rglob("*")) - earlier if path.suffix in (".json", ".parquet")}
    assert len(written) == 7  # three commits, a data file of each, and a checkpoint
    assert synced == {path.stat().st_ino for path in [*written, folder, folder / "_delta_log"]}


def test_a_lake_left_for_longer_than_delta_keeps_its_log_takes_more_rows(writer):
    compact_lake(writer)
    for path in writer.root.rglob("*"):
        os.utime(path, (0, time.time() - 40 * 24 * 3600))
    writer.append(COMPLETIONS, COMPLETIONS.from_rows([{"key": "new"}]))
    assert not (writer.root / "completions/_delta_log" / f"{0:020}.json").exists()
    assert Lake(writer.root).sql(ROWS).rows() == [*EXPECTED, ("new", None, None)]
