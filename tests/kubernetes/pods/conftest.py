"""Functions and builds in pods, on one Fissile, a real control plane and the test node."""

import pytest

from tests.controller.harness import environment
from tests.kubernetes.conftest import running_node
from tests.kubernetes.pods.rig import Rig, fissile_with_pods


@pytest.fixture(scope="package")
def node(own_control_plane, nats_program, tmp_path_factory):
    with running_node(own_control_plane, nats_program, tmp_path_factory) as node:
        yield node


@pytest.fixture(scope="package")
def platform(control_plane, node, nats_program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("platform")
    with fissile_with_pods(control_plane, node, folder, "--nats-server", nats_program) as platform:
        yield platform


@pytest.fixture
async def rig(platform, control_plane):
    async with Rig.open(platform, control_plane) as rig:
        await rig.apply(environment(poolsize=2, terminationGracePeriod=20))
        yield rig
    # pytest shows it only if the test has failed.
    print(platform.log()[-5000:])
