import os
import signal
import subprocess
import sys

from speaker_lattice import Lake


def test_ctrl_c_ends_a_run_and_its_own_prefect_server_without_a_traceback(finished, tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if name not in ("PREFECT_API_URL", "PREFECT_HOME")
    }
    program = "import sys; from speaker_lattice.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "run", finished[0], "--lake", tmp_path]
    with subprocess.Popen(
        command, env=environment, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        next(line for line in run.stderr if "prompts:" in line)
        os.killpg(run.pid, signal.SIGINT)  # as a terminal does: to the server too
        rest = run.stderr.read()  # ends only once the server, which shares the pipe, has gone
    assert run.returncode == 130
    assert "Traceback" not in rest
    assert Lake(tmp_path).sql("select state from runs").item() == "interrupted"
