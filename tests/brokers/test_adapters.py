"""What only one broker has."""

import base64
import json
import os
import time
from datetime import UTC, datetime

import nats
import nkeys
import pika
import pytest
from aiohttp import web
from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewTopic
from aiokafka.consumer.fetcher import PartitionRecords
from nats.aio.client import RawCredentials

from fissile.model.errors import Invalid
from fissile.triggers.bridge.translation import to_envelope, to_message
from fissile.triggers.brokers.jetstream import OutsideJetStream
from fissile.triggers.brokers.kafka import Kafka
from fissile.triggers.brokers.mqtt_client import MqttServer
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import BrokerError, Message
from fissile.triggers.brokers.service_bus import ServiceBus
from fissile.triggers.brokers.storage_queue import StorageQueue
from tests.brokers import amqp_broker
from tests.brokers.rigs import CLOSED_PORT, WRONG, RabbitRig, RedisListRig, unique
from tests.brokers.servers import PASSWORD, STORAGE_KEY
from tests.brokers.test_contract import subscription, take
from tests.support.nats import NatsServer
from tests.support.waiting import until


def secured(kafka, listener, **settings):
    address = f"127.0.0.1:{kafka.server.ports[listener]}"
    login = {"username": "alice", "password": PASSWORD}
    return Kafka(Options({"bootstrapServers": address} | login | settings, {}))


async def test_kafka_takes_scram_tls_and_client_certificates(kafka):
    topic = unique()
    await kafka.create(topic)
    pem, key = kafka.server.certificate.read_text(), kafka.server.key.read_text()
    brokers = [
        secured(kafka, "SASL_PLAINTEXT", sasl="scram_sha256"),
        secured(kafka, "SASL_SSL", sasl="scram_sha512", tls="enable", ca=pem),
        secured(kafka, "SASL_SSL", sasl="plaintext", tls="enable", unsafeSsl="true"),
        secured(kafka, "SSL", tls="enable", ca=pem, cert=pem, key=key),
        secured(kafka, "SSL", caCert=pem, userCert=pem, userKey=key),
    ]
    for broker in brokers:
        async with broker.sink(topic) as sink:
            await sink.send([Message(b"hello")])
    assert len(await kafka.read(topic)) == len(brokers)

    for reason, broker in [
        ("AccessDenied", secured(kafka, "SASL_PLAINTEXT", sasl="scram_sha256", password=WRONG)),
        ("BrokerUnreachable", secured(kafka, "SASL_SSL", sasl="plaintext", tls="enable")),
        ("BrokerUnreachable", secured(kafka, "SSL", ca=pem)),
    ]:
        with pytest.raises(BrokerError) as failure:
            async with broker.sink(topic):
                pass
        assert failure.value.reason == reason


async def test_kafka_reads_compressed_batches_and_no_aborted_transaction(kafka):
    topic, codecs = unique(), ("gzip", "snappy", "lz4", "zstd")
    await kafka.create(topic)
    server = {"bootstrap_servers": kafka.server.address}
    for codec in codecs:
        async with AIOKafkaProducer(**server, compression_type=codec) as producer:
            await producer.send_and_wait(topic, codec.encode() * 500)
    async with AIOKafkaProducer(**server, transactional_id=topic) as producer:
        await producer.begin_transaction()
        await producer.send_and_wait(topic, b"aborted")
        await producer.abort_transaction()
        async with producer.transaction():
            await producer.send_and_wait(topic, b"committed")
    async with kafka.broker(offsetResetPolicy="earliest").source(subscription(topic)) as source:
        found = await take(source, 5)

        async def has_no_lag():
            return await source.receive(10) == [] and await source.lag() == 0

        await until(has_no_lag)
    assert [each.body for each in found] == [*(c.encode() * 500 for c in codecs), b"committed"]


async def test_service_bus_renews_locks_and_reads_a_subscription(local_service_bus):
    rig, topic = local_service_bus, unique("brief")
    await rig.send(topic, [Message(b"slow", headers=[("Content-Type", "text/plain")])])
    async with rig.broker(subscriptionName="all").source(subscription(topic)) as source:
        [message] = await take(source, 1, settle=False)
        first = message.handle.locked_until_utc
        await until(lambda: time.time() > first.timestamp() + 0.1)
        assert message.handle.locked_until_utc > first
        await source.settle([message])
    assert ("Content-Type", "text/plain") in message.headers
    assert await rig.read(topic) == []


