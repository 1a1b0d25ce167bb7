import asyncio
import json
import shutil
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fissile_sdk.testing import FakeFissile

from fissile.bus.bus import Bus, BusSettings
from fissile.model.runs import run_name
from fissile.storage.runs import Runs
from tests.support.forked_cli import ForkingPlatform
from tests.workflows import flows


class Stage:
    """Plays one scene of `flows`, through the SDK's handles."""

    def __init__(self, send, folder):
        self._send = send
        self.id = f"run ü/{uuid.uuid4().hex}"
        self.log = folder / "log"
        self.log.touch()
        self.workflow = "plain"

    def play(self, scene, size=0):
        return {"scene": scene, "log": str(self.log), "size": size, "id": self.id}

    def start(self, scene, size=0, workflow="plain"):
        self.workflow = workflow
        return self.do("start", self.play(scene, size))

    def run(self, scene, size=0, workflow="plain"):
        assert self.start(scene, size, workflow) is True
        return self.do("result")

    def do(self, action, data=None):
        return self._send(
            {"workflow": self.workflow, "id": self.id, "action": action, "data": data}
        )

    @property
    def name(self):
        return run_name(f"flows-{self.workflow}", self.id)

    def note(self, what):
        flows.Play(**self.play("")).note(what)

    @property
    def notes(self):
        return self.log.read_text().splitlines()


def post(url, document):
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(document).encode(), headers)
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.loads(response.read() or "null")


def deploy(platform, change=lambda text: text):
    project = platform.folder / "project"
    project.mkdir(exist_ok=True)
    (project / "flows.py").write_text(change(Path(flows.__file__).read_text()))
    shutil.rmtree(project / "__pycache__", ignore_errors=True)
    platform.cli("deploy", project / "flows.py")


@pytest.fixture(scope="package")
def deployed(nats_program, tmp_path_factory):
    folder, env = tmp_path_factory.mktemp("platform"), {"FISSILE_RELEASE_CODE_AFTER": "0.4"}
    with ForkingPlatform(folder, "--nats-server", nats_program, env=env) as platform:
        deploy(platform)
        yield platform
        assert "Traceback" not in platform.log()


@pytest.fixture
def real(deployed, tmp_path):
    stage = Stage(lambda order: post(f"{deployed.router}/do", order), tmp_path)

    async def waiting_for():
        async with Bus.connect(BusSettings(nats_url=deployed.bus_url), asks=False) as bus:
            run = await Runs(bus).read("default", stage.name)
        return [] if run.activation else list(run.open)

    with ThreadPoolExecutor(1) as thread:
        stage.waiting_for = lambda: thread.submit(asyncio.run, waiting_for()).result()
        yield stage


@pytest.fixture
def fake(tmp_path):
    with FakeFissile(flows.app) as fissile:
        stage = Stage(lambda order: json.loads(json.dumps(flows.do(order))), tmp_path)
        stage.waiting_for = lambda: fissile.workflows.of(flows.plain.run(stage.id)).waiting_for
        yield stage


@pytest.fixture(params=["fake", "real"])
def stage(request):
    """The stand-in that users test with must pass what the platform passes."""
    return request.getfixturevalue(request.param)


@pytest.fixture
async def runs(deployed):
    async with Bus.connect(BusSettings(nats_url=deployed.bus_url)) as bus:
        found = Runs(bus)
        found.bus = bus
        yield found
