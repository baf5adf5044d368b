"""What a run leaves in Prefect, and the deployed flows when called in this process."""

import json
import re
import shutil
import signal
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest
import yaml
from prefect import flow, get_client, task
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas import filters
from prefect.states import Running

from speaker_lattice import Lake
from speaker_lattice.errors import LatticeError
from speaker_lattice.flows import deployments
from speaker_lattice.flows.artifacts import artifact_key
from speaker_lattice.flows.launch import _interrupted_by_sigterm
from speaker_lattice.flows.prefect_server.crashed_runs import noting_flow_run
from speaker_lattice.flows.prefect_server.serving import served_deployments
from speaker_lattice.flows.record import open_run
from speaker_lattice.storage.text_tables import COMPLETIONS
from speaker_lattice.study.files import validate
from speaker_lattice.tasks.context import Inputs
from support.faults import changed, rewrite
from support.prefect_server import start_prefect


@pytest.fixture
def client():
    start_prefect()
    with get_client(sync_client=True) as client:
        yield client


def flow_runs(client, label):
    named = filters.FlowRunFilter(name=filters.FlowRunFilterName(like_=label))
    return {run.name.removesuffix(label).strip(): run for run in client.read_flow_runs(flow_run_filter=named)}


def artifacts(client, run, kind):
    of_run = filters.ArtifactFilter(flow_run_id=filters.ArtifactFilterFlowRunId(any_=[run.id]))
    return [found for found in client.read_artifacts(artifact_filter=of_run) if found.type == kind]


def results(client, run):
    return {found.key.partition("-")[0]: found.data for found in artifacts(client, run, "markdown")}


def log_of(caplog, run_id):
    return [
        record.getMessage() for record in caplog.records if getattr(record, "flow_run_id", "") == str(run_id)
    ]


def test_a_rule_stops_its_gate_and_the_failed_run_has_its_reason_and_a_report(
    finished, lattice, client, tmp_path
):
    label = uuid.uuid4().hex
    rule = 'checks.rules.mine={ sql = "select u1 from turns", gate = "render", message = "Mend it." }'
    status, out, err = lattice(
        "run", finished[0], "--lake", tmp_path, "--set", f"name=s{label}", "--set", rule
    )
    reason = "Stopped at the render gate. [rule:mine] rule mine: 48 rows break it. Mend it."
    assert (status, out) == (1, "")
    assert reason in err and "u1=" in err
    report = next(line for line in err.splitlines() if line.startswith("Report: "))
    assert "Mend it." in Path(report.removeprefix("Report: ")).read_text("utf-8")

    runs = flow_runs(client, f"s{label}")
    states = {name: run.state.name for name, run in runs.items()}
    assert states == {"": "Failed", "corpus": "Completed", "render": "Failed"}
    assert reason in runs[""].state.message and "u1=" not in runs[""].state.message
    [progress] = artifacts(client, runs["render"], "progress")
    assert (progress.data, progress.description) == (100, "prompts: 48 of 48")
    assert results(client, runs[""])["quality"].startswith(r"- **Blocking failure: rule\:mine.**")


def test_a_run_imports_no_great_expectations_and_its_subflows_share_a_client(
    finished, lattice, tmp_path, monkeypatch
):
    clients, create = [], PrefectClient.create_task_run
    monkeypatch.setattr(
        PrefectClient, "create_task_run", lambda self, *a, **k: clients.append(self) or create(self, *a, **k)
    )
    monkeypatch.delitem(sys.modules, "great_expectations", raising=False)
    monkeypatch.setattr("speaker_lattice.expectations.suite._evaluate", None)
    assert lattice("run", finished[0], "--lake", tmp_path, "--through", "render")[0] == 0
    assert "great_expectations" not in sys.modules
    assert len(clients) == 2 and clients[0] is clients[1]


def test_a_rule_that_cannot_run_is_refused_before_any_work(finished, lattice, tmp_path):
    status, _, err = lattice(
        "run", finished[0], "--lake", tmp_path, "--set", "checks.rules.mine.sql=from turnz"
    )
    assert (status, err.count("\n")) == (1, 1)
    assert "The rule mine cannot run" in err and not (tmp_path / "runs").exists()


def test_a_run_stopped_early_ends_with_a_report_of_its_final_state(finished, lattice, tmp_path):
    status, out, _ = lattice("run", finished[0], "--lake", tmp_path, "--through", "corpus")
    assert status == 0
    assert "stopped" in Path(out.splitlines()[-1].removeprefix("Report: ")).read_text("utf-8")


def test_a_refit_only_fits(finished, client, tmp_path, caplog):
    root = shutil.copytree(finished[1], tmp_path / "lake")
    label = f"s{uuid.uuid4().hex}"
    rewrite(root, changed("runs", f"'{label}' as study"))
    with pytest.raises(LatticeError, match=r"A refit only fits.*generate 48"):
        deployments.refit(str(finished[0]), overrides=["generation.max_new_tokens=7"], lake=str(root))
    assert Lake(root).sql("select count(*) from runs").item() == 1

    deployments.refit(str(finished[0]), overrides=["fit.test_folds=1"], lake=str(root))
    assert Lake(root).sql("select test_folds, run_finished from fit_settings, latest_runs").row(0) == (
        1,
        True,
    )
    assert (root / "reports" / label / "report.html").exists()
    runs = flow_runs(client, label)
    assert set(runs) == {"", "corpus", "render", "pilot", "generate", "judge", "capture", "cell fits", "fit"}
    assert runs[""].parent_task_run_id is None  # the deployed flow is the stages' parent
    shown = results(client, runs[""])
    assert re.search(r"(?m)^- wren\\_plain.*n = 24", shown["answer"])
    log = "\n".join(log_of(caplog, runs[""].id))
    assert re.search(
        r"Corpus, \d+ s: 24 kept.*Capture, \d+ s: nothing to.*Fit, \d+ s: units: \d.*the same map\?",
        log,
        re.S,
    )
    assert re.findall(r"instruct/(\S+) \| \d+ of 24", shown["yields"]) == [r"assistant\_chat", r"wren\_plain"]


