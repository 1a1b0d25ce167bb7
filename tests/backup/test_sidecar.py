"""NATS's sidecar and the commands that use it, without a cluster."""

import os
import shutil
import socket
import subprocess
import sys
import tarfile
from contextlib import ExitStack, suppress
from pathlib import Path

import aiohttp
import psutil
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from fissile.backup.transfer import Peer, inside
from fissile.model.errors import Invalid
from tests.backup.test_files import contents, forge
from tests.janitor.test_disk import small_disk  # noqa: F401
from tests.support.nats import NatsServer, hold_port
from tests.support.waiting import eventually, until


@pytest.fixture
def sidecar(offline, monkeypatch):
    """`sidecar(volume)` gives its URL. Its log is the file `sidecar.log`."""
    monkeypatch.setenv("FISSILE_TOKEN", "the token")
    with ExitStack() as stack:

        def start(volume):
            volume.mkdir(exist_ok=True)
            with hold_port() as holder:
                port = holder.getsockname()[1]
            settings = {"FISSILE_BUS_DIR": str(volume), "FISSILE_SIDECAR_PORT": str(port)}
            command = sys.executable, "-m", "fissile.nats_sidecar"
            with Path("sidecar.log").open("a") as log:
                process = subprocess.Popen(command, env=os.environ | settings, stderr=log)
            stack.enter_context(process)
            stack.callback(process.terminate)

            def listens():
                assert process.poll() is None, Path("sidecar.log").read_text()
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    return True

            eventually(listens, 60)
            return f"http://127.0.0.1:{port}"

        yield start


@pytest.fixture
def volume(tmp_path):
    return tmp_path / "volume"


@pytest.fixture
def nats_server(nats_program, volume, monkeypatch):
    with monkeypatch.context() as variables:
        variables.setenv("NATS_SIDECAR_STORE", str(volume))
        server = NatsServer(nats_program, volume).start()
    yield server
    server.kill()


def test_a_store_comes_back_whole_and_each_slip_changes_nothing(
    offline, sidecar, nats_server, volume, tmp_path, monkeypatch
):
    (volume / "jetstream/mine/empty").mkdir(parents=True)
    (volume / "jetstream/mine/large").write_bytes(os.urandom(3 << 20))
    used, new = (f"--nats-sidecar {sidecar(it)}" for it in (volume, tmp_path / "new"))
    assert "The bus was paused" in offline(f"backup all.tar.gz {used}").err

    whole = Path("all.tar.gz").read_bytes()
    Path("cut.tar.gz").write_bytes(whole[:-4])
    with tarfile.open("outside.tar.gz", "w:gz") as tar, tarfile.open("all.tar.gz") as real:
        for entry in real:
            entry.name = entry.name.replace("mine/large", "../../escaped")
            tar.addfile(entry, real.extractfile(entry))
    for command, cause in {
        f"restore all.tar.gz {used}": "overwrites nothing",
        f"restore cut.tar.gz {new}": "is damaged",
        f"restore outside.tar.gz {new}": "as no backup does",
        f"restore {forge()} {new}": "is a data folder's",
        f"restore all.tar.gz {new} {new}": "is from 1 NATS servers, not 2",
        "restore all.tar.gz --data-dir folder": "is from Kubernetes",
        f"backup more.tar.gz {used} {new}": "once for each",
        f"backup more.tar.gz {new}": "nats-server is not running",
        "backup more.tar.gz --nats-sidecar nats-0": "takes http://HOST:PORT",
        f"backup more.tar.gz {used} --data-dir folder": "give one",
    }.items():
        assert cause in offline.error(command), command
        eventually(lambda: not any((tmp_path / "new").iterdir()))
    with monkeypatch.context() as variables:
        variables.setenv("FISSILE_TOKEN", "another")
        assert "refuses FISSILE_TOKEN" in offline.error(f"backup more.tar.gz {used}")
    assert not Path("more.tar.gz").exists()

    offline(f"restore all.tar.gz {new}")
    assert contents(tmp_path / "new/jetstream") == contents(volume / "jetstream")


async def test_a_command_that_dies_does_not_leave_the_server_paused(sidecar, nats_server, volume):
    server, headers = psutil.Process(nats_server.process.pid), {"Authorization": "Bearer the token"}
    url = f"{sidecar(volume)}/backup"
    async with aiohttp.ClientSession(headers=headers) as session, session.ws_connect(url) as line:
        peer = Peer(line, "the sidecar")
        await peer.expect("hello")
        for order, answer in (("copy", "copied"), ("pause", "paused")):
            await peer.say(order)
            await peer.expect(answer, Path("copy"))
        assert server.status() == psutil.STATUS_STOPPED
    await until(lambda: server.status() != psutil.STATUS_STOPPED)


class TestOnASmallVolume:
    @pytest.fixture
    def volume(self, small_disk):  # noqa: F811
        return small_disk

    def test_the_server_is_restarted_once_there_is_room_again(self, sidecar, nats_server, volume):
        sidecar(volume)
        (volume / "ballast").write_bytes(bytes(shutil.disk_usage(volume).free - 8192))
        eventually(lambda: "the volume is full" in Path("sidecar.log").read_text())
        assert nats_server.running
        (volume / "ballast").unlink()
        eventually(lambda: not nats_server.running)


@seed(1)
@given(st.lists(st.sampled_from(["", ".", "..", "a", "\0"]) | st.text(max_size=3)).map("/".join))
def test_no_name_leads_out_of_the_store(name):
    with suppress(Invalid):
        assert os.path.normpath(inside(Path("/store"), name)).startswith("/store/")
