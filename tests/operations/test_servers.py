"""`lattice ui`, `lattice serve` and prefect.yaml, against real Prefect servers."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from prefect import get_client
from prefect.settings import get_current_settings

from support.prefect_server import start_prefect
from support.tiny import write_study

# The process namespace ends whatever a failed scenario leaves running.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


def own_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}


@pytest.fixture
def play(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs a network namespace, which `unshare` makes on Linux")

    def run(*arguments):
        command = [*ISOLATED, sys.executable, Path(__file__).with_name("scenarios.py"), *arguments]
        subprocess.run(command, cwd=tmp_path, env=own_environment(), check=True, timeout=3600)

    return run


@pytest.fixture
def study(finished, tmp_path):
    shutil.copytree(finished[1], tmp_path / "lake", ignore=shutil.ignore_patterns("reports"))
    return finished[0]


@pytest.mark.slow
def test_a_worker_completes_a_triggered_and_a_scheduled_run(play, study):
    play("worker", study)


@pytest.mark.slow
def test_serve_completes_a_triggered_and_a_scheduled_run(play, study):
    play("serve", study)


@pytest.mark.slow
def test_the_ui_shows_a_run_as_it_goes_and_every_task_once_it_has_finished(play, tiny_models, tmp_path):
    play("watch", write_study(tmp_path / "whole.toml", tiny_models, conditions=(), base=True))
    play("browse")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve", "--cron", "daily"], "is no cron expression"),
        (["serve", "nosuch"], "No study 'nosuch'"),
        (["serve", "--rules", "nosuch.sql"], "No file nosuch.sql"),
    ],
)
def test_mistakes_are_refused_before_a_server_starts(arguments, message, lattice, tmp_path):
    status, out, err = lattice(*arguments, "--lake", tmp_path)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_a_port_in_use_is_one_line(finished, lattice, monkeypatch):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        temporary_settings(restore_defaults=[PREFECT_API_URL]),
    ):
        monkeypatch.delenv("PREFECT_API_URL", raising=False)
        status, _, err = lattice("ui", "--lake", finished[1], "--port", taken.getsockname()[1])
    assert (status, err.count("\n")) == (1, 1)
    assert "Address already in use" in err and "--port" in err


def test_the_temporary_server_refuses_no_write_that_meets_another():
    start_prefect()
    settings = get_current_settings().api
    auth = tuple(settings.auth_string.get_secret_value().split(":"))
    with httpx2.Client(base_url=settings.url, auth=auth, trust_env=False, timeout=120) as api:
        flow = {"flow_id": api.post("/flows/", json={"name": "crowded"}).json()["id"]}
        with ThreadPoolExecutor(4) as clients:
            answers = clients.map(lambda _: api.post("/flow_runs/", json=flow).status_code, range(16))
    assert set(answers) == {201}


def test_the_temporary_server_also_answers_on_routes_that_no_run_uses():
    start_prefect()
    with get_client(sync_client=True) as client:
        assert client.hello().is_success
        assert isinstance(client.read_work_pools(), list)
