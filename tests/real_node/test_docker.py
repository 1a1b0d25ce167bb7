"""`make images`, with a real Docker."""

import pytest

from tests.real_node.rig import docker as dockers
from tests.real_node.rig.images import VERSION


@pytest.fixture(scope="module")
def docker(tmp_path_factory):
    with dockers.running(tmp_path_factory.mktemp("docker")) as docker:
        yield docker


def test_make_images_builds_the_standalone_image_with_a_compiled_router(docker):
    docker.run("make images IMAGES=standalone")
    found = docker.run(f"docker run --rm localhost/fissile/standalone:{VERSION} check --pre").stdout
    assert "the router is compiled" in found
    assert "nats-server 2.15.3" in found
