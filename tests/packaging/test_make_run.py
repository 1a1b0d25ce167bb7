"""`make run`, on the packages that are installed already."""

import os
import re
import signal
import subprocess
from pathlib import Path

import psutil

from fissile.testing import Platform
from tests.supervisor.support import survivors
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]


def test_its_suggestions_work_on_the_first_start_and_the_next(nats_program, tmp_path):
    ports = {f"FISSILE_{name}_PORT": "0" for name in ("ROUTER", "API", "NATS", "INTERNAL")}
    env = Platform(tmp_path / "a folder", env=ports | {"FISSILE_NATS_SERVER": nats_program}).env
    other_terminal = {name: value for name, value in env.items() if name != "FISSILE_HOME"}
    # Other tests run from this checkout, so nothing is compiled into it now.
    env["FISSILE_COMPILED"] = "false"
    output = tmp_path / "output"
    for _ in range(2):
        with output.open("w") as file:
            command = ["make", "--assume-old=.venv/run.installed", "run"]
            make = subprocess.Popen(command, cwd=ROOT, env=env, stdout=file, process_group=0)
        try:
            tips = eventually(lambda: re.search(r"try:\n\n(.*)\n\n", output.read_text(), re.S), 60)
            said = subprocess.check_output(["bash", "-ec", tips[1]], env=other_terminal, text=True)
            processes = psutil.Process(make.pid).children(recursive=True)
        finally:
            os.killpg(make.pid, signal.SIGINT)
            make.wait()
        assert "Hello, Ada!" in said
        assert "Hello, Grace!" in said
        eventually(lambda processes=processes: not survivors(processes))