@pytest.fixture
async def token_requests(monkeypatch):
    """A managed identity as App Service offers it, which leaves the SDK nothing to probe."""
    asked = []

    async def issue(request):
        asked.append(dict(request.query))
        expires = str(int(time.time()) + 3600)
        token = {"access_token": amqp_broker.IDENTITY_TOKEN, "expires_on": expires}
        return web.json_response(token | {"resource": request.query["resource"]})

    application = web.Application()
    application.router.add_get("/token", issue)
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    monkeypatch.setenv("IDENTITY_ENDPOINT", f"http://127.0.0.1:{runner.addresses[0][1]}/token")
    monkeypatch.setenv("IDENTITY_HEADER", "local")
    monkeypatch.delenv("IDENTITY_SERVER_THUMBPRINT", raising=False)
    yield asked
    await runner.cleanup()


async def test_service_bus_takes_a_managed_identity(local_service_bus, token_requests):
    queue, host = unique(), f"127.0.0.1:{local_service_bus.server.port}"
    settings = {"namespace": host, "identity": "managed", "clientId": "me", "tls": "disable"}
    async with ServiceBus(Options(settings, {})).sink(queue) as sink:
        await sink.send([Message(b"hello")])
    assert [message.body for message in await local_service_bus.read(queue)] == [b"hello"]
    asked = token_requests[0]
    assert (asked["client_id"], asked["resource"].rstrip("/")) == (
        "me",
        "https://servicebus.azure.net",
    )


async def test_a_storage_queue_takes_fissions_keys_and_plain_text(local_storage):
    name, endpoint = unique(), f"http://127.0.0.1:{local_storage.server.port}/tests"
    await local_storage.create(name)
    async with local_storage.queue(name) as queue:
        for text in ('{"not": "base64"}', base64.b64encode(b"\xff").decode()):
            await queue.send_message(text)
    secret = {"AZURE_STORAGE_ACCOUNT_NAME": b"tests", "key": STORAGE_KEY.encode()}
    broker = StorageQueue(Options({"endpoint": endpoint}, secret))
    async with broker.source(subscription(name)) as source:
        assert [each.body for each in await take(source, 2)] == [b'{"not": "base64"}', b"\xff"]


async def test_kafka_passes_a_control_batch_that_compaction_emptied(kafka, monkeypatch):
    topic = unique()
    cleaning = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}
    cleaning |= {"segment.ms": "1", "delete.retention.ms": "0"}
    async with kafka.admin() as admin:
        await admin.create_topics([NewTopic(topic, 1, 1, topic_configs=cleaning)])
    server = {"bootstrap_servers": kafka.server.address}
    async with AIOKafkaProducer(**server, transactional_id=topic) as first:
        await first.begin_transaction()
        await first.send_and_wait(topic, b"old", b"key")
        # Its successor aborts that under a new epoch, which the cleaner keeps in an empty batch.
        async with AIOKafkaProducer(**server, transactional_id=topic):
            pass

    markers = []
    ours = PartitionRecords._contains_abort_marker

    def watched(records, batch):
        held = list(batch)
        markers.append(len(held))
        return ours(records, iter(held))

    monkeypatch.setattr(PartitionRecords, "_contains_abort_marker", watched)

    async def read_past_an_empty_one():
        await kafka.send(topic, [Message(b"new", key=b"key")])
        markers.clear()
        return (found := await kafka.read(topic, 1)) and markers == [0] and found

    assert (await until(read_past_an_empty_one, timeout=45))[-1].body == b"new"


async def test_service_bus_sends_singly_where_a_batch_is_refused(local_service_bus):
    queue, bodies = unique("partitioned"), [b"%d" % number for number in range(6)]
    async with local_service_bus.broker().sink(queue) as sink:
        for start in (0, 3):
            await sink.send([Message(body, body.decode()) for body in bodies[start : start + 3]])
    assert [message.body for message in await local_service_bus.read(queue)] == bodies


