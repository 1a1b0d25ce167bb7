"""The bridge's parts, with no broker."""

import asyncio
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fissile.bus.bus import Bus, BusSettings
from fissile.bus.writer import LARGEST_HEADERS, headers_size
from fissile.model.envelope import Envelope
from fissile.model.errors import Invalid
from fissile.model.signer import Signer
from fissile.service.tasks import persist, stop
from fissile.storage.lanes.bridges import BridgeStreams, bridge_stream
from fissile.triggers.bridge.config import adapter
from fissile.triggers.bridge.inbox import Inbox
from fissile.triggers.bridge.outbox import Sender
from fissile.triggers.bridge.translation import to_envelope, to_message
from fissile.triggers.brokers.options import Options
from fissile.triggers.brokers.protocol import Message
from tests.support.waiting import until
from tests.triggers.support import mqt

TEXT = st.text("aZ-_ :\r\n\0é\u2028")
KAFKA = {"messageQueueType": "kafka"}


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    body=st.none() | st.binary(),
    key=st.none() | st.binary() | TEXT.map(str.encode),
    headers=st.lists(st.tuples(TEXT, st.binary() | st.just(b"\xff" * 9000)), max_size=12),
)
def test_any_record_can_be_stored_and_keeps_its_key_and_body(body, key, headers):
    envelope = to_envelope(Message(body, "id", key, headers))
    packed = envelope.pack("subject", Signer(b"key"))
    assert headers_size(packed) < LARGEST_HEADERS // 2
    assert all((name + value).isprintable() for name, value in packed.items())
    again = to_message(envelope)
    assert (again.body, again.key) == (body, key)


def test_settings_come_from_the_secret_and_stay_out_of_messages():
    secret = {"SB_CONNECTION": b"Endpoint=sb://a;SharedAccessKey=hunter22\n", "sasl": b"plaintext"}
    options = Options({"connectionFromEnv": "SB_CONNECTION", "url": "nats://me:pw@host"}, secret)
    assert options.get("connection") == "Endpoint=sb://a;SharedAccessKey=hunter22"
    assert options.scrub("plaintext hunter22 nats://me:pw@host") == "plaintext *** nats://***@host"


@pytest.mark.parametrize(
    ("spec", "built_in", "outside"),
    [
        (KAFKA | {"respTopic": "fissile:in", "errorTopic": "e"}, ["in"], ["e"]),
        ({"respTopic": "kafka:in", "errorTopic": "e"}, ["e"], ["in"]),
        ({"messageQueueType": "nats-jetstream", "respTopic": "a:b"}, [], ["a:b"]),
        ({"messageQueueType": "azure-storage-queue"}, [], ["in-poison"]),
        ({"messageQueueType": "a-plug-in", "respTopic": "out"}, [], ["out"]),
    ],
)
def test_a_prefix_says_where_an_output_is(spec, built_in, outside):
    found = mqt("t", "in", **spec).spec
    assert ([*found.outputs.values()], [*found.outside_outputs.values()]) == (built_in, outside)


@pytest.mark.parametrize("output", ["kafka:in", "nats-jetstream:out", "fissile:a b", "kafka:"])
def test_an_output_that_cannot_work_is_refused(output):
    with pytest.raises(ValueError, match=r"feeds itself|one outside|invalid topic|needs a name"):
        mqt("t", "in", **KAFKA, respTopic=output)


async def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "aiokafka", None)
    with pytest.raises(Invalid, match=r"fissile\[kafka\]"):
        await adapter("kafka")


def test_the_bridge_imports_no_brokers_library():
    script = "import sys, fissile.triggers.bridge.component; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "fissile.triggers.bridge.connection" in modules
    assert not {"aiokafka", "azure", "paho", "pika", "redis"} & set(modules)


@pytest.fixture(params=["nats_server", "nats_cluster"])
def bus_url(request):
    return request.getfixturevalue(request.param).url


@pytest.fixture
async def any_bus(bus_url):
    async with Bus.connect(BusSettings(nats_url=bus_url)) as bus:
        yield bus


@pytest.mark.oldest_server
async def test_no_record_gets_past_one_that_did_not_fit_and_none_is_stored_twice(any_bus):
    bus = any_bus
    trigger = mqt("t", "in", **KAFKA)
    await persist(lambda: BridgeStreams(bus).ensure(trigger, "in"))
    place = bridge_stream(trigger, "in")
    inbox = Inbox(bus, place, ordered=True)
    bodies = [b"a", b"b" * 5000, b"c", b"d" * 2_000_000, b"e"]
    records = [Envelope(body, id=str(number)) for number, body in enumerate(bodies)]
    await persist(lambda: bus.jetstream.change_stream(place.stream, {"max_bytes": 3000}))
    assert await inbox._store_some(records) == await BridgeStreams(bus).count(place) == 1

    await persist(lambda: bus.jetstream.change_stream(place.stream, {"max_bytes": 1 << 20}))
    async with asyncio.timeout(30):
        await inbox.store(records)
    store = inbox._envelopes
    stored = [store.unpack(await store.fetch(place.stream, {"seq": n})) for n in range(1, 6)]
    assert [await store.body(each) for each in stored] == bodies
    assert await BridgeStreams(bus).count(place) == len(bodies)


@pytest.mark.oldest_server
async def test_an_outbox_keeps_what_was_refused_and_repeats_little(bus):
    trigger = mqt("t", "in", **KAFKA)
    await BridgeStreams(bus).ensure(trigger, "respTopic")
    place = bridge_stream(trigger, "respTopic")
    for body in (b"a", b"b", b"refused", b"c"):
        await bus.writer.stored(place.subject, {}, body)
    sender, arrived, refused = Sender(bus, place), [], {b"refused"}

    async def send(events):
        for event in events:
            if event.body in refused:
                raise Invalid("no")
            arrived.append(event.body)

    for _ in range(5):
        with pytest.raises(Invalid):
            await sender.run(send, lambda: None)
    assert arrived.count(b"a") <= 2
    refused.clear()
    running = asyncio.create_task(sender.run(send, lambda: None))

    async def is_empty():
        return not await BridgeStreams(bus).count(place)

    await until(is_empty)
    await stop(running)
    assert list(dict.fromkeys(arrived)) == [b"a", b"b", b"refused", b"c"]


async def test_only_the_streams_of_a_trigger_that_is_gone_are_removed(bus):
    kept, earlier, gone = (mqt(name, "in", **KAFKA) for name in ("a", "a", "b"))
    await bus.resources.put(kept.key, kept)
    for trigger in (kept, earlier, gone):
        await BridgeStreams(bus).ensure(trigger, "in")
    await BridgeStreams(bus).remove_orphans()
    [left] = await bus.jetstream.streams("fissile.bridge.>")
    assert left["config"]["name"] == bridge_stream(kept, "in").stream
