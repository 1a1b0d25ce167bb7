"""A running `fissile up`: what it shows, what it hides, and what it restarts."""

import json
import stat
import sys

import psutil
import pytest
import yaml

from fissile.supervisor.catalog import MODULES
from fissile.testing import Platform
from tests.supervisor.support import deploy, family, get
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def platform(nats_program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("up") / 'a "wéird" $name'
    with Platform(folder, "--nats-server", nats_program, "--router-workers=2") as platform:
        deploy(platform, "hello")
        yield platform


def status(platform):
    return json.loads(platform.cli("status", "-o", "json").stdout)


def names(platform):
    return sorted((member["role"], member["name"]) for member in status(platform)["members"])


def test_status_gives_the_addresses_and_every_component_has_joined(platform):
    found = status(platform)
    assert found["ready"] is True
    assert (found["router"], found["api"]) == (platform.router, platform.api)
    assert found["nats"].startswith("nats://publisher:")
    assert found["pids"] == platform.pids()
    assert [role for role, _ in names(platform)] == sorted([*MODULES.keys() - {"logger"}, "router"])
    assert yaml.safe_load(platform.cli("status", "-o", "yaml").stdout)["nats"] == found["nats"]
    assert platform.router in platform.cli("status").stdout
    assert platform.router in platform.log()


def test_it_listens_on_loopback_only(platform):
    sockets = [one for process in family(platform) for one in process.net_connections("tcp")]
    listening = {one.laddr for one in sockets if one.status == psutil.CONN_LISTEN}
    assert {address.ip for address in listening} == {"127.0.0.1"}
    urls = (platform.router, platform.api, platform.internal, platform.nats)
    assert {int(url.rpartition(":")[2]) for url in urls} <= {one.port for one in listening}


def test_only_this_user_can_read_the_data(platform):
    modes = {
        stat.S_IMODE(path.stat().st_mode) for path in [platform.home, *platform.home.iterdir()]
    }
    assert modes == {0o600, 0o700}


def test_secrets_are_on_no_command_line_and_in_no_log_or_function(platform):
    assert get(f"{platform.router}/hello") == "hello"
    credentials = json.loads((platform.home / "credentials.json").read_text())
    instance = psutil.Process(platform.instance_pids("hello")[0])
    shown = [platform.log(), platform.cli("status").stdout, *instance.environ().values()]
    shown += [word for process in family(platform) for word in process.cmdline()]
    for secret in (platform.token, credentials["platform"], credentials["publisher"]):
        assert secret not in "\n".join(shown)
    assert not instance.net_connections("tcp")
    if sys.platform == "linux":
        assert psutil.Process(platform.pids()["router-1"]).name() == "router-1"


def test_a_search_for_the_command_finds_only_the_process_that_stops_the_rest(platform):
    found = [it.pid for it in family(platform) if "fissile up" in " ".join(it.cmdline())]
    assert found == [platform.process.pid]


def test_a_second_up_is_refused_and_disturbs_nothing(platform):
    before = platform.pids()
    done = platform.cli("up", check=False)
    assert done.returncode == 1
    assert "already running" in done.stderr
    assert f"process {platform.process.pid}" in done.stderr
    assert status(platform)["pids"] == before


@pytest.mark.oldest_server
def test_what_dies_comes_back_under_its_name_and_callers_only_wait(platform):
    before, known_as = platform.pids(), names(platform)
    for name in ("router-0", "router-1", "executor", "controller", "nats"):
        platform.kill(name)
    assert get(f"{platform.router}/hello") == "hello"
    platform.wait_ready()
    assert names(platform) == known_as
    assert {name for name, pid in platform.pids().items() if pid == before[name]} == {
        "up",
        "supervisor",
    }
    assert "executor was killed by signal 9; restarting it" in platform.log()


def test_an_orphan_that_ends_is_reaped(platform):
    assert get(f"{platform.router}/hello") == "hello"
    orphan = psutil.Process(platform.instance_pids()[0]).parent()
    platform.kill("executor")
    orphan.kill()
    eventually(lambda: not orphan.is_running())
    platform.wait_ready()


def test_a_file_in_the_users_folder_replaces_no_import(nats_program, tmp_path):
    class AsModule(Platform):
        def command(self, *args):
            return [word for word in super().command(*args) if word != "-P"]

    for name in ("uvloop", "aiohttp", "click", "secrets", "logging", "email", "random", "token"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')\n")
    with AsModule(tmp_path, "--nats-server", nats_program) as platform:
        assert status(platform)["ready"] is True


@pytest.mark.parametrize("closing", ["<&- >&- 2>&-", "2>&-"])
def test_it_runs_and_stops_with_its_streams_closed(nats_program, tmp_path, closing):
    class Closed(Platform):
        def command(self, *args):
            shell = ["sh", "-c", f'exec "$@" {closing}', "sh"] if args[0] == "up" else []
            return [*shell, *super().command(*args)]

    with Closed(tmp_path, "--nats-server", nats_program) as platform:
        deploy(platform, "hello")
        assert get(f"{platform.router}/hello") == "hello"
    assert platform.process.returncode == 0
