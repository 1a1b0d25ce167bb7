"""Triggers on outside brokers, on a running Fissile."""

import asyncio
import base64
import json

import psutil
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from fissile.bus.bus import Bus, BusSettings
from fissile.storage.lanes.bridges import MAX_EVENTS
from fissile.triggers.brokers.protocol import Message
from tests.brokers.rigs import CLOSED_PORT, WRONG
from tests.support.waiting import eventually, until

SHOUT = 'return ("no", 400) if text() == "bad" else text().upper()'
TRACED = ("traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")


def headers_of(message):
    return {name: v if isinstance(v, str) else v.decode() for name, v in message.headers}


async def test_a_trigger_answers_recovers_from_a_wrong_secret_and_cleans_up(bridged, rig, platform):
    flow = (await bridged(rig).topics()).function(SHOUT)
    flow.connect(rig.settings(password=WRONG), start="earliest")
    refusal = flow.ready("AccessDenied")["message"]
    eventually(lambda: "refused access" in flow.activity()["waiting"])
    assert WRONG not in refusal + platform.log()

    sent = [Message(b"hi", key=b"alice", headers=[TRACED]), b"bad"]
    if rig.keeps_history:
        await rig.send(flow.input, sent)
    flow.secret(rig.settings(), "PUT").ready()
    if not rig.keeps_history:
        await rig.send(flow.input, sent)
    [answer], [error] = await rig.read(flow.output, 1), await rig.read(flow.errors, 1)
    assert (answer.body, error.body) == (b"HI", b"bad")
    if rig.has_headers:
        assert answer.key == b"alice"
        assert TRACED in headers_of(answer).items()
        assert headers_of(error)["X-Fission-Error-Reason"] == "Http4xx"

    flow.function("return text()", verb="update")
    platform.cli("fn", "dlq", "redrive", "--trigger", flow.name)
    assert sorted(await flow.answers(2)) == [b"HI", b"bad"]

    async with Bus.connect(BusSettings(nats_url=platform.bus_url)) as bus:
        own = f"fissile.bridge.*.default.{flow.name}.>"
        assert len(await bus.jetstream.streams(own)) == 3
        flow.delete()

        async def is_clean():
            return not await bus.jetstream.streams(own)

        await until(is_clean)


async def test_a_brokers_records_are_ordered_and_limited_by_a_key(bridged, jetstream):
    flow = (await bridged(jetstream).topics()).function("return text()")
    await jetstream.send(flow.input, [b'["a", 1]', b'["a", 2]', b'["a", 3]', b'["b", 1]'])
    flow.connect(start="earliest", key="data[0]", ratePerKey="1/h", ordered=True)
    assert sorted(await flow.answers(2)) == [b'["a", 1]', b'["b", 1]']
    eventually(lambda: flow.activity()["waiting"] == "key 'a' waits for --rate-per-key")
    flow.mqt("update", "--rate-per-key", "0")
    assert (await flow.answers(4))[2:] == [b'["a", 2]', b'["a", 3]']


async def test_fissions_command_works_and_a_kafka_record_arrives_whole(bridged, kafka, platform):
    flow = await bridged(kafka).topics(partitions=2)
    flow.function("note(dict(request.headers)); return request.get_data()")
    await kafka.send(flow.input, [b"from before the trigger"])
    flow.trigger(
        *("--mqtkind", "keda", "--pollinginterval", 5, "--cooldownperiod", 30),
        *("--metadata", f"bootstrapServers={kafka.server.address}"),
        *("--metadata", f"consumerGroup={flow.name}", "--metadata", f"topic={flow.input}"),
    )
    records = [(b"k", b"plain"), (b"\xff\0", b"binary"), (None, b"none"), (b"", b"empty key")]
    records += [(b"gone", None), (b"blank", b"")]
    async with AIOKafkaProducer(bootstrap_servers=kafka.server.address) as producer:
        for key, value in records:
            headers = [("Kind", b"a"), ("Raw", b"\xfe"), ("X-Broker-Tombstone", b"true")]
            await producer.send_and_wait(flow.input, value, key, partition=1, headers=headers)
    answers = await kafka.read(flow.output, len(records))
    assert {(each.key, each.body) for each in answers} == set(records)
    assert len({headers_of(each)["X-Fissile-Event-Id"] for each in answers}) == len(records)

    seen = flow.journal(len(records))
    first = int(seen[0]["X-Broker-Offset"])
    assert [int(each["X-Broker-Offset"]) - first for each in seen] == list(range(len(records)))
    wanted = {"X-Fissile-Event-Key": "k", "X-Broker-Partition": "1", "Keda-Topic": flow.input}
    assert (wanted | {"Kind": "a", "Raw-Base64": "/g=="}).items() <= seen[0].items()
    assert base64.b64decode(seen[1]["X-Broker-Key-Base64"]) == b"\xff\0"
    assert ["X-Broker-Tombstone" in each for each in seen] == [v is None for _, v in records]


