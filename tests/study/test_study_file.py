from collections import Counter

import pytest

from speaker_lattice.errors import LatticeError
from speaker_lattice.study.files import bundled_names, load_study
from speaker_lattice.study.pairs import unordered_pairs


@pytest.mark.parametrize("name", bundled_names())
def test_bundled_studies_are_valid(name):
    assert load_study(name).cells


def test_the_standard_pairs():
    study = load_study("small")
    pairs = Counter((one.model, other.model) for one, other in unordered_pairs(study, study.cells))
    assert pairs == {("base", "base"): 63, ("instruct", "instruct"): 63, ("base", "instruct"): 21}
    study = load_study("small", overrides=["fit.pairs=all"])
    assert len(unordered_pairs(study, study.cells)) == 2 * 210 + 21


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("fit.tagets=['turn_end']", "unknown key 'tagets'; did you mean 'targets'"),
        ("corpus.size='ten'", "corpus.size: Input should be a valid integer, not 'ten'"),
        ("corpus.size=true", "valid integer"),
        ("conditions=['wren_chatt']", "did you mean 'wren_chat'"),
        ("fit.arms=['turn_mean']", "both an arm and a target"),
        ("fit.null_draws=1000000", "less than or equal to 100000"),
        ("fit.targets=[turn_end]", "not a TOML value"),
        ("fit.variants.same.test_folds=5", "same settings as main"),
        ("models.instruct.template_from='bass'", "not in [models]"),
        ("framings.plain.header='Hello {nmae}'", "{nmae} is no placeholder"),
        ("checks.controls=['wren_chat:contxt']", "did you mean 'wren_chat:context'"),
        ("simulator.refusal_pattern='sorry(?! for)'", "refusal_pattern is no RE2 expression"),
        ("seed", "write KEY=VALUE"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(override, message):
    with pytest.raises(LatticeError) as raised:
        load_study("demo", overrides=[override]).check_runnable()
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


def test_paths_in_a_file_are_relative_to_it_and_a_byte_order_mark_is_fine(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "my study.toml").write_bytes(b'\xef\xbb\xbf[corpus]\r\nfiles = ["a.jsonl"]\r\n')
    monkeypatch.chdir(tmp_path)
    study = load_study("sub/my study.toml")
    assert (study.name, study.corpus.files) == ("my study", [str(tmp_path / "sub" / "a.jsonl")])
    assert load_study("sub/my study.toml", corpus=["b.jsonl"]).corpus.files == [str(tmp_path / "b.jsonl")]


def test_a_variant_keeps_the_main_settings_that_it_does_not_name():
    overrides = ["fit.min_rows=7", "fit.lambdas.low=0", "fit.variants.short.lambdas.high=4"]
    short = load_study("demo", overrides=overrides).fit.settings["short"]
    assert (short.min_rows, short.lambdas.low, short.lambdas.high) == (7, 0, 4)