def test_a_refit_takes_a_folder_and_its_study_can_be_run_again_and_checked(lattice, client, tmp_path):
    (tmp_path / "own" / "m").mkdir(parents=True)
    x, y = np.random.default_rng(0).normal(size=(2, 30, 4))
    ids = [f"c{number}" for number in range(30)]
    np.savez(tmp_path / "own" / "m" / "assistant_chat.npz", conversation_id=ids, context=x, turn_end=y)
    rule = 'checks.rules.early={ sql = "from cells", gate = "corpus", blocking = false }'
    root, overrides = tmp_path / "lake", ["fit.null_draws=2", rule]
    deployments.refit(str(tmp_path / "own"), overrides=overrides, lake=str(root))
    assert Lake(root).sql("select gate from warnings where expectation = 'rule:early'").item() == "capture"
    again = deployments.run(str(tmp_path / "own"), overrides=overrides, lake=str(root), return_state=True)
    flow_run = client.read_flow_run(again.state_details.flow_run_id)
    assert again.result().repeats and flow_run.name == "own" and "quality" in results(client, flow_run)
    status, out, _ = lattice("check", "--lake", root)
    assert status == 0, out
    assert "Warning [positions_are_verified]" in out and "Warning [rule:early]" in out


def test_the_scheduled_check_reports_then_fails_and_tells_prefect_no_conversation(
    finished, client, tmp_path, caplog
):
    root = shutil.copytree(finished[1], tmp_path / "lake", ignore=shutil.ignore_patterns("reports"))
    rewrite(root, changed("conversations", "'PRIVATE' as u2"))
    rewrite(root, changed("ladder_fits", "0.5 as ceiling, 0.4 as r2_9"))
    state = deployments.quality(lake=str(root), return_state=True)
    assert state.is_failed() and "tiny fails texts_are_not_constant" in state.message
    assert "texts_are_not_constant" in next((root / "reports").rglob("*.html")).read_text("utf-8")

    shown = results(client, client.read_flow_run(state.state_details.flow_run_id))
    assert "answer" not in shown  # a blocking check has failed
    assert set(re.findall(r"\| ([-\d.]+)[^|]* \|$", shown["headline"], re.M)) == {"---", "0.80"}
    assert re.search(r"Warning: texts._are._varied.*Met: .*unique._keys", shown["quality"], re.S)
    log = "\n".join(log_of(caplog, state.state_details.flow_run_id))
    assert re.search(r"tiny: \d+ of \d+ expectations met.*Warning \[texts_are_varied\]", log, re.S)
    assert "PRIVATE" not in json.dumps(shown) + state.message + log


def test_sigterm_stores_the_queued_rows_as_ctrl_c_does(client, tmp_path):
    def work():
        run.store([(COMPLETIONS, COMPLETIONS.from_rows([{"key": "paid"}]))])
        signal.raise_signal(signal.SIGTERM)

    study = validate({"name": "test"}, "the test")
    with (
        pytest.raises(KeyboardInterrupt),
        _interrupted_by_sigterm(),
        open_run(tmp_path, Inputs(study, "cpu", "test")) as run,
    ):
        assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL  # which would end the tests
        flow(work)()
    assert Lake(tmp_path).sql("select state, key from runs, completions").rows() == [("interrupted", "paid")]
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


def test_the_next_run_marks_a_killed_one_crashed_unless_it_runs_in_a_copy(client, tmp_path):
    @flow
    def study(root):
        with noting_flow_run(root):
            pass

    killed = client.create_flow_run(study, state=Running())
    call = client.create_task_run(task(lambda: None), killed.id, "0", state=Running())
    stage = client.create_flow_run(study, parent_task_run_id=call.id, state=Running())
    shard = client.create_task_run(task(lambda: None), stage.id, "0", state=Running())
    for name, state in (("copy", "Running"), ("lake", "Crashed")):
        (root := tmp_path / name).mkdir()
        (root / "flow_run.json").write_text(json.dumps({str(tmp_path / "lake"): str(killed.id)}))
        study(root)
        left = [*map(client.read_flow_run, (killed.id, stage.id)), client.read_task_run(shard.id)]
        assert [run.state.name for run in left] == [state] * 3
        assert not any(root.iterdir())


def test_serve_offers_what_prefect_yaml_declares(tmp_path):
    declared = yaml.safe_load((Path(__file__).parents[2] / "prefect.yaml").read_text("utf-8"))["deployments"]
    served = served_deployments(tmp_path, None, [], "0 6 * * *")
    assert [(d.name, d.entrypoint, [s.schedule.cron for s in d.schedules or ()]) for d in served] == [
        (d["name"], d["entrypoint"], [s["cron"] for s in d.get("schedules", ())]) for d in declared
    ]


def test_artifact_keys_suit_prefect_and_keep_studies_apart():
    keys = [artifact_key("yields", study) for study in ("a-b", "a_b", "A b", "é" * 300)]
    assert keys[0] == "yields-a-b" and len(set(keys)) == 4
    assert all(set(key) <= set("abcdefghijklmnopqrstuvwxyz0123456789-") and len(key) < 99 for key in keys)
