"""`FissileContainer` with a stand-in for Docker, which runs the image's command as a process."""

import subprocess
from types import SimpleNamespace

import pytest
from testcontainers.core import container as library
from testcontainers.core.config import ConnectionMode

from fissile.api import Fissile, FissileError
from fissile.home import read_server
from fissile.testing import Platform
from fissile.testing.container import FissileContainer
from tests.cli.test_python_client import function


class Engine:
    """It is also its only container."""

    id = short_id = "only"
    client = SimpleNamespace(close=lambda: None)

    def __init__(self, folder):
        self.folder = folder

    def create(self, image, command, environment, ports, **rest):
        self.platform = Platform(self.folder, env=environment)
        self.exposed = ports
        on_loopback = [word.replace("0.0.0.0", "127.0.0.1") for word in command]
        free_ports = [f"--{name}-port=0" for name in ("router", "api", "nats", "internal")]
        self.command = self.platform.command(*on_loopback, *free_ports)
        return self

    def start(self, container):
        with (self.folder / "output").open("wb") as output:
            self.platform.process = subprocess.Popen(
                self.command, env=self.platform.env, stdout=output, stderr=output
            )

    def reload(self):
        self.status = "running" if self.platform.process.poll() is None else "exited"

    def exec_run(self, command):
        return SimpleNamespace(exit_code=self.platform.cli(*command[1:], check=False).returncode)

    def logs(self, stdout=True, stderr=True):
        return (self.folder / "output").read_bytes() if stderr else b""

    def remove(self, **how):
        self.platform.stop()

    def get_connection_mode(self):
        return ConnectionMode.docker_host

    def host(self):
        return "127.0.0.1"

    def port(self, container, port):
        assert str(port) in self.exposed
        server = read_server(self.platform.home)
        return {8880: server.api, 8888: server.router}[port].rpartition(":")[2]


@pytest.fixture(autouse=True)
def engine(tmp_path, monkeypatch):
    monkeypatch.setattr(library, "DockerClient", lambda: Engine(tmp_path))
    monkeypatch.setattr(library.c, "ryuk_disabled", True)


def test_its_client_reaches_the_container_whatever_the_variables_name(monkeypatch):
    for name in ("FISSION_URL", "FISSION_ROUTER", "FISSILE_TOKEN"):
        monkeypatch.setenv(name, "of the user's own server")
    with FissileContainer() as server:
        client = server.client()
        runtime = {"version": 3, "runtime": {"image": "fission/python-env"}}
        client.apply({"kind": "Environment", "metadata": {"name": "python"}, "spec": runtime})
        client.apply(*function("hello", "def main():\n    return 'hello'\n"))
        assert client.invoke("hello").text == "hello"
        with pytest.raises(FissileError, match="token"):
            Fissile(server.api, "another").delayed()


def test_a_container_that_exits_gives_its_output():
    with pytest.raises(RuntimeError, match=r"(?s)exited.*--no-such-flag"):
        FissileContainer("image", "--no-such-flag").start()
