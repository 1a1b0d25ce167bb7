"""Each broker as a test uses it: its settings, and topics made with the broker's own client."""

import asyncio
import base64
import os
import warnings
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress

import nats

from fissile.storage.lanes.bridges import adapters
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import Message, Subscription
from tests.brokers import amqp_broker
from tests.brokers.servers import PASSWORD, STORAGE_KEY
from tests.support.nats import hold_port

WRONG = "d3JvbmcgcGFzc3dvcmQ="
# Bound and never listening, so it refuses.
_CLOSED = hold_port()
CLOSED_PORT = _CLOSED.getsockname()[1]


class Rig:
    has_headers = True
    # Whether a topic must be made before it is used, and keeps what nobody has subscribed to.
    declares_topics = True
    keeps_history = True
    limits_size = True
    # Whether the broker's own data survives a kill.
    survives_kill = True

    def __init__(self, server):
        self.server = server

    def broker(self, **changes):
        return adapters()[self.kind].load()(Options(self.settings() | changes, {}))

    async def create(self, topic):
        """A broker that has every topic needs nothing."""

    async def send(self, topic, messages):
        async with self.broker().sink(topic) as sink:
            await sink.send([m if isinstance(m, Message) else Message(m) for m in messages])

    async def read(self, topic, count=0):
        """All that the topic holds, once that is at least `count`."""
        found = []
        async with asyncio.timeout(90), aclosing(self.broker().browse(topic, True)) as messages:
            async for message in messages:
                if message:
                    found.append(message)
                elif len(found) >= count:
                    break
        return found


class KafkaRig(Rig):
    kind = "kafka"

    def settings(self, password=PASSWORD, port=None):
        address = f"127.0.0.1:{port or self.server.ports['SASL_PLAINTEXT']}"
        login = {"sasl": "plaintext", "username": "alice", "password": password}
        return {"bootstrapServers": address, **login}

    @asynccontextmanager
    async def admin(self):
        from aiokafka.admin import AIOKafkaAdminClient

        admin = AIOKafkaAdminClient(bootstrap_servers=self.server.address)
        try:
            await admin.start()
            yield admin
        finally:
            await admin.close()

    async def create(self, topic, partitions=1):
        from aiokafka.admin import NewTopic

        async with self.admin() as admin, asyncio.timeout(60):
            await admin.create_topics([NewTopic(topic, partitions, 1)])
            while topic not in await admin.list_topics():  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    async def wait_ready(self):
        """Its port is open before it has joined its own cluster."""
        from aiokafka.errors import KafkaError

        async with asyncio.timeout(120):
            while True:
                with suppress(KafkaError):
                    async with self.admin() as admin:
                        if (await admin.describe_cluster())["brokers"]:
                            return
                await asyncio.sleep(0.1)


class NatsRig(Rig):
    kind = "nats-jetstream"

    def settings(self, password=PASSWORD, port=None):
        url = f"nats://127.0.0.1:{port or self.server.port}"
        return {"natsServer": url, "username": "alice", "password": password}

    @asynccontextmanager
    async def jetstream(self):
        async with await nats.connect(self.server.url, user="alice", password=PASSWORD) as client:
            yield client.jetstream()

    async def create(self, topic):
        async with self.jetstream() as jetstream:
            await jetstream.add_stream(name=topic, subjects=[topic])


class RabbitRig(Rig):
    kind = "rabbitmq"

    def __init__(self, server, queue_type="classic"):
        super().__init__(server)
        self.queue_type = queue_type

    def settings(self, password=PASSWORD, port=None):
        return {"host": f"amqp://alice:{password}@127.0.0.1:{port or self.server.port}/"}

    @contextmanager
    def channel(self):
        import pika

        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            connection = pika.BlockingConnection(pika.URLParameters(self.settings()["host"]))
        with connection:
            yield connection.channel()

    async def create(self, topic, **arguments):
        with self.channel() as channel:
            arguments["x-queue-type"] = self.queue_type
            channel.queue_declare(topic, durable=True, arguments=arguments)


class RedisListRig(Rig):
    kind = "redis"
    has_headers = declares_topics = limits_size = False

    def settings(self, password=PASSWORD, port=None):
        return {"address": f"127.0.0.1:{port or self.server.port}", "password": password}

    def client(self):
        import redis

        return redis.Redis("127.0.0.1", self.server.port, password=PASSWORD, protocol=2)


class RedisStreamRig(RedisListRig):
    kind = "redis-streams"
    has_headers = True


class MqttRig(Rig):
    kind = "mqtt"
    declares_topics = keeps_history = survives_kill = False

    def __init__(self, server):
        super().__init__(server)
        self._seen = {}

    def settings(self, password=PASSWORD, port=None):
        url = f"mqtt://127.0.0.1:{port or self.server.port}"
        return {"url": url, "username": "alice", "password": password}

    def _session(self, topic):
        return self.broker().source(Subscription(topic, f"rig-{topic}", False, False))

    async def create(self, topic):
        """A session keeps what `read` returns."""
        self._seen[topic] = []
        async with self._session(topic):
            pass

    async def read(self, topic, count=0):
        seen = self._seen[topic]
        async with asyncio.timeout(90), self._session(topic) as source:
            while (found := await source.receive(500)) or len(seen) < count:
                seen += found
                await source.settle(found)
        return list(seen)


class ServiceBusRig(Rig):
    kind = "azure-servicebus"

    def settings(self, password=amqp_broker.KEY, port=None):
        return {
            "connection": f"Endpoint=sb://127.0.0.1:{port or self.server.port};"
            f"SharedAccessKeyName=k;SharedAccessKey={password};UseDevelopmentEmulator=true"
        }


class StorageRig(Rig):
    kind = "azure-storage-queue"
    has_headers = False
    survives_kill = False

    def settings(self, password=STORAGE_KEY, port=None):
        return {
            "connection": f"AccountName=tests;AccountKey={password};"
            f"QueueEndpoint=http://127.0.0.1:{port or self.server.port}/tests"
        }

    def queue(self, topic):
        from azure.storage.queue.aio import QueueClient

        return QueueClient.from_connection_string(self.settings()["connection"], topic)

    async def create(self, topic):
        async with self.queue(topic) as queue:
            await queue.create_queue()

    async def read(self, topic, count=0):
        if count <= 32:
            return await super().read(topic, count)
        # A peek sees no further, so these are taken out of sight.
        async with self.queue(topic) as queue:
            pages = queue.receive_messages(messages_per_page=32, visibility_timeout=600)
            return [Message(base64.b64decode(each.content)) async for each in pages]


class Given:
    """Microsoft's own service, by a connection string. Its `server` is that string."""

    def settings(self, password=None, port=None):
        if password or port:
            import pytest

            pytest.skip("only a local broker is given wrong settings")
        return {"connection": self.server}


class GivenStorageRig(Given, StorageRig):
    pass


class GivenServiceBusRig(Given, ServiceBusRig):
    async def create(self, topic):
        from azure.servicebus.aio.management import ServiceBusAdministrationClient

        async with ServiceBusAdministrationClient.from_connection_string(self.server) as admin:
            await admin.create_queue(
                topic,
                requires_session="sessions" in topic,
                lock_duration="PT5S",
                auto_delete_on_idle="PT10M",
            )


def unique(stem="t"):
    return f"{stem}-{os.urandom(5).hex()}"
