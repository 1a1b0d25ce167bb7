from dataclasses import replace

import pytest

from fissile.bus import layout
from fissile.model.envelope import Envelope
from fissile.model.errors import Full, Unavailable
from fissile.storage import blobs
from fissile.storage.blobs import Blobs, Owner
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.calls import Calls, async_lane, new_call_id
from fissile.storage.topics import Topics, TopicSettings, topic_stream, topic_subject
from tests.janitor.support import becomes, janitor, kept, subscribe
from tests.support.waiting import until
from tests.triggers.support import take

pytestmark = pytest.mark.oldest_server

MIB = 1 << 20
LARGE = bytes(2 * MIB)


async def stored_mib(bus):
    return (await bus.jetstream.stream(layout.BLOBS))["state"]["bytes"] // MIB


async def counted_mib(bus):
    """What the server counts against its own limit."""
    return (await bus.jetstream.call("INFO"))["storage"] // MIB


async def messages(bus):
    return (await bus.jetstream.stream(layout.BLOBS))["state"]["messages"]


async def owners(bus):
    return [blob.owner and blob.owner.sequence async for blob in Blobs(bus).written(1)]


async def test_an_async_calls_body_goes_once_it_has_run_and_not_before(connect, bus):
    calls, lane = Calls(bus), async_lane("default", "work")
    await calls.lanes.declare(lane)
    async with janitor(connect, bus, sweep_interval=3600, abandoned_after=3600):
        for body in (LARGE, bytes(64 * MIB), LARGE):
            await calls.enqueue(Envelope(body, invocation=new_call_id(lane)))
        first, second, third = await take(bus, lane.source, 3)
        await second.ack_sync()
        await becomes(lambda: owners(bus), [1, 3])
        assert await stored_mib(bus) == 4
        for message in (first, third):
            envelope = Envelope.unpack(message.subject, message.headers, b"", bus.signer)
            assert await EnvelopeStore(bus).body(envelope) == LARGE
            await message.ack_sync()
        await becomes(lambda: messages(bus), 0)
    await becomes(lambda: counted_mib(bus), 0)


async def test_blobs_go_with_a_topic_that_expires_or_is_made_anew(connect, bus):
    topics = Topics(bus)
    await topics.ensure("brief", TopicSettings(retention=0))
    for name in ("brief", "anew", "deleted", "stays"):
        await topics.publish(name, Envelope(LARGE))
    for name in ("anew", "deleted"):
        await topics.delete(name)
    await topics.publish("anew", Envelope(b"small"))
    async with janitor(connect, bus), janitor(connect, bus, "two"):
        await becomes(lambda: owners(bus), [1])
    [blob] = [each async for each in Blobs(bus).written(1)]
    assert blob.owner.stream == topic_stream("stays")
    assert await Blobs(bus).get(blob.name) == LARGE


@pytest.mark.parametrize(
    ("stream", "subject"),
    [(topic_stream("a"), topic_subject("a")), (layout.WORK, "fissile.work.redrive.default.x")],
)
async def test_a_blob_whose_writer_died_is_assigned_or_deleted(connect, bus, stream, subject):
    await Topics(bus).ensure("a")
    envelopes, owner = EnvelopeStore(bus), Owner(stream=stream, subject=subject, after=0)
    await envelopes.blobs.put(LARGE, owner)
    sent = await envelopes.blobs.put(LARGE, owner)
    for envelope in (Envelope(), replace(Envelope(), blob=sent), Envelope()):
        await envelopes.send(stream, subject, envelope)
    async with janitor(connect, bus):
        await becomes(lambda: owners(bus), [2])
    assert await envelopes.blobs.get(sent) == LARGE


async def test_loose_chunks_and_tombstones_go_but_not_during_the_grace(connect, bus):
    envelopes, owner = (
        EnvelopeStore(bus),
        Owner(stream=layout.WORK, subject="fissile.work.x", after=0),
    )
    await bus.writer.stored("$O.fissile_blobs.C.interrupted", {}, b"chunk")
    await envelopes.blobs.put(b"message to come", owner)
    store = await bus.connection.jetstream().object_store("fissile_blobs")
    await store.delete(await envelopes.blobs.put(b"deleted", owner))
    assert await messages(bus) == 4
    async with janitor(connect, bus, abandoned_after=3600):
        await becomes(lambda: messages(bus), 3)
    assert await messages(bus) == 3
    async with janitor(connect, bus):
        await becomes(lambda: messages(bus), 0)


async def test_an_upload_that_outlasts_the_grace_is_not_accepted(bus, monkeypatch):
    monkeypatch.setattr(blobs, "GRACE", 0)
    with pytest.raises(Unavailable, match="send it again"):
        await Topics(bus).publish("a", Envelope(LARGE))
    assert await kept(bus, "a") == []


async def test_settled_events_make_way_in_a_short_blob_store(connect, bus):
    async def stored():
        try:
            return await topics.publish("free", Envelope(LARGE))
        except Full:
            return None

    topics = Topics(bus)
    await bus.jetstream.change_stream(layout.BLOBS, {"max_bytes": 13 * MIB})
    await subscribe(bus, "owed")
    await topics.publish("owed", Envelope(LARGE))
    while await stored():
        pass
    with pytest.raises(Full, match="store for large events is full"):
        await topics.publish("owed", Envelope(LARGE))
    async with janitor(connect, bus, sweep_interval=3600):
        for _ in range(8):
            await until(stored)
    owed = await topics.envelopes.fetch(topic_stream("owed"), {"seq": 1})
    assert await topics.envelopes.body(topics.envelopes.unpack(owed)) == LARGE
