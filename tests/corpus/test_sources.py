import pytest

from speaker_lattice.errors import LatticeError
from speaker_lattice.text.corpus import fingerprint, resolve_sources
from support.corpus_files import draw, random_chats, write_rows, write_text

ROWS = random_chats(3, "r")


def test_paths_become_absolute_and_appear_once(tmp_path, monkeypatch):
    source = write_rows(tmp_path / "l'été 1" / "c.jsonl", ROWS)
    monkeypatch.chdir(tmp_path)
    assert resolve_sources(["l'été 1/c.jsonl", source]) == [source]


@pytest.mark.parametrize(
    ("name", "message"), [("missing.jsonl", "no such file"), (".", "holds no corpus file")]
)
def test_a_missing_source_is_refused(tmp_path, name, message):
    with pytest.raises(LatticeError, match=message):
        resolve_sources([str(tmp_path / name)])


def test_the_fingerprint_follows_content_and_name_but_not_place(tmp_path):
    def of(name, rows):
        return fingerprint([write_rows(tmp_path / name, rows)])

    original = of("here/c.jsonl", ROWS)
    assert of("there/c.jsonl", ROWS) == original == fingerprint([str(tmp_path / "here")])
    assert of("here/d.jsonl", ROWS) != original
    assert of("here/c.jsonl", ROWS[1:]) != original


def test_a_folder_names_its_shards_and_other_files_name_themselves(tmp_path):
    folder = tmp_path / "chats"
    write_rows(folder / "data" / "train-00000-of-00002.parquet", random_chats(2, "a"))
    write_rows(folder / "data" / "train-00001-of-00002.parquet", random_chats(3, "b"))
    write_rows(folder / "extra.jsonl.gz", random_chats(1, "c"))
    for ignored in ("README.md", "dataset_info.json", ".cache/c.json", "._extra.jsonl", "_log/0.json"):
        write_text(folder / ignored, "not a corpus")
    assert draw(str(folder)).counts == {("chats", "kept"): 5, ("extra", "kept"): 1}
