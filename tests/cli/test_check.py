import re
import socket
from pathlib import Path

import pytest

from fissile.api import Fissile


@pytest.fixture
def machine(offline, monkeypatch, nats_program):
    monkeypatch.setenv("FISSILE_NATS_SERVER", nats_program)
    for purpose in ("ROUTER", "API", "NATS"):
        monkeypatch.setenv(f"FISSILE_{purpose}_PORT", "0")
    return offline


def marked(done, mark):
    return "\n".join(re.findall(rf"^{mark} .*(?:\n  .*)*", done.out, re.MULTILINE))


def faults(done):
    assert done.status == 1
    return marked(done, "\N{MULTIPLICATION SIGN}")


def test_a_sound_machine_passes_and_is_left_as_it_was(machine):
    assert re.search(r"√ nats-server 2\.", machine("check --pre").out)
    assert not Path("home").exists()
    assert "start one with `fissile up`" in faults(machine.run("check"))


def test_each_fault_of_the_machine_comes_with_its_fix(machine, monkeypatch):
    Path("home").mkdir()
    Path("home/format").write_text("1")
    Path("home/token").touch()
    Path("home/token").chmod(0o644)
    monkeypatch.setenv("FISSILE_NATS_SERVER", "true")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("FISSILE_API_PORT", str(taken.getsockname()[1]))
        found = faults(machine.run("check --pre"))
    assert re.search("others may read .*token\n  Fix: chmod 600", found)
    assert "true is not nats-server; check --nats-server" in found
    assert re.search("address already in use\n  Fix: .*--api-port", found)


def test_each_fault_of_a_running_fissile_comes_with_its_fix(start_platform, offline, monkeypatch):
    monkeypatch.setenv("FISSILE_HOME", str(start_platform().home))
    offline("env create --name python --image fission/python-env --poolsize 0")
    offline.function("refuse", "def main(): return 'no', 400")
    client = Fissile()
    assert client.result(client.submit("refuse"), wait=60).state == "failed"
    passed = offline("check")
    assert "√ executor is running fine\n" in passed.out
    assert re.search("default: 1\n  Fix: .*fn dlq list -n default", marked(passed, "!"))

    offline("env create --name odd --image x --poolsize 0 --runtime-command no-such-program")
    offline.function("locked", flags="--secret absent")
    offline("route create --name lost --function nobody --url /lost -n shop")
    found = faults(offline.run("check"))
    assert re.search("odd: the program 'no-such-program' is not on this machine\n  Fix: ", found)
    assert re.search("function default/locked: .*absent.*\n  Fix: .*secret create", found)
    assert re.search("shop/lost: .*nobody.*\n  Fix: .*route delete lost -n shop", found)

    for fix in ("env delete odd", "secret create absent --from-literal a=b"):
        offline(fix)
    offline("route delete lost -n shop")
    assert "√ environment default/python has its runtime" in offline("check").out


def test_it_reports_the_servers_own_router_and_a_process_that_keeps_crashing(start_platform):
    platform = start_platform(env={"FISSILE_COMPILED": "false"})
    del platform.env["FISSILE_COMPILED"]
    assert "plain Python, which is slower: FISSILE_COMPILED" in platform.cli("check").stdout
    for said in ("! executor was restarted once", "! executor was restarted 2 times", ""):
        platform.kill("executor")
        platform.wait_ready()
        checked = platform.cli("check", check=False)
        assert said in checked.stdout
    assert "executor was restarted 3 times in 10 minutes" in checked.stderr
