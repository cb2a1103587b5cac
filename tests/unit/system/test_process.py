import os
import subprocess
import sys

import pytest
from support.projects import is_alive, wait_until

from torchmatrix.model.errors import UnavailableError
from torchmatrix.model.secrets import redactor
from torchmatrix.system import process
from torchmatrix.system.log import StageLog


def stage(folder, limit=60):
    return StageLog(folder / "log", folder, limit, redactor({"API_TOKEN": "s3cr3t-value"}))


def test_output_is_logged_without_secrets(tmp_path):
    finished = stage(tmp_path).run(
        process.launch, ["sh", "-c", "echo s3cr3t-value; exit 7"], os.environ
    )
    assert (finished.ending.status, finished.output) == (7, "***\n")
    assert "s3cr3t" not in (tmp_path / "log").read_text()


def test_a_time_limit_ends_children_in_other_sessions_too(tmp_path):
    script = "setsid sleep 600 & echo $! > pid; wait"
    with pytest.raises(UnavailableError, match="limit of 1 s ran out while waiting"):
        stage(tmp_path, limit=1).run_tool("waiting", ["sh", "-c", script])
    wait_until(lambda: not is_alive(int((tmp_path / "pid").read_text())), 10)


def test_a_command_does_not_outlive_a_killed_orchestrator(tmp_path):
    orchestrator = f"""
from pathlib import Path
from torchmatrix.system.log import StageLog
here = Path({str(tmp_path)!r})
script = "echo $$ > new; mv new pid; sleep 600"
StageLog(here / "log", here, 600, str).run_tool("", ["sh", "-c", script])
"""
    with subprocess.Popen([sys.executable, "-c", orchestrator]) as parent:
        wait_until((tmp_path / "pid").exists)
        parent.kill()
    wait_until(lambda: not is_alive(int((tmp_path / "pid").read_text())), 10)
