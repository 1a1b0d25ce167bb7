"""What each broker does to a reader that is paused, slow or away, and what we report of it."""

import asyncio

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete

from fissile.triggers.brokers import mqtt as mqtt_adapter
from fissile.triggers.brokers.protocol import BrokerError
from tests.brokers import debian_servers
from tests.brokers.conftest import running
from tests.brokers.rigs import MqttRig, unique
from tests.brokers.test_contract import has_lag, subscription, take
from tests.support.waiting import eventually, until


def numbered(start, end):
    return [b"%d" % number for number in range(start, end)]


async def bodies(source, count):
    return [message.body for message in await take(source, count)]


async def idle_until(source, condition):
    async def step():
        assert await source.idle(0) == []
        return condition()

    await until(step)


async def expire_group(kafka, group):
    """What `offsets.retention.minutes` does, without the wait of a minute."""
    from aiokafka.protocol.admin import DeleteGroupsRequest

    async def deleted():
        async with kafka.admin() as admin:
            await admin._send_request(DeleteGroupsRequest([group]))
            return not await admin.list_consumer_group_offsets(group)

    await until(deleted)


async def delete_records(kafka, topic, before):
    async with kafka.admin() as admin:
        await admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(before)})


async def test_kafka_goes_on_after_its_group_expired_and_counts_what_retention_took(kafka):
    topic = unique()
    await kafka.create(topic)
    await kafka.send(topic, [b"before the trigger"])
    reader = subscription(topic)
    async with kafka.broker().source(reader) as source:
        await kafka.send(topic, numbered(1, 4))
        await take(source, 3)
    await kafka.send(topic, numbered(4, 8))
    await expire_group(kafka, reader.name)
    async with kafka.broker().source(reader) as source:
        assert await bodies(source, 4) == numbered(4, 8)
    assert not reader.checkpoint.last_drop

    await kafka.send(topic, numbered(8, 20))
    await expire_group(kafka, reader.name)
    await delete_records(kafka, topic, 13)
    async with kafka.broker().source(reader) as source:
        assert reader.checkpoint.dropped == 5
        await delete_records(kafka, topic, 15)
        await idle_until(source, lambda: reader.checkpoint.dropped == 7)
        assert await bodies(source, 5) == numbered(15, 20)
    assert "retention.ms" in reader.checkpoint.last_drop


async def test_kafka_reads_a_new_partition_and_a_remade_topic_from_the_start(kafka):
    topic = unique()
    await kafka.create(topic)
    await kafka.send(topic, numbered(0, 3))
    reader = subscription(topic)
    async with kafka.broker().source(reader):
        pass
    async with kafka.admin() as admin:
        await admin.delete_topics([topic])

        async def is_gone():
            return topic not in await admin.list_topics()

        await until(is_gone)
        await expire_group(kafka, reader.name)
        await kafka.create(topic)
        await kafka.send(topic, numbered(0, 10))
        await admin.create_partitions({topic: NewPartitions(2)})

        async def has_grown():
            return len((await admin.describe_topics([topic]))[0]["partitions"]) == 2

        await until(has_grown)
    await kafka.send(topic, numbered(10, 40))
    async with kafka.broker().source(reader) as source:
        assert set(await bodies(source, 40)) == set(numbered(0, 40))


async def test_nats_goes_on_after_its_consumer_was_removed_and_counts_what_limits_took(jetstream):
    topic = unique()
    reader = subscription(topic)
    async with jetstream.jetstream() as context:
        await context.add_stream(name=topic, subjects=[topic], max_msgs=10)
        async with jetstream.broker().source(reader) as source:
            await jetstream.send(topic, numbered(0, 3))
            await take(source, 3)
        await context.delete_consumer(topic, reader.name)
    await jetstream.send(topic, numbered(3, 6))
    async with jetstream.broker().source(reader) as source:
        assert await bodies(source, 3) == numbered(3, 6)
        assert not reader.checkpoint.last_drop
        await jetstream.send(topic, numbered(6, 20))
        assert await bodies(source, 10) == numbered(10, 20)
        assert reader.checkpoint.dropped == 4
        await jetstream.send(topic, numbered(20, 35))
        await idle_until(source, lambda: reader.checkpoint.dropped == 9)