async def test_answers_cross_brokers_both_ways_and_the_cli_reaches_the_broker(
    bridged, kafka, platform
):
    inward = (await bridged(kafka).topics()).function(SHOUT)
    inward.connect(respTopic="fissile:crossing").ready()
    outward = (await bridged(kafka).topics()).function("return text() + '!'")
    places = {"topic": "crossing", "respTopic": f"kafka:{outward.output}", "errorTopic": ""}
    outward.connect(messageQueueType="fissile", **places).ready()

    there = ("--trigger", inward.name)
    platform.cli(
        "topic", "publish", inward.input, *there, "--key", "k", "--lines", "-", input="a\nb"
    )
    reading = ("topic", "read", outward.output, *there, "--from-start", "--timeout", "60s")
    events = map(json.loads, platform.cli(*reading, "--count", 2, "-o", "json").stdout.splitlines())
    assert sorted((each["key"], each["data"]) for each in events) == [("k", "A!"), ("k", "B!")]
    assert inward.data(2, "crossing") == ["A", "B"]
    refused = platform.cli("topic", "read", "missing", *there, check=False)
    assert refused.returncode
    assert "Kafka has no topic 'missing'" in refused.stderr


async def test_bad_input_shows_disturbs_no_other_and_passes_by_itself(bridged, kafka, platform):
    lost = bridged(kafka).function(SHOUT).connect(kafka.settings(port=CLOSED_PORT))
    flow = bridged(kafka).function("return text() * (2_000_000 if text() == 'x' else 1)")
    flow.connect(start="earliest", errorTopic="")
    assert "cannot reach Kafka" in lost.ready("BrokerUnreachable")["message"]
    eventually(lambda: flow.input in flow.ready("TopicNotFound")["message"])
    await kafka.create(flow.input)
    await kafka.send(flow.input, [b"a", b"x", b"b"])
    eventually(lambda: flow.activity()["unsent"] == 3, timeout=60)
    eventually(lambda: flow.output in flow.ready("TopicNotFound")["message"], timeout=60)

    await kafka.create(flow.output)
    flow.ready("MessageTooLarge")
    assert await flow.answers(1) == [b"a"]
    listed = platform.cli("mqt", "list").stdout
    assert all(text in listed for text in ("LAG", "max.message.bytes", "cannot reach Kafka"))

    async with kafka.admin() as admin:
        limit = {"max.message.bytes": "5000000"}
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, flow.output, limit)])
    assert await flow.answers(3) == [b"a", b"x" * 2_000_000, b"b"]
    flow.ready()


async def test_a_full_lane_leaves_the_backlog_at_the_broker(bridged, kafka):
    flow = (await bridged(kafka).topics()).function("wait_for('go'); return '', 204")
    await kafka.send(flow.input, [b"%d" % n for n in range(MAX_EVENTS + 700)])
    flow.connect(start="earliest", metadata={"consumerGroup": flow.name}, batchSize=500)

    def figures():
        activity = flow.activity()
        return activity["backlog"], activity["lag"]

    async def has_committed_what_is_stored():
        async with kafka.admin() as admin:
            offsets = await admin.list_consumer_group_offsets(flow.name)
        return [each.offset for each in offsets.values()] == [MAX_EVENTS]

    eventually(lambda: figures() == (MAX_EVENTS, 700), timeout=60)
    await until(has_committed_what_is_stored)
    flow.patch(ordered=False)
    flow.open("go")
    eventually(lambda: figures() == (0, 0), timeout=60)


