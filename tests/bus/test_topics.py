import random
import time

import pytest

from fissile.bus import layout
from fissile.bus.bus import Bus, BusSettings
from fissile.model.envelope import FACTS, Envelope
from fissile.model.errors import Full, Invalid
from fissile.model.names import check_topic, topic_matches
from fissile.model.plans import Source
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.topics import Topics, TopicSettings, topic_stream, topic_subject
from tests.support.nats import NatsServer


async def stored_in(bus, topic):
    return [each async for each in bus.reader.scan(topic_stream(topic), topic_subject(topic))]


@pytest.mark.parametrize("name", ["", "a b", "a..b", ".a", "a.*", "a.>", "é", "a\r\nb", "x" * 250])
def test_illegal_topic_names_are_refused(name):
    with pytest.raises(Invalid, match="invalid topic"):
        check_topic(name)


@pytest.mark.parametrize(
    ("pattern", "topic", "fits"),
    [("a.*", "a.b", True), ("a.*", "a.b.c", False), ("a.>", "a", False), ("a.>", "a.b.c", True)],
)
def test_wildcards(pattern, topic, fits):
    assert topic_matches(pattern, topic) is fits


async def test_similar_names_are_different_topics(bus):
    names = ["A.b", "a-b", "a.b", "a_b", "x" * 249]
    topics = Topics(bus)
    for name in names:
        await topics.publish(name, Envelope(name.encode()))
    assert [(topic.name, topic.events) for topic in await topics.all()] == [(n, 1) for n in names]


async def test_a_header_called_status_is_the_users_own(bus):
    for status in ("404", "100", "503"):
        await Topics(bus).publish("a", Envelope(headers={"Status": status}))
    assert [each.headers["Status"] for each in await stored_in(bus, "a")] == ["404", "100", "503"]


async def test_a_large_body_goes_through_one_blob_even_when_sent_twice(bus):
    topics = Topics(bus)
    body = random.Random(1).randbytes(20 << 20)
    assert not (await topics.publish("a", Envelope(body, id="one"))).duplicate
    assert (await topics.publish("a", Envelope(body, id="one"))).duplicate
    [stored] = await stored_in(bus, "a")
    assert await topics.envelopes.body(topics.envelopes.unpack(stored)) == body
    assert (await bus.jetstream.stream(layout.BLOBS))["state"]["bytes"] < 21 << 20


async def test_facts_count_only_on_the_subject_that_they_were_sealed_for(bus):
    headers = Envelope(blob="secret", depth=3).pack("topics.a", bus.signer)
    assert Envelope.unpack("topics.a", headers, b"", bus.signer).blob == "secret"
    assert Envelope.unpack("topics.b", headers, b"", bus.signer) == Envelope()
    altered = {FACTS: headers[FACTS].replace("secret", "other")}
    assert Envelope.unpack("topics.a", altered, b"", bus.signer) == Envelope()


async def test_a_full_topic_keeps_unsettled_events_and_refuses_new_ones(bus):
    topics = Topics(bus)
    await topics.ensure("a", TopicSettings(size=4096))
    source = Source(stream=topic_stream("a"), subject=topic_subject("a"), consumer="slow")
    await Lanes(bus).ensure_consumer(source)
    for _ in range(3):
        await topics.publish("a", Envelope(b"x" * 1200))
    with pytest.raises(Full, match="topic 'a' is full"):
        await topics.publish("a", Envelope(b"x" * 1200))
    await topics.expire(await topics.info("a"), now=time.time() + 30 * layout.DAY)
    assert len(await stored_in(bus, "a")) == 3


async def test_settled_events_make_way_and_expire(bus):
    topics = Topics(bus)
    await topics.ensure("a", TopicSettings(size=4096))
    for number in range(20):
        await topics.publish("a", Envelope(b"%1200d" % number))
    assert int((await stored_in(bus, "a"))[-1].data) == 19
    await topics.expire(await topics.info("a"), now=time.time() + 30 * layout.DAY)
    assert await stored_in(bus, "a") == []


async def test_a_server_with_little_room_still_has_some_for_topics(nats_program, tmp_path):
    server = NatsServer(nats_program, tmp_path)
    server.room = "2G"
    server.start()
    try:
        async with Bus.connect(BusSettings(nats_url=server.url)) as bus:
            for number in range(5):
                assert (await Topics(bus).publish(f"t{number}", Envelope(b"x"))).sequence == 1
    finally:
        server.kill()


async def test_an_upgrade_adds_its_streams_to_a_server_whose_room_is_all_set_aside(
    nats_program, tmp_path
):
    server = NatsServer(nats_program, tmp_path)
    server.room = "2G"
    server.start()
    try:
        async with Bus.connect(BusSettings(nats_url=server.url)) as bus:
            await bus.jetstream.call(f"STREAM.DELETE.{layout.JOURNALS}")
            with pytest.raises(Full):  # noqa: PT012
                for number in range(100):
                    await Topics(bus).publish(f"t{number}", Envelope(b"x"))
        async with Bus.connect(BusSettings(nats_url=server.url)) as bus:
            assert await bus.jetstream.stream(layout.JOURNALS)
    finally:
        server.kill()