@pytest.mark.parametrize("rig", ["rabbitmq", "quorum"], indirect=True)
async def test_rabbitmq_is_never_sent_more_than_there_is_room_for(rig):
    topic = unique()
    await rig.create(topic)
    await rig.send(topic, numbered(0, 400))
    found = []
    async with rig.broker().source(subscription(topic)) as source:
        for room in (300, 1, 1, 7):
            wanted = len(found) + room
            while room := wanted - len(found):
                if batch := await source.receive(room):
                    assert len(batch) <= room
                    found += batch
                    await source.settle(batch)
            assert await source.idle(0) == []
        assert await source.lag() == 400 - len(found)
    assert [message.body for message in found] == numbered(0, 309)


async def test_rabbitmq_messages_that_expire_during_a_pause_are_counted(rabbitmq):
    topic = unique()
    await rabbitmq.create(topic, **{"x-message-ttl": 2500})
    reader = subscription(topic)
    # The first connection tries the queue out. This is a later one.
    async with rabbitmq.broker().source(reader):
        pass
    await rabbitmq.send(topic, numbered(0, 6))
    async with rabbitmq.broker().source(reader) as source:
        await idle_until(source, lambda: reader.checkpoint.dropped == 6)
    assert "message-ttl" in reader.checkpoint.last_drop


@pytest.mark.parametrize("rig", ["rabbitmq", "quorum"], indirect=True)
async def test_a_pause_longer_than_rabbitmqs_consumer_timeout_repeats_nothing(
    bridged, rig, platform
):
    flow = (await bridged(rig).topics()).function("return text()")
    flow.connect().ready()
    flow.patch(paused=True)
    await rig.send(flow.input, numbered(0, 50))

    # A consumer that does hold a message shows when the timeout has passed.
    witness = unique()
    await rig.create(witness)
    await rig.send(witness, [b"held"])

    async def hold():
        async with rig.broker().source(subscription(witness)) as source, asyncio.timeout(60):
            while True:
                await source.receive(100)

    with pytest.raises(Exception, match=r"timed out|cancelled"):
        await hold()
    activity = flow.activity()
    assert activity["lag"] + activity["backlog"] == 50
    flow.patch(paused=False)
    assert sorted(await flow.answers(50)) == sorted(numbered(0, 50))
    assert f"{flow.name}: " not in platform.log()


async def test_a_redis_list_gets_back_the_batch_that_a_trigger_leaves(redis_lists):
    topic = unique()
    await redis_lists.send(topic, numbered(0, 10))
    reader = subscription(topic)
    async with redis_lists.broker().source(reader) as old:
        stale = await old.receive(3)
        async with redis_lists.broker().source(reader) as new:
            await new.settle(await new.receive(3))
            assert [each.body for each in await new.receive(4)] == numbered(3, 7)
        await old.settle(stale)
        assert await old.lag() == 7
    await redis_lists.broker().unsubscribe(reader)
    client = redis_lists.client()
    assert client.keys(f"{topic}*") == [topic.encode()]
    assert client.lrange(topic, 0, -1) == numbered(3, 10)


async def test_a_redis_at_maxmemory_is_still_drained(redis_lists):
    topic, client = unique(), redis_lists.client()
    await redis_lists.send(topic, numbered(0, 5))
    client.config_set("maxmemory", 1)
    try:
        with pytest.raises(BrokerError, match="maxmemory"):
            await redis_lists.send(topic, [b"more"])
        async with redis_lists.broker().source(subscription(topic)) as source:
            assert await bodies(source, 5) == numbered(0, 5)
    finally:
        client.config_set("maxmemory", 0)