async def test_what_a_queue_can_never_take_goes_to_a_built_in_topic_instead(bridged, local_storage):
    flow = bridged(local_storage).function("return ('no', 400) if text() == 'bad' else 'x' * 70000")
    await local_storage.create(flow.input)
    await local_storage.send(flow.input, [b"good", b"bad"])
    flow.connect(errorTopic="").ready("MessageTooLarge")
    flow.patch(respTopic=f"fissile:{flow.output}")
    assert flow.data(1) == ["x" * 70000]
    async with local_storage.queue(f"{flow.input}-poison") as poison:
        eventually(lambda: flow.dead() and flow.activity()["unsent"] == 0)
        [message] = await poison.peek_messages()
    assert base64.b64decode(message.content) == b"bad"


async def test_an_outside_stream_is_left_as_it_was(bridged, jetstream):
    flow = (await bridged(jetstream).topics()).function("return request.headers['Source-Name']")
    async with jetstream.jetstream() as context:
        before = (await context.stream_info(flow.input)).config
        flow.connect(metadata={"stream": flow.input, "natsServerMonitoringEndpoint": "x"}).ready()
        await context.publish(flow.input, b"hello")
        assert await flow.answers(1) == [flow.name.encode()]
        flow.delete()

        async def has_no_consumer():
            return not await context.consumers_info(flow.input)

        await until(has_no_consumer)
        after = await context.stream_info(flow.input)
    assert (after.config, after.state.messages) == (before, 1)


async def test_deleting_a_trigger_loses_no_record_and_no_answer(bridged, jetstream, platform):
    flow = bridged(jetstream).function('return ("later", 503) if int(text()) >= 3 else text()')
    # The broker has no stream for the answers, so they stay in the outbox.
    await jetstream.create(flow.input)
    await jetstream.send(flow.input, [b"%d" % number for number in range(40)])
    patient = {"ordered": False, "errorTopic": "", "backoffBase": "1h", "backoffCap": "1h"}
    flow.connect(start="earliest", **patient)
    eventually(lambda: [flow.activity()[key] for key in ("backlog", "unsent")] == [37, 3], 60)

    flow.delete()
    assert {letter["reason"] for letter in flow.dead(37)} == {"TriggerDeleted"}
    unsent = f"unsent.default.{flow.name}.responses"
    eventually(lambda: unsent in flow.api("GET", "/v2/topics").decode())
    assert sorted(flow.data(3, unsent)) == ["0", "1", "2"]

    flow.api("DELETE", f"/v2/secrets/{flow.name}")
    await jetstream.create(flow.output)
    flow.function("return text()", verb="update").connect(**patient).ready()
    platform.cli("fn", "dlq", "redrive", "--trigger", flow.name)
    assert sorted(map(int, await flow.answers(37))) == list(range(3, 40))


def test_an_unknown_type_is_refused_with_those_that_are_installed(flow):
    flow.function(SHOUT)
    with pytest.raises(AssertionError, match=r"unsupported message queue type 'kafak'.*kafka"):
        flow.trigger("--mqtype", "kafak")


def test_create_warns_of_a_misspelt_setting_and_of_why_the_broker_is_not_reached(flow):
    flow.function(SHOUT)
    where = ("--function", flow.name, "--topic", "abc")
    said = flow.mqt("create", *where, "--metadata", "bootstrapServer=127.0.0.1:1").stderr
    assert "'bootstrapServer' has no effect; did you mean 'bootstrapServers'?" in said
    assert "Warning: bootstrapServers is not set" in said


LINES = 3


async def publish_numbered(flow, numbers):
    """Line `n % LINES` is a partition, a session or a key."""
    if flow.rig.kind != "kafka":
        messages = [Message(b"%d" % n, key=b"line-%d" % (n % LINES)) for n in numbers]
        await flow.rig.send(flow.input, sorted(messages, key=lambda message: message.key))
        return
    settings = {"bootstrap_servers": flow.rig.server.address, "enable_idempotence": True}
    async with AIOKafkaProducer(**settings) as producer:
        sent = [await producer.send(flow.input, b"%d" % n, partition=n % LINES) for n in numbers]
        await asyncio.gather(*sent)