@pytest.mark.parametrize("rig", ["rabbitmq", "redis_lists", "redis_streams", "mqtt"], indirect=True)
async def test_tls_checks_the_server_and_shows_a_client_certificate(rig):
    topic, pem = unique(), rig.server.certificate.read_text()
    await rig.create(topic)
    secured = rig.settings(port=rig.server.ports["tls"])
    proof = {"cert": pem, "key": rig.server.key.read_text()}
    sent = [b"x" * 100_000, *(b"%d" % number for number in range(300))]
    broker = rig.broker(**secured, **proof, ca=pem)
    async with broker.source(subscription(topic)) as source, broker.sink(topic) as sink:
        await sink.send([Message(body) for body in sent])
        assert [message.body for message in await take(source, len(sent))] == sent
    with pytest.raises(BrokerError, match="CERTIFICATE_VERIFY_FAILED"):
        await rig.broker(**secured, **proof).sink(topic).__aenter__()


async def test_rabbitmq_delivers_odd_properties_and_takes_them_back(rabbitmq):
    topic = unique()
    await rabbitmq.create(topic)
    headers = {"CC": ["none"], "Nested": {"a": [1, b"b"]}, "When": datetime(2020, 1, 1, tzinfo=UTC)}
    properties = pika.BasicProperties("text/csv", correlation_id=b"\xff", headers=headers)
    with rabbitmq.channel() as channel:
        for _ in range(2):
            channel.basic_publish("", topic, b"twin", properties)
    async with rabbitmq.broker().source(subscription(topic)) as source:
        first, second = map(to_envelope, await take(source, 2))
        assert first.id != second.id
        wanted = {"Content-Type": "text/csv", "X-Correlation-Id-Base64": "/w=="}
        assert (wanted | {"Nested": '{"a":[1,"b"]}'}).items() <= first.headers.items()
        await rabbitmq.send(topic, [to_message(first)])
        assert ("Content-Type", "text/csv") in (await take(source, 1))[0].headers


async def test_rabbitmq_confirms_nothing_that_it_did_not_keep(rabbitmq):
    topic = unique()
    await rabbitmq.create(topic, **{"x-max-length": 1, "x-overflow": "reject-publish"})
    with pytest.raises(BrokerError, match="max-length"):
        await rabbitmq.send(topic, [b"a", b"b"])

    async def send_after_deletion():
        async with rabbitmq.broker().sink(topic) as sink:
            with rabbitmq.channel() as channel:
                channel.queue_delete(topic)
            await sink.send([Message(b"c")])

    with pytest.raises(BrokerError, match="has no queue"):
        await send_after_deletion()


async def test_a_redis_entry_without_a_body_is_json_and_a_wrong_type_is_named(redis_streams):
    topic = unique()
    redis_streams.client().xadd(topic, {"sku": "é", "photo": b"\xff"})
    [message] = await redis_streams.read(topic, 1)
    assert json.loads(message.body) == {"sku": "é", "photo-Base64": "/w=="}
    with pytest.raises(Invalid, match="redis-streams for streams"):
        await RedisListRig(redis_streams.server).read(topic)


async def test_mqtt_takes_wildcards_and_retained_messages_and_names_a_refusal(mqtt):
    root = unique()
    async with MqttServer(Options(mqtt.settings(), {})).connect(root) as connection:
        connection.client.publish(f"{root}/a/state", b"retained", 1, retain=True)
        await connection.until(lambda: connection.unconfirmed)
    async with mqtt.broker().source(subscription(f"{root}/+/#", earliest=True)) as source:
        await mqtt.send(f"{root}/b/c/d", [b"live"])
        found = [(each.body, each.facts["Topic"]) for each in await take(source, 2)]
    assert found == [(b"retained", f"{root}/a/state"), (b"live", f"{root}/b/c/d")]
    with pytest.raises(BrokerError) as failure:
        await mqtt.send("forbidden", [b"no"])
    assert failure.value.reason == "AccessDenied"


def key_pair(prefix):
    return nkeys.from_seed(bytearray(nkeys.encode_seed(os.urandom(32), prefix)))


