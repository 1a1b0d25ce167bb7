import asyncio
import os
from contextlib import closing, contextmanager, suppress
from urllib.error import HTTPError

import pytest

from tests.brokers import debian_servers, rigs, servers
from tests.brokers.support import Bridged
from tests.support.nats import NatsServer


@contextmanager
def running(kind, folder):
    try:
        server = kind(folder)
    except servers.Missing as missing:
        pytest.skip(str(missing))
    with closing(server):
        yield server.start()


@pytest.fixture(scope="package")
def kafka(tmp_path_factory):
    with running(servers.KafkaServer, tmp_path_factory.mktemp("kafka")) as server:
        rig = rigs.KafkaRig(server)
        asyncio.run(rig.wait_ready())
        yield rig


@pytest.fixture(scope="package")
def jetstream(nats_program, tmp_path_factory):
    login = ("--user", "alice", "--pass", servers.PASSWORD)
    server = NatsServer(nats_program, tmp_path_factory.mktemp("outside"), *login).start()
    yield rigs.NatsRig(server)
    server.kill()


@pytest.fixture(scope="package")
def local_service_bus(tmp_path_factory):
    with running(servers.AmqpBroker, tmp_path_factory.mktemp("amqp")) as server:
        yield rigs.ServiceBusRig(server)


@pytest.fixture(scope="package")
def local_storage(tmp_path_factory):
    with running(servers.Azurite, tmp_path_factory.mktemp("azurite")) as server:
        yield rigs.StorageRig(server)


@pytest.fixture(scope="package")
def rabbitmq(tmp_path_factory):
    with running(debian_servers.RabbitServer, tmp_path_factory.mktemp("rabbitmq")) as server:
        yield rigs.RabbitRig(server)


@pytest.fixture
def quorum(rabbitmq):
    return rigs.RabbitRig(rabbitmq.server, "quorum")


@pytest.fixture(scope="package")
def redis_lists(tmp_path_factory):
    with running(debian_servers.RedisServer, tmp_path_factory.mktemp("redis")) as server:
        yield rigs.RedisListRig(server)


@pytest.fixture
def redis_streams(redis_lists):
    return rigs.RedisStreamRig(redis_lists.server)


@pytest.fixture(scope="package")
def mqtt(tmp_path_factory):
    with running(debian_servers.Mosquitto, tmp_path_factory.mktemp("mosquitto")) as server:
        yield rigs.MqttRig(server)


@pytest.fixture
def service_bus(request):
    if given := os.environ.get("FISSILE_TEST_SERVICE_BUS"):
        return rigs.GivenServiceBusRig(given)
    return request.getfixturevalue("local_service_bus")


@pytest.fixture
def storage(request):
    if given := os.environ.get("FISSILE_TEST_STORAGE_QUEUE"):
        return rigs.GivenStorageRig(given)
    return request.getfixturevalue("local_storage")


@pytest.fixture(
    params=[
        "kafka",
        "jetstream",
        "service_bus",
        "storage",
        "rabbitmq",
        "quorum",
        "redis_lists",
        "redis_streams",
        "mqtt",
    ]
)
def rig(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def bridged(platform):
    """`bridged(rig)` is a flow. Its trigger ends with the test, and stops polling."""
    flows = []

    def make(rig, stem="flow"):
        flows.append(Bridged(platform, rig, stem))
        return flows[-1]

    yield make
    for flow in flows:
        with suppress(HTTPError):
            flow.delete()
