"""No command replaces a file that it did not write."""

import os
import shutil

import pytest

from speaker_lattice import load_map
from speaker_lattice.errors import LatticeError
from speaker_lattice.storage.writer import open_writer

ONLY = ["--only", "runs", "--only", "conversations"]


@pytest.fixture
def root(released, tmp_path, monkeypatch):
    monkeypatch.setenv("LATTICE_LAKE", str(tmp_path / "lake"))
    return shutil.copytree(released / "lake", tmp_path / "lake")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [["csv", *ONLY], ["parquet", *ONLY], ["duckdb", *ONLY], ["activations"], ["maps"]],
    ids=lambda arguments: arguments[0],
)
def test_an_export_replaces_its_own_files_and_no_other(root, lattice, tmp_path, arguments):
    (out := tmp_path / "out").mkdir()
    export = ("export", arguments[0], out, *arguments[1:])
    assert [lattice(*export)[0] for _ in range(2)] == [0, 0]
    *others, mine = sorted(contents(out))
    for path in others:
        path.unlink()
    mine.write_bytes(b"mine")
    status, printed, err = lattice(*export)
    assert (status, printed, err.count("\n")) == (1, "", 1)
    assert str(mine) in err and "--overwrite" in err
    assert contents(out) == {mine: b"mine"}
    assert lattice(*export, "--overwrite")[0] == 0
    assert sorted(contents(out)) == [*others, mine] and mine.read_bytes() != b"mine"


def test_one_studys_export_does_not_replace_anothers(root, lattice, tmp_path):
    export = ("export", "csv", tmp_path / "out", "--only", "cells", "--study")
    assert [lattice(*export, study)[0] for study in ("local", "turns")] == [0, 1]


def test_two_studies_maps_share_a_folder(root, lattice, tmp_path):
    written = [
        lattice("export", "maps", tmp_path / "out", "--study", study)[1].split()
        for study in ("local", "turns")
    ]
    assert all(written) and len(contents(tmp_path / "out")) == len(written[0]) + len(written[1])
    assert all(name.endswith(".local.safetensors") and load_map(name) for name in written[0])


def test_an_export_that_fails_midway_leaves_nothing(root, lattice, tmp_path):
    last = "select arg_max(shard, condition) from captured_vectors where study = 'imported'"
    (root / lattice("sql", last, "--format", "csv")[1].split()[-1]).unlink()
    assert "missing or damaged" in lattice("export", "activations", tmp_path / "a/b")[2]
    assert not (tmp_path / "a").exists()


def test_nothing_is_exported_into_a_table(root, lattice):
    assert "belongs to a table" in lattice("export", "parquet", root / "runs/mine", *ONLY, "--overwrite")[2]


def test_init_replaces_a_file_only_when_told(lattice, tmp_path):
    (file := tmp_path / "study.toml").write_text("mine")
    assert (lattice("init", file)[0], file.read_text()) == (1, "mine")
    assert lattice("init", file, "--overwrite")[0] == 0 and "[models" in file.read_text("utf-8")


def test_no_lake_is_made_where_compaction_would_delete_the_users_files(tmp_path):
    (tmp_path / "runs/tensorboard").mkdir(parents=True)
    with pytest.raises(LatticeError, match="has a folder runs of its own"), open_writer(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]


def test_a_read_only_lake_is_read_and_not_changed(root, released, lattice, tmp_path, monkeypatch):
    access = os.access  # file modes do not bind root
    monkeypatch.setattr(os, "access", lambda p, mode: access(p, mode) and not str(p).startswith(str(root)))
    before = contents(root)
    for arguments in (["fit", released / "imported"], ["check"], ["report"], ["repair"]):
        status, _, err = lattice(*arguments)
        assert (status, err.count("\n")) == (1, 1) and f"{root} is read-only" in err
    assert contents(root) == before
    assert lattice("report", "--out", tmp_path / "out")[0] == 0
