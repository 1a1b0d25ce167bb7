import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from fissile.executor.backends.process.backend import ProcessBackend
from fissile.executor.backends.process.layout import Layout
from fissile.executor.backends.protocol import Ended, Template, Workload
from fissile.fetcher.placement import place_code, place_files
from fissile.model.errors import FissileError, Invalid
from tests.executor.processes import call, is_dead, zygotes_of
from tests.support.waiting import until

PYTHON = Template("python-env", "python", (("OWN", "value"),))
CODE = """
import os, signal, subprocess, sys
from flask import request
def main():
    return [eval(request.get_data())]
"""


def allows(*unshare):
    command = ["unshare", *unshare, "true"]
    return sys.platform == "linux" and subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture
def layout(run_dir, tmp_path):
    return Layout(run_dir, tmp_path / "logs")


@pytest.fixture
async def new_backend(layout):
    made = []

    def new_backend(**options):
        defaults = {"private_mounts": True, "log_size": 4096, "kept_logs": 2}
        made.append(ProcessBackend(layout, **defaults | options))
        return made[-1]

    yield new_backend
    for backend in made:
        await backend.close()


@pytest.fixture
def start(tmp_path):
    """Starts a workload, and returns a function that evaluates Python inside it."""
    code = tmp_path / "code"
    code.write_text(CODE)

    async def start(backend, name, files=None):
        address = await backend.ensure(Workload(name, PYTHON))
        volumes = backend.volumes(name)
        place_files(volumes.outside, files or {})
        path = volumes.inside / place_code(volumes.outside, code, "deployarchive")
        order = json.dumps({"filepath": str(path), "fissile": {"exclusive": True}})
        assert (await call(address, "/v2/specialize", "POST", order.encode())).status == 200

        async def evaluate(expression):
            return (await call(address, "/", "POST", expression.encode())).json()[0]

        return evaluate

    return start


async def test_an_instance_inherits_nothing_of_the_platform(new_backend, start, monkeypatch):
    for name in ("FISSILE_TOKEN", "NATS_URL", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "hush")
    with tempfile.TemporaryFile() as file:
        os.set_inheritable(file.fileno(), True)
        backend = new_backend()
        await start(backend, "earlier")
        inside = await start(backend, "a")
    variables = await inside("dict(os.environ)")
    assert "hush" not in variables.values()
    assert {name for name in variables if name.startswith("FISSILE")} == {
        "FISSILE_SECRETS_DIR",
        "FISSILE_CONFIGS_DIR",
        "FISSILE_CODE",
    }
    assert (variables["OWN"], variables["PATH"]) == ("value", os.environ["PATH"])
    pid = await inside("os.getpid()")
    assert (os.getpgid(pid), os.getsid(pid)) == (pid, os.getsid(0))
    process = psutil.Process(pid)
    assert process.open_files() == []
    own_socket = str(backend.volumes("a").outside / "s")
    assert {connection.laddr for connection in process.net_connections("unix")} == {own_socket}


@pytest.mark.skipif(not (allows("-m") or allows("-Urm")), reason="needs mount namespaces")
async def test_volumes_are_private_and_the_rest_is_the_hosts(new_backend, start, tmp_path):
    volumes = [Path("/", name) for name in ("secrets", "configs", "userfunc")]
    on_host = [path.exists() for path in volumes]
    backend = new_backend()
    owner = await start(backend, "owner", {"secrets/default/db/url": b"hush"})
    other = await start(backend, "other")
    assert await owner("open('/secrets/default/db/url').read()") == "hush"
    assert await owner("__file__") == "/userfunc/deployarchive"
    assert await other("os.listdir('/secrets') + os.listdir('/configs')") == []
    await other(f"os.mkdir('{tmp_path}/shared')")
    assert (tmp_path / "shared").is_dir()
    assert [path.exists() for path in volumes] == on_host


async def test_secrets_are_found_without_a_namespace_and_go_with_the_instance(
    new_backend, start, run_dir
):
    backend = new_backend(private_mounts=False)
    inside = await start(backend, "a", {"secrets/default/db/url": b"hush"})
    folder = await inside("os.environ['FISSILE_SECRETS_DIR']")
    path = run_dir / Path(folder).relative_to(run_dir) / "default/db/url"
    assert path.read_text() == "hush"
    await backend.remove("a", 30)
    assert not path.exists()
    assert await anext(backend.watch()) == Ended("a", "exited with status 0")