def signed(issuer, subject, **claims):
    """A JWT as `nsc` makes it."""

    def encoded(raw):
        return base64.urlsafe_b64encode(raw).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": 1}
    parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, body | {"nats": claims | {"version": 2}})
    text = b".".join(encoded(json.dumps(part).encode()) for part in parts)
    return (text + b"." + encoded(issuer.sign(text))).decode()


async def test_nats_takes_a_credentials_file(nats_program, tmp_path):
    operator = key_pair(nkeys.PREFIX_BYTE_OPERATOR)
    system, account = (key_pair(nkeys.PREFIX_BYTE_ACCOUNT) for _ in range(2))
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = unlimited | dict.fromkeys(("conn", "disk_storage", "streams", "consumer"), -1)
    accounts = {
        system.public_key.decode(): signed(operator, system, type="account"),
        account.public_key.decode(): signed(operator, account, type="account", limits=limits),
    }
    (tmp_path / "operator.conf").write_text(
        f'operator: "{signed(operator, operator, type="operator")}"\n'
        f"system_account: {system.public_key.decode()}\n"
        f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts)}\n"
        f'jetstream {{ store_dir: "{tmp_path}" }}\n'
    )

    def credentials(issuer):
        user = key_pair(nkeys.PREFIX_BYTE_USER)
        jwt = signed(issuer, user, type="user", **unlimited)
        blocks = (("NATS USER JWT", jwt), ("USER NKEY SEED", user.seed.decode()))
        return "".join(
            f"-----BEGIN {n}-----\n{text}\n------END {n}------\n\n" for n, text in blocks
        )

    def broker(text):
        return OutsideJetStream(Options({"natsServer": server.url}, {"creds": text.encode()}))

    server = NatsServer(nats_program, tmp_path, "-c", tmp_path / "operator.conf").start()
    try:
        good = credentials(account)
        async with await nats.connect(server.url, user_credentials=RawCredentials(good)) as client:
            await client.jetstream().add_stream(name="orders", subjects=["orders"])
        as_saved_on_windows = broker("\ufeff" + good.replace("\n", "\r\n"))
        async with as_saved_on_windows.source(subscription("orders")) as source:
            async with broker(good).sink("orders") as sink:
                await sink.send([Message(b"hello")])
            assert [each.body for each in await take(source, 1)] == [b"hello"]
        with pytest.raises(BrokerError, match="refused access"):
            await broker(credentials(key_pair(nkeys.PREFIX_BYTE_ACCOUNT))).sink("a").__aenter__()
        with pytest.raises(Invalid, match=r"\.creds file"):
            broker("some other text")
    finally:
        server.kill()


async def test_a_rabbitmq_stream_is_refused_before_any_message(rabbitmq):
    name = unique()
    await RabbitRig(rabbitmq.server, "stream").create(name)
    with pytest.raises(Invalid, match=f"{rabbitmq.server.port} is a stream"):
        async with rabbitmq.broker().source(subscription(name)):
            pass


async def test_what_redis_refuses_is_told_with_its_address_and_the_fix(redis_lists):
    port = redis_lists.server.port
    with pytest.raises(Invalid, match=f"{port} has no such database; lower databaseIndex"):
        async with redis_lists.broker(databaseIndex="99").sink(unique()):
            pass
    with redis_lists.client() as client:
        client.replicaof("127.0.0.1", CLOSED_PORT)
        try:
            with pytest.raises(BrokerError, match=f"{port} refused .* address of its primary"):
                await redis_lists.send(unique(), [b"x"])
        finally:
            client.replicaof("NO", "ONE")


async def test_mqtt_names_the_topic_that_it_refuses(mqtt):
    with pytest.raises(BrokerError, match="refused access for a message to 'forbidden'"):
        await mqtt.send("forbidden", [b"x"])


async def test_mqtt_suspects_another_client_when_a_session_is_taken_over(mqtt):
    broker, reader = mqtt.broker(), subscription(unique())

    async def read_beside_a_twin():
        async with broker.source(reader) as source, broker.source(reader):
            await take(source, 1)

    with pytest.raises(BrokerError, match="no other client has the trigger's clientId"):
        await read_beside_a_twin()