async def rebalance(flow):
    """Another member joins the group, holds a partition for a moment, and commits nothing."""
    settings = {"group_id": flow.name, "enable_auto_commit": False}
    async with AIOKafkaConsumer(
        flow.input, bootstrap_servers=flow.rig.server.address, **settings
    ) as rival:
        held = await until(rival.assignment, timeout=60)
        assert held <= {TopicPartition(flow.input, number) for number in range(LINES)}


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("rig", "count"),
    [
        ("kafka", 5000),
        ("jetstream", 1500),
        ("local_service_bus", 300),
        ("local_storage", 150),
        ("rabbitmq", 900),
        ("quorum", 900),
        ("redis_lists", 900),
        ("redis_streams", 900),
        ("mqtt", 900),
    ],
    indirect=["rig"],
)
async def test_every_record_is_answered_in_order_through_kills(bridged, platform, rig, count):
    broker = rig.kind
    flow = bridged(rig, "sessions")
    flow.output = flow.output.replace("sessions", "plain")
    await flow.topics(**({"partitions": LINES} if broker == "kafka" else {}))
    flow.function("note(int(text())); return text()")
    metadata = {"consumerGroup": flow.name, "sessions": "true"}
    ordered = None if broker == "kafka" or broker.startswith("azure") else True
    flow.connect(metadata=metadata, ordered=ordered).ready()
    step = count // 5
    parts = (range(start, start + step) for start in range(0, count, step))

    async def publish_until_under_way():
        numbers = next(parts)
        await publish_numbered(flow, numbers)
        await until(lambda: max(flow.journal(), default=-1) >= numbers[0], timeout=120)

    await publish_until_under_way()
    platform.kill("bridge")
    await publish_until_under_way()
    # Azurite and Mosquitto save only now and then, so a kill would lose messages by itself.
    rig.server.kill() if rig.survives_kill else rig.server.stop()
    rig.server.start()
    if broker == "kafka":
        await rig.wait_ready()
    await publish_until_under_way()
    publishing = asyncio.create_task(publish_numbered(flow, next(parts)))
    if broker == "kafka":
        await rebalance(flow)
    await publishing
    await publish_until_under_way()

    platform.wait_ready()
    await until(lambda: len(set(flow.journal())) == count, timeout=120)
    eventually(lambda: (flow.activity()["backlog"], flow.activity()["unsent"]) == (0, 0), 120)
    assert flow.condition("NothingDropped") is None
    answers = await rig.read(flow.output, count)
    while len({answer.body for answer in answers}) < count:
        answers = await rig.read(flow.output, len(answers) + 1)
    firsts = list(dict.fromkeys(int(answer.body) for answer in answers))
    assert sorted(firsts) == list(range(count))
    # A quorum queue may put what it redelivers at its end.
    if broker != "azure-storage-queue" and getattr(rig, "queue_type", "") != "quorum":
        for line in range(LINES):
            assert [n for n in firsts if n % LINES == line] == list(range(line, count, LINES))
    if broker == "kafka":
        assert len({headers_of(answer)["X-Fissile-Event-Id"] for answer in answers}) == count
    if broker == "nats-jetstream":
        assert len(answers) == count


async def test_a_second_bridge_takes_over_from_the_first(bridged, jetstream, platform):
    flow = (await bridged(jetstream).topics()).function(SHOUT)
    flow.connect().ready()
    variables = platform.env | {"FISSILE_NATS_URL": platform.bus_url, "FISSILE_NAME": "second"}
    second = await asyncio.create_subprocess_exec(*platform.command("run", "bridge"), env=variables)
    first = psutil.Process(platform.pids()["bridge"])
    try:
        async with Bus.connect(BusSettings(nats_url=platform.bus_url)) as bus:
            await until(lambda: len(bus.members.live("bridge")) == 2, timeout=60)
        await jetstream.send(flow.input, [b"a"])
        assert await flow.answers(1) == [b"A"]
        first.suspend()
        await jetstream.send(flow.input, [b"b"])
        assert await flow.answers(2) == [b"A", b"B"]
    finally:
        first.resume()
        second.terminate()
        await second.wait()


async def test_two_triggers_never_share_an_mqtt_session(bridged, mqtt):
    first, second = [
        (await bridged(mqtt, stem).topics()).function("return text()") for stem in ("a", "b")
    ]
    shared = {"clientId": "one-for-both"}
    first.connect(metadata=shared).ready()
    second.connect(mqtt.settings() | shared)
    assert f"trigger '{first.name}' already has" in second.ready("InvalidSettings")["message"]
    await mqtt.send(second.input, [b"other"])
    await mqtt.send(first.input, [b"own"])
    assert await first.answers(1) == [b"own"]
    second.secret(mqtt.settings(), "PUT").ready()
