import signal
from contextlib import ExitStack

import hypothesis
import pytest

from fissile.bus.bus import Bus, BusSettings
from fissile.supervisor.nats_program import find
from tests.support.forked_cli import ForkingPlatform
from tests.support.nats import NatsCluster, NatsServer

# A busy machine must not fail a property.
hypothesis.settings.register_profile(
    "untimed", deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("untimed")

pytest_plugins = ["tests.support.flow", "tests.support.suite"]
# They need `make test-node`.
collect_ignore = ["real_node"]

# The platforms that are in use now, whose logs a failure shows.
_platforms = []

# A shell's background job ignores Ctrl-C, and so would every process that a test sends it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def nats_program():
    return find().path


@pytest.fixture
def nats_server(nats_program, tmp_path_factory):
    server = NatsServer(nats_program, tmp_path_factory.mktemp("nats")).start()
    yield server
    server.kill()


@pytest.fixture
def nats_cluster(nats_program, tmp_path_factory):
    cluster = NatsCluster(nats_program, tmp_path_factory.mktemp("cluster"))
    try:
        yield cluster.start()
    finally:
        cluster.stop()


@pytest.fixture
def connect(nats_server):
    """`async with connect("name") as bus` gives a component a connection of its own."""
    return lambda name: Bus.connect(BusSettings(nats_url=nats_server.url, name=name))


@pytest.fixture
async def bus(connect):
    async with connect("test") as bus:
        yield bus


@pytest.fixture(scope="module")
def platform(nats_program, tmp_path_factory):
    """A running Fissile that a module's tests share. It has an environment named `python`."""
    folder = tmp_path_factory.mktemp("platform")
    with ForkingPlatform(folder, "--nats-server", nats_program) as platform:
        _platforms.append(platform)
        platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
        yield platform
        _platforms.remove(platform)


@pytest.fixture
def start_platform(nats_program, tmp_path_factory):
    """`start_platform(*flags, env={...})` gives a test an empty Fissile of its own."""
    with ExitStack() as stack:

        def start(*flags, env=None):
            folder = tmp_path_factory.mktemp("platform")
            platform = ForkingPlatform(folder, "--nats-server", nats_program, *flags, env=env)
            _platforms.append(platform)
            stack.callback(_platforms.remove, platform)
            return stack.enter_context(platform)

        yield start


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for platform in _platforms:
            report.sections.append(
                (f"Log of Fissile in {platform.folder}", platform.log()[-20000:])
            )
    return report
