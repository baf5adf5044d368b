"""What a second run, and a changed setting, compute."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

from speaker_lattice import Lake
from speaker_lattice.flows import preflight
from support.lakes import assert_same_lake, live_files

FACTS = (
    "conversations",
    "renders",
    "completions",
    "judgements",
    "activation_index",
    "cell_fits",
    "ladder_fits",
)


def counts(root):
    return dict(Lake(root).sql("select table_name, row_count from key_counts").iter_rows())


def grown(before, root):
    after = counts(root)
    return {name: after[name] - before[name] for name in FACTS if after[name] != before[name]}


@pytest.fixture
def rerun(finished, tmp_path, lattice):
    """Runs the study again on a copy of its lake, whose path is awkward on purpose."""
    study, original = finished
    root = shutil.copytree(original, tmp_path / "l'été? *100% a=b")

    def run(*arguments):
        before = counts(root)
        status, out, err = lattice("run", study, "--lake", root, *arguments)
        assert status == 0, err
        return grown(before, root), out

    run.root, run.lattice = root, lattice
    return run


@pytest.fixture
def forecast(monkeypatch):
    monkeypatch.setattr(preflight, "Forecast", spy := Mock(wraps=preflight.Forecast))
    return spy


def test_a_second_run_computes_nothing_and_loads_no_model(rerun, forecast, monkeypatch):
    monkeypatch.setattr("speaker_lattice.models.checkpoint.AutoModelForCausalLM", None)
    before = counts(rerun.root)
    _, out = rerun()
    changed = {name for name, count in counts(rerun.root).items() if count != before[name]}
    assert changed == {"runs", "quality_results"}
    assert "nothing to compute" in out
    forecast.assert_not_called()


def test_a_ladder_setting_refits_the_ladder_alone(rerun):
    old = Lake(rerun.root).sql("select distinct settings_id from pair_digest").item()
    assert rerun("--set", "fit.source_rows=all")[0] == {"ladder_fits": 4}
    assert Lake(rerun.root).sql("select distinct settings_id from pair_digest").item() != old


def test_a_rerun_computes_only_the_rows_that_a_damaged_lake_has_lost(rerun, finished):
    max(rerun.root.glob("judgements/_delta_log/*.json")).unlink()
    for table in ("completions", "conversation_errors", "conversations", "runs"):
        Path(live_files(rerun.root, table)[0]).unlink()
    status, _, err = rerun.lattice("run", finished[0], "--lake", rerun.root)
    assert status == 0, err
    assert_same_lake(rerun.root, finished[1])
    assert "verdicts" not in err and "Rebuilt judgements" in err


def test_a_new_layer_captures_and_fits_that_layer_alone(rerun):
    vectors = counts(rerun.root)["activation_index"]
    new, _ = rerun("--set", "capture.layers=[1, 2]")
    assert new == {"activation_index": vectors, "cell_fits": 4, "ladder_fits": 4}


def test_a_new_temperature_regenerates_but_keeps_the_sample_and_the_finished_results(rerun, forecast):
    report = rerun.root / "reports/tiny/report.html"
    before = report.read_bytes(), Lake(rerun.root).sql("from pair_digest order by all").rows()
    new, out = rerun("--set", "generation.temperature=1.5", "--through", "generate")
    assert (report.read_bytes(), Lake(rerun.root).sql("from pair_digest order by all").rows()) == before
    trial = Lake(rerun.root).sql("select run_id from runs where state = 'stopped'").item()
    assert f"--run {trial}" in out and "tiny: stopped" in out
    assert new["completions"] == 48
    assert "conversations" not in new
    forecast.assert_called_once()


def test_a_smaller_trial_reuses_turns_and_hides_nothing(rerun):
    new, _ = rerun("--size", "12", "--through", "capture")
    assert set(new) == {"conversations"}
    lake = Lake(rerun.root)
    studies = lake.sql("select study, run_finished from latest_runs order by study").rows()
    assert studies == [("tiny", True), ("tiny-n12", False)]
    assert lake.sql("select study, count(*) from pair_digest group by all").rows() == [("tiny", 4)]


def test_an_interrupted_run_resumes_to_the_same_result(finished, tmp_path, lattice, monkeypatch):
    study, whole = finished
    arguments = ("run", study, "--lake", tmp_path, "--set", "generation.batch_size=5")

    def fail(*_):
        raise OSError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr("speaker_lattice.tasks.capture.write_shard", fail)
        status, _, err = lattice(*arguments)
    assert status == 1 and "the disk is full" in err
    assert "failed" in lattice("status", "--lake", tmp_path)[1]

    before = counts(tmp_path)
    assert lattice(*arguments)[0] == 0
    assert set(grown(before, tmp_path)) == {"activation_index", "cell_fits", "ladder_fits"}
    turns = "select key, text from completions order by key"
    assert Lake(tmp_path).sql(turns).equals(Lake(whole).sql(turns))
    fits = "select r2_9 from pair_digest order by key"
    expected = Lake(whole).sql(fits)["r2_9"].to_list()
    assert Lake(tmp_path).sql(fits)["r2_9"].to_list() == pytest.approx(expected, abs=1e-4)


def test_a_partial_rerun_of_a_finished_study_hides_neither_results_nor_warnings(rerun):
    shown = """select (select count(*) from pair_digest where run_finished),
        list(expectation order by expectation) from warnings"""
    before = Lake(rerun.root).sql(shown).row(0)
    assert before[0] == 4 and "turns_end_by_themselves" in before[1]
    rerun("--through", "corpus")
    assert Lake(rerun.root).sql(shown).row(0) == before