async def test_an_instance_that_ignores_sigterm_is_killed_with_its_children(new_backend, start):
    backend = new_backend()
    inside = await start(backend, "a")
    await inside("signal.signal(signal.SIGTERM, signal.SIG_IGN) and None")
    pid, child = await inside("[os.getpid(), subprocess.Popen(['sleep', '60']).pid]")
    await backend.remove("a", 0.05)
    assert not psutil.pid_exists(pid)
    await until(lambda: not psutil.pid_exists(child))
    assert await anext(backend.watch()) == Ended("a", "was killed by SIGKILL")


async def test_logs_are_bounded_in_size_and_number(new_backend, start, layout):
    backend = new_backend()
    for name in "abc":
        inside = await start(backend, name)
        await inside(f"print('x' * 100_000) or print('last words of {name} é', file=sys.stderr)")
        await backend.remove(name, 0)
    sizes = {path.name: path.stat().st_size for path in layout.log_dir.glob("instance-*")}
    assert sizes.keys() == {f"instance-{n}.log{part}" for n in "bc" for part in ("", ".1")}
    assert max(sizes.values()) <= 4096
    text = (layout.log_dir / "instance-c.log.1").read_bytes() + layout.log("c").read_bytes()
    assert text.decode().endswith("x\nlast words of c é\n")


async def test_a_successor_finds_the_workloads_and_hears_of_their_deaths(new_backend, start):
    first = new_backend()
    kept, lost = await start(first, "kept"), await start(first, "lost")
    pid, zygote = await kept("[os.getpid(), os.getppid()]")
    await first.close()
    os.kill(await lost("os.getpid()"), signal.SIGKILL)
    await until(lambda: not first.volumes("lost").outside.exists())

    second = new_backend()
    assert (await second.survey()).keys() == {"kept"}
    assert await (await start(second, "new"))("os.getppid()") == zygote
    os.kill(pid, signal.SIGKILL)
    assert await anext(second.watch()) == Ended("kept", "was killed by SIGKILL")


@pytest.mark.parametrize("watched", [True, False])
async def test_instances_end_with_their_zygote(new_backend, start, layout, watched):
    backend = new_backend()
    pid, zygote = await (await start(backend, "a"))("[os.getpid(), os.getppid()]")
    if not watched:
        await backend.close()
    os.kill(zygote, signal.SIGKILL)
    if watched:
        assert "lost its parent" in (await anext(backend.watch())).cause
        await until(lambda: not psutil.pid_exists(zygote))
    else:
        await until(lambda: is_dead(zygote))
        backend = new_backend()
        assert await backend.survey() == {}
    await until(lambda: is_dead(pid))
    assert not layout.folder("a").exists()
    assert await (await start(backend, "b"))("1") == 1


async def test_a_zygote_ends_once_it_is_neither_retained_nor_used(new_backend, start, run_dir):
    backend = new_backend()
    inside = await start(backend, "a")
    backend.retain([])
    assert await inside("1") == 1
    await backend.remove("a", 0)
    await until(lambda: not zygotes_of(run_dir))


async def test_what_cannot_run_is_refused_with_its_cause(new_backend, tmp_path):
    backend = new_backend()
    with pytest.raises(Invalid, match="--runtime"):
        await backend.ensure(Workload("a", Template("mystery", "")))
    broken = Template("python-env", "python", (("PYTHONHOME", "/nowhere"),))
    with pytest.raises(FissileError, match=r"zygote-\w+\.log"):
        await asyncio.wait_for(backend.ensure(Workload("a", broken)), 30)
    with pytest.raises(Invalid, match="too long"):
        ProcessBackend(
            Layout(tmp_path / ("x" * 80), tmp_path), private_mounts=False, log_size=1, kept_logs=1
        )
    with pytest.raises(Invalid, match="leads out"):
        place_files(tmp_path, {"secrets/../escaped": b""})
