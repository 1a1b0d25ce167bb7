"""`make images`, the Compose file and testcontainers, with a real Docker."""

import json
import os

import pytest
import requests
from testcontainers.core.config import ConnectionMode, testcontainers_config

from fissile.api import Fissile
from fissile.testing.container import FissileContainer
from tests.real_node.installation import PATIENCE, patiently
from tests.real_node.rig import docker as dockers
from tests.real_node.rig.images import VERSION

APP = """
from fissile_sdk import App, state
app = App("counter")

@app.get("/count")
def count() -> int:
    return state.add("calls", 1)
"""


@pytest.fixture(scope="module")
def docker(tmp_path_factory):
    with dockers.running(tmp_path_factory.mktemp("docker")) as docker:
        yield docker


@pytest.fixture
def app(tmp_path):
    (tmp_path / "counter.py").write_text(APP)
    return tmp_path / "counter.py"


def test_compose_serves_an_app_and_keeps_its_state(docker, app):
    check = {"start_period": f"{PATIENCE}s", "start_interval": "45s", "timeout": "5m"}
    slow = {"services": {"fissile": {"healthcheck": check}}}
    (override := app.with_name("slow.json")).write_text(json.dumps(slow))
    compose = f"FISSILE_TOKEN=composed docker compose -f deploy/compose.yaml -f {override}"
    api, router = (f"http://127.0.0.1:{docker.tunnel(port)}" for port in (8880, 8888))
    try:
        docker.run(f"{compose} up --build --wait")
        Fissile(api, "composed", router=router).deploy(app)
        assert requests.get(f"{router}/count", timeout=PATIENCE).text == "1"
        docker.run(f"{compose} down && {compose} up --wait")
        assert requests.get(f"{router}/count", timeout=PATIENCE).text == "2"
    finally:
        print(docker.run(f"{compose} logs; {compose} down --volumes").stdout)


def test_testcontainers_runs_an_app(docker, app, monkeypatch):
    docker.run("make images IMAGES=standalone")
    monkeypatch.setenv("DOCKER_HOST", docker.url)
    # It would take this machine for a container of that engine, and dial the bridge's address.
    monkeypatch.setattr(
        testcontainers_config, "connection_mode_override", ConnectionMode.docker_host
    )
    monkeypatch.setattr(testcontainers_config, "tc_host_override", "127.0.0.1")
    # Its image is not at hand.
    monkeypatch.setattr(testcontainers_config, "ryuk_disabled", True)
    monkeypatch.setattr(testcontainers_config, "max_tries", PATIENCE)
    with FissileContainer() as server:
        for url in server.api, server.router:
            assert url.startswith("http://127.0.0.1:")
            port = url.rpartition(":")[2]
            docker.tunnel(port, port)
        server.client().deploy(app)
        assert requests.get(f"{server.router}/count", timeout=PATIENCE).text == "1"


def test_make_images_builds_a_runtime_that_answers(docker):
    """`make test-node IMAGES=...` builds others too."""
    docker.run(f"make images IMAGES='python-env {os.environ.get('IMAGES', '')}'")
    image = f"localhost/fissile/python-env:{VERSION}"
    container = docker.run(f"docker run --detach --publish 8000:8888 {image}").stdout.strip()
    try:
        url = f"http://127.0.0.1:{docker.tunnel(8000)}/healthz"
        patiently(lambda: answers(url))
    finally:
        docker.run(f"docker rm --force {container}")


def answers(url):
    try:
        return requests.get(url, timeout=PATIENCE).ok
    except requests.ConnectionError:
        return False


def test_make_images_builds_the_standalone_image_with_a_compiled_router(docker):
    docker.run("make images IMAGES=standalone")
    found = docker.run(f"docker run --rm localhost/fissile/standalone:{VERSION} check --pre").stdout
    assert "the router is compiled" in found
    assert "nats-server 2.15.3" in found
