"""However `fissile up` ends, it leaves no process and loses no data."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from fissile.home import read_server
from fissile.supervisor import sweep
from fissile.supervisor.folder import DataFolder
from fissile.testing import Platform
from tests.supervisor.support import deploy, family, get, survivors
from tests.support.waiting import eventually

# Leaves a child behind that ignores SIGTERM, in the session or out of it.
SPAWNER = """
import subprocess
from flask import request

def main():
    command = ["sh", "-c", "trap '' TERM; exec sleep 600"]
    return str(subprocess.Popen(command, start_new_session="escape" in request.args).pid)
"""
# Says when it has started, then waits to be told to finish.
WAITER = """
import pathlib, time

def main():
    folder = pathlib.Path({folder!r})
    (folder / "started").touch()
    while not (folder / "finish").exists():
        time.sleep(0.01)
    return "finished"
"""


@pytest.fixture(scope="module")
def installed(nats_program, tmp_path_factory):
    """One data folder, which each test starts again."""
    with Platform(tmp_path_factory.mktemp("stopping"), "--nats-server", nats_program) as platform:
        deploy(platform, "spawner", SPAWNER)
        deploy(platform, "waiter", WAITER.format(folder=str(platform.folder)))
        yield platform


@pytest.fixture
def platform(installed):
    return installed if installed.process.poll() is None else installed.start()


def busy_family(platform, escape):
    child = int(get(f"{platform.router}/spawner{'?escape' if escape else ''}"))
    processes = family(platform)
    assert child in [process.pid for process in processes]
    return processes


def run_dir(platform):
    return Path(read_server(platform.home).run_dir)


def test_ctrl_c_lets_a_call_finish(platform):
    processes, sockets = busy_family(platform, sys.platform == "linux"), run_dir(platform)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(get, f"{platform.router}/waiter")
        eventually((platform.folder / "started").exists)
        os.killpg(platform.process.pid, signal.SIGINT)
        eventually(lambda: not platform.pids())
        (platform.folder / "finish").touch()
        assert call.result() == "finished"
    assert platform.process.wait() == 0
    assert not survivors(processes)
    assert not sockets.exists()
    assert "Traceback" not in platform.log()


@pytest.mark.parametrize("victim", ["group", "supervisor"])
def test_sigkill_leaves_nothing(platform, victim):
    processes, sockets = busy_family(platform, sys.platform == "linux"), run_dir(platform)
    os.killpg(platform.pids()["up" if victim == "group" else victim], signal.SIGKILL)
    assert platform.process.wait() != 0
    eventually(lambda: not survivors(processes))
    assert not sockets.exists()
    assert not (platform.home / "server.json").exists()


def test_the_next_up_ends_what_a_double_kill_left(platform):
    processes, pids = busy_family(platform, escape=False), platform.pids()
    before = (platform.token, platform.nats.partition("@")[0], run_dir(platform))
    for number in (signal.SIGSTOP, signal.SIGKILL):
        os.kill(pids["up"], number)
        os.killpg(pids["supervisor"], number)
    platform.process.wait()
    eventually(lambda: not {p.pid for p in survivors(processes)} & set(pids.values()))
    assert survivors(processes)
    assert "fissile up" in platform.cli("status", check=False).stderr
    platform.start()
    assert not survivors(processes)
    assert (platform.token, platform.nats.partition("@")[0], run_dir(platform)) == before
    assert get(f"{platform.router}/spawner").isdigit()


def test_the_next_up_ends_components_that_alone_were_left(platform):
    pids = platform.pids()
    router = psutil.Process(pids["router-0"])
    others = [process for process in family(platform) if process != router]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in others:
            process.send_signal(number)
    platform.process.wait()
    eventually(lambda: not survivors(others))
    assert survivors([router])
    platform.start()
    assert not survivors([router])


def test_status_and_check_say_when_the_components_are_left_alone(platform):
    keepers = [psutil.Process(platform.pids()[name]) for name in ("up", "supervisor")]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in keepers:
            process.send_signal(number)
    platform.process.wait()
    try:
        eventually(lambda: not keepers[1].is_running())
        for command in ("status", "check"):
            done = platform.cli(command, check=False)
            assert done.returncode == 1
            assert "the supervisor is gone" in done.stdout + done.stderr
    finally:
        platform.start()


def test_a_copy_of_a_running_folder_leaves_the_original_alone(platform, tmp_path):
    before = platform.pids()
    for name in ("format", "credentials.json", "session", "server.json"):
        shutil.copy(platform.home / name, tmp_path)
    sweep.sweep_leftovers(DataFolder(tmp_path))
    platform.wait_ready()
    assert platform.pids() == before


def test_a_stranger_with_the_recorded_session_is_left_alone(tmp_path):
    folder = DataFolder(tmp_path)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        sweep.record(folder, stranger.pid)
        sweep.sweep_leftovers(folder)
        assert sweep.alive(psutil.Process(stranger.pid))
    assert not folder.session_file.exists()
