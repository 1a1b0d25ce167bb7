"""One Fissile for all of these tests, and a namespace for each."""

import pytest

from fissile.api import Fissile
from tests.cli.fixtures import cli, namespace, offline  # noqa: F401
from tests.support.forked_cli import ForkingPlatform
from tests.telemetry.test_exporting import Collector


@pytest.fixture(scope="package")
def collector():
    with Collector() as collector, collector.listening():
        yield collector


@pytest.fixture(scope="package")
def cli_platform(nats_program, tmp_path_factory, collector):
    env = {
        "FISSILE_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
        "FISSILE_OTLP_HEADERS": "api-key=a%20b",
    }
    folder = tmp_path_factory.mktemp("graphs")
    with ForkingPlatform(folder, "--nats-server", nats_program, env=env) as platform:
        yield platform


@pytest.fixture
def fissile(cli, cli_platform, namespace):  # noqa: F811
    return Fissile(cli_platform.api, cli_platform.token, namespace=namespace)
