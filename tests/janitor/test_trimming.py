"""Only what every reader has settled may leave a topic."""

import random
import time

import pytest

from fissile.components.janitor.stream_cache import StreamCache
from fissile.components.janitor.topics import TopicTrimmer
from fissile.model.envelope import Envelope
from fissile.model.errors import Full
from fissile.service.tasks import persist
from fissile.storage.lanes import consumers
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.topics import Topics, TopicSettings
from fissile.triggers.topic.kind import topic_lane
from tests.janitor.support import becomes, janitor, kept, subscribe
from tests.support.waiting import until
from tests.triggers.support import changed, mqt, take

pytestmark = pytest.mark.oldest_server


async def publish(bus, count, body=b""):
    topics = Topics(bus)
    for _ in range(count):
        await topics.publish("a", Envelope(body))


async def trim(bus):
    topics = Topics(bus)
    await topics.expire(await topics.info("a"), time.time() + 1e9)
    return await kept(bus, "a")


def sequence(message):
    return message.metadata.sequence.stream


@pytest.mark.parametrize("seed", range(3))
async def test_no_mix_of_answers_lets_an_unsettled_event_go(nats_server, bus, seed, monkeypatch):
    monkeypatch.setattr(consumers, "ACK_WAIT", 0.2)
    chance = random.Random(seed)
    sources = [(await subscribe(bus, "a", name)).source for name in ("one", "two")]
    held = [{}, {}]
    owed = [set(), set()]
    last = 0

    async def fetch(reader):
        if waiting := len(owed[reader] - held[reader].keys()):
            count = chance.randint(1, waiting)
            held[reader] |= {sequence(m): m for m in await take(bus, sources[reader], count)}

    for step in range(120):
        reader = chance.randrange(2)
        action = chance.choice(["publish", "fetch", "fetch", "ack", "ack", "ack", "ack", "nak"])
        if action == "publish":
            await publish(bus, 1)
            last += 1
            owed = [each | {last} for each in owed]
        elif action == "fetch":
            await fetch(reader)
        elif held[reader]:
            message = held[reader].pop(chance.choice(sorted(held[reader])))
            if action == "ack":
                await message.ack_sync()
                owed[reader].discard(sequence(message))
            else:
                await bus.connection.request(message.reply, b"-NAK", timeout=30)
        assert owed[0] | owed[1] <= set(await trim(bus)), step
    await publish(bus, 1)
    nats_server.kill()
    await until(lambda: not bus.connection.is_connected)
    nats_server.start()
    assert owed[0] | owed[1] <= set(await persist(lambda: trim(bus)))


async def test_a_trim_leaves_unacknowledged_events_to_be_delivered_again(bus):
    lane = await subscribe(bus, "a")
    await publish(bus, 5)
    first, second, third, fourth = await take(bus, lane.source, 4)
    await first.ack_sync()
    await fourth.ack_sync()
    await bus.connection.request(second.reply, b'-NAK {"delay": 3600000000000}', timeout=30)
    assert await trim(bus) == [2, 3, 4, 5]
    assert (await Lanes(bus).progress(lane)).backlog == 3
    await bus.connection.request(third.reply, b"-NAK", timeout=30)
    again = await take(bus, lane.source, 2)
    assert list(map(sequence, again)) == [3, 5]
    for message in (second, *again):
        await message.ack_sync()
    assert await trim(bus) == []
    await publish(bus, 1)
    assert list(map(sequence, await take(bus, lane.source, 1))) == [6]


async def test_a_topics_only_event_expires(bus):
    await publish(bus, 1)
    assert await trim(bus) == []


async def test_a_paused_lane_holds_its_events(bus):
    await subscribe(bus, "a", paused=True)
    await publish(bus, 3)
    assert await trim(bus) == [1, 2, 3]


@pytest.mark.parametrize(
    ("topic", "status", "left"),
    [("a", {"startSequences": {"a": 3}}, [3, 4]), ("*", {}, [1, 2, 3, 4]), ("b", {}, [])],
)
async def test_a_trigger_holds_its_events_before_it_has_a_consumer(bus, topic, status, left):
    await publish(bus, 4)
    trigger = mqt("new", topic, status)
    await bus.resources.put(trigger.key, trigger)
    assert await trim(bus) == left


async def test_a_replay_holds_its_events_before_and_after_its_consumer_is_made(bus):
    await publish(bus, 5)
    trigger = mqt("again", "a", {"startSequences": {"a": 6}})
    await Lanes(bus).declare(topic_lane(trigger, "a"))
    replayed = changed(trigger, {"startSequences": {"a": 3}, "replays": 1})
    await bus.resources.put(trigger.key, replayed)
    assert await trim(bus) == [3, 4, 5]
    await Lanes(bus).declare(topic_lane(replayed, "a"))
    assert await trim(bus) == [3, 4, 5]


async def test_a_large_event_trims_as_far_as_it_needs(bus):
    topics = Topics(bus)
    await topics.ensure("a", TopicSettings(size=4096))
    await publish(bus, 20, b"x" * 100)
    await publish(bus, 1, b"x" * 3800)
    assert (await kept(bus, "a"))[-1] == 21


async def test_an_event_larger_than_its_topic_is_refused_and_trims_nothing(bus):
    await Topics(bus).ensure("a", TopicSettings(size=4096))
    await publish(bus, 2)
    with pytest.raises(Full, match="smaller than this event"):
        await publish(bus, 1, b"x" * 5000)
    assert await kept(bus, "a") == [1, 2]


async def test_the_janitor_trims_past_retention(connect, bus):
    topics = Topics(bus)
    await topics.publish("young", Envelope())
    await topics.ensure("a", TopicSettings(retention=0))
    lane = await subscribe(bus, "a")
    await publish(bus, 3)
    async with janitor(connect, bus):
        for message in await take(bus, lane.source, 2):
            await message.ack_sync()
        await becomes(lambda: kept(bus, "a"), [3])
    assert await kept(bus, "young") == [1]


async def test_a_topic_gets_room_though_another_stream_shrank_as_it_filled(bus):
    topics, cache = Topics(bus), StreamCache(bus, interval=3600)
    await topics.ensure("a", TopicSettings(size=4096))
    await topics.ensure("b")
    for name in "aaab":
        await bus.writer.stored(f"topics.{name}", {}, b"x" * 900)
    await cache.refresh()
    await topics.make_room("b")
    await bus.writer.stored("topics.a", {}, b"x" * 900)
    await cache.refresh()
    await TopicTrimmer(topics, cache).keep_room()
    assert await kept(bus, "a") == [3, 4]


async def test_a_plain_publisher_gets_room_without_waiting_for_a_sweep(connect, bus):
    async def stored():
        try:
            return await bus.writer.stored("topics.a", {}, b"x" * 900)
        except Full:
            return None

    async with janitor(connect, bus, sweep_interval=3600):
        await Topics(bus).ensure("a", TopicSettings(size=4096))
        lane = await subscribe(bus, "a")
        while await stored():
            pass
        assert await kept(bus, "a") == [1, 2, 3, 4]
        for message in await take(bus, lane.source, 4):
            await message.ack_sync()
        await Lanes(bus).remove(lane)
        for number in range(5, 25):
            assert (await until(stored)).sequence == number