async def test_a_redis_stream_takes_over_from_a_dead_reader(redis_streams):
    topic, client = unique(), redis_streams.client()
    client.xgroup_create(topic, "workers", "0", mkstream=True)
    ids = [client.xadd(topic, {"body": body}) for body in numbered(0, 6)]
    client.xreadgroup("workers", "dead", {topic: ">"}, 4)
    client.xdel(topic, ids[1])
    reader = subscription(topic)
    broker = redis_streams.broker(consumerGroup="workers", claimAfter="200ms")
    async with broker.source(reader) as source:
        assert sorted(await bodies(source, 5)) == [b"0", *numbered(2, 6)]
    assert (client.xpending(topic, "workers")["pending"], reader.checkpoint.dropped) == (0, 1)


async def test_a_redis_stream_goes_on_after_its_group_was_removed(redis_streams):
    topic = unique()
    reader = subscription(topic)
    async with redis_streams.broker().source(reader) as source:
        await redis_streams.send(topic, numbered(0, 3))
        await take(source, 3)
        await source.receive(10)
    redis_streams.client().xgroup_destroy(topic, reader.name)
    await redis_streams.send(topic, numbered(3, 6))
    async with redis_streams.broker().source(reader) as source:
        assert await bodies(source, 3) == numbered(3, 6)
    assert "was gone" in reader.checkpoint.last_drop


async def test_what_was_dropped_shows_in_the_status_and_outlasts_the_bridge(
    bridged, redis_streams, platform
):
    flow = bridged(redis_streams).function("return text()")
    flow.connect().ready()
    client = redis_streams.client()

    def overflow(start):
        with client.pipeline() as adding:
            for body in numbered(start, start + 25):
                adding.xadd(flow.input, {"body": body}, maxlen=10, approximate=False)
            adding.execute()

    def shown():
        return (flow.condition("NothingDropped") or {}).get("message", "")

    flow.patch(paused=True)
    overflow(0)
    eventually(lambda: "15 entries" in shown())
    flow.patch(paused=False)
    assert sorted(await flow.answers(10)) == numbered(15, 25)
    platform.kill("bridge")
    overflow(25)
    eventually(lambda: "30 counted" in shown(), timeout=60)
    wanted = {*numbered(15, 25), *numbered(40, 50)}
    eventually(lambda: {entry[b"body"] for _, entry in client.xrange(flow.output)} == wanted)
    assert f"trigger '{flow.name}' lost records" in platform.cli("mqt", "list").stderr
    assert f"{flow.name} lost records" in platform.cli("check", check=False).stdout
    flow.ready()


@pytest.fixture
def small_mqtt(tmp_path):
    with running(lambda folder: debian_servers.Mosquitto(folder, queued=10), tmp_path) as server:
        yield MqttRig(server)


async def test_mqtt_reports_a_full_session_and_a_lost_one(small_mqtt):
    rig, reader = small_mqtt, subscription("readings/+")
    async with rig.broker().source(reader) as source:
        await until(lambda: "dropped" in reader.checkpoint.position)
        # Far more than the broker would queue waits in the window.
        await rig.send("readings/a", numbered(0, 500))
        await until(lambda: has_lag(source, 500))
        assert await bodies(source, 500) == numbered(0, 500)
        await rig.send("elsewhere", [b"after the acknowledgements"])
    assert not reader.checkpoint.last_drop

    await rig.send("readings/b", numbered(0, 25))
    async with rig.broker().source(reader) as source:
        assert await bodies(source, 10) == numbered(0, 10)
        await until(lambda: reader.checkpoint.dropped == 15)
    assert "max_queued_messages" in reader.checkpoint.last_drop

    rig.server.kill()
    rig.server.start()
    async with rig.broker().source(reader) as source:
        assert "no longer had the trigger's session" in reader.checkpoint.last_drop
        await rig.send("readings/c", [b"again"])
        assert await bodies(source, 1) == [b"again"]


async def test_mqtt_holds_a_bounded_number_of_bytes(mqtt, monkeypatch):
    monkeypatch.setattr(mqtt_adapter, "_WINDOW_BYTES", 250_000)
    topic, sent = unique(), [body * 100_000 for body in numbered(0, 10)]
    async with mqtt.broker().source(subscription(topic)) as source:
        await mqtt.send(topic, sent)
        await until(lambda: not source.connection.is_reading)
        assert await source.lag() == 3
        assert await bodies(source, 10) == sent
