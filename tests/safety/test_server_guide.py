"""Runs docs/guides/server.md, on loopback and in a folder. The unit runs without systemd."""

import asyncio
import getpass
import json
import os
import re
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import nats
import pytest

from fissile.home import read_server
from fissile.testing import Platform
from tests.support.readme import save_files
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]


class Server:
    def __init__(self, folder, nats_program):
        self.folder = folder
        self.home = folder / "state"
        self.process = None
        self.env = Platform(folder).env | {"FISSILE_NATS_SERVER": nats_program, "no_proxy": "*"}
        self.env["PATH"] = f"{Path(sys.executable).parent}:{self.env['PATH']}"
        with ExitStack() as stack:
            free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            ports = [str(it.getsockname()[1]) for it in free]
        self._stand_ins = {
            "sudo -u fissile ": "",
            "chown fissile": f"chown {getpass.getuser()}",
            "/opt/fissile/bin": shlex.quote(str(Path(sys.executable).parent)),
            "/etc/fissile": ".",
            "/var/lib/fissile": "state",
            "functions.example.com": "localhost",
            "0.0.0.0": "localhost",
            **dict(zip(("443", "8880", "4222"), ports, strict=True)),
        }
        self.guide = self._localized(ROOT / "docs/guides/server.md")
        self.unit = self._localized(ROOT / "deploy/fissile.service")

    def _localized(self, file):
        wanted = "|".join(map(re.escape, self._stand_ins))
        return re.sub(wanted, lambda found: self._stand_ins[found[0]], file.read_text())

    def block(self, text):
        (found,) = (it for it in re.findall(r"```\w+\n(.*?)```", self.guide, re.S) if text in it)
        return found

    def shell(self, script, check=True):
        command = ["sh", "-ec", script]
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True
        )
        assert bool(done.returncode) != check, done.stdout + done.stderr
        return done.stdout if check else done.stderr

    def remote(self, script, check=True):
        return self.shell(self.block("export FISSION_URL") + script, check)

    def start(self):
        variables = re.findall(r"^Environment=(FISSILE\w+)=(.*)", self.unit, re.M)
        variables += re.findall(r"^(\w+)=(.*)", self.block("FISSILE_TLS_CERT="), re.M)
        command = shlex.split(re.search("^ExecStart=(.*)", self.unit, re.M)[1])
        env = self.env | dict(variables) | {"FISSILE_INTERNAL_PORT": "0"}
        self.process = subprocess.Popen(command, cwd=self.folder, env=env)
        eventually(lambda: self.process.poll() is not None or read_server(self.home), 60)
        assert self.process.poll() is None

    def kill_bus(self):
        old = read_server(self.home).pids["nats"]
        os.kill(old, signal.SIGKILL)
        eventually(lambda: (now := read_server(self.home)).ready and now.pids["nats"] != old)
        self.remote("until fissile status; do :; done")

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0


@pytest.fixture
def server(tmp_path, nats_program):
    server = Server(tmp_path, nats_program)
    save_files(tmp_path)
    server.shell(server.block("openssl req"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


async def publish_over_nats(server, data):
    url = read_server(server.home).nats
    assert re.fullmatch(r"tls://publisher:\w+@localhost:\d+", url)
    trust = ssl.create_default_context(cafile=server.folder / "tls.crt")
    async with await nats.connect(url, tls=trust) as client:
        await client.jetstream().publish("topics.words.in", data)
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), 30) as plain:
        assert json.loads(plain.makefile().readline().removeprefix("INFO"))["tls_required"]


@pytest.mark.oldest_server
def test_the_guide_works_as_written_and_a_restart_keeps_pending_events(server):
    server.shell(server.block("token create"))
    assert re.search(r"TESTED\s*ROUTED$", server.remote(server.block("spec apply")))

    refusal = server.remote("FISSILE_CA_FILE= fissile fn list", check=False)
    assert "is refused: self" in refusal
    assert "FISSILE_CA_FILE" in refusal
    refusal = server.remote("FISSION_URL=${FISSION_URL#https://} fissile fn list", check=False)
    assert "write https://" in refusal

    server.remote("fissile mqt pause --name shout; fissile topic publish words.in --data one")
    # Components find their way back to the bus over TLS too.
    server.kill_bus()
    asyncio.run(publish_over_nats(server, b"two"))
    server.stop()
    # A renewal.
    server.shell(server.block("openssl req"))
    server.start()
    server.remote("fissile mqt resume --name shout")
    words = server.remote("fissile topic read words.out --from-start --count 2 --timeout 60s")
    assert sorted(words.split()) == ["ONE", "TWO"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="install systemd")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / "fissile.service"
    text = (ROOT / "deploy/fissile.service").read_text()
    unit.write_text(text.replace("/opt/fissile/bin/fissile", "/bin/true"))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "fissile.service" not in done.stderr
