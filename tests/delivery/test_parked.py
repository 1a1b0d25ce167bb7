"""Parked events on a real bus: how they are found, and who counts them as pending."""

import pytest

from fissile.bus.events.instances import InstanceAbandoned
from fissile.components.janitor.lanes import LaneReconciler
from fissile.model.envelope import Envelope
from fissile.model.instances import Instance
from fissile.model.plans import Source
from fissile.router.dispatch.fencing import fence_predecessor
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.calls import async_lane
from fissile.storage.lanes.consumers import DEBOUNCED, Lanes
from fissile.storage.lanes.dead_letters import DeadLetters, Selection
from fissile.storage.lanes.orphaned_events import OrphanedEvents
from fissile.storage.lanes.parked import ParkedEvents
from fissile.storage.schedule import Key, Schedule
from fissile.storage.topics import Topics, topic_stream, topic_subject

pytestmark = pytest.mark.oldest_server

KEYS = ["", "a.b *>", "zoë", "route\nkey"]


@pytest.fixture
async def lane(bus):
    """It has settled or parked the topic's ten events."""
    for number in range(10):
        await Topics(bus).publish("t", Envelope(b"%d" % number))
    source = Source(
        stream=topic_stream("t"), subject=topic_subject("t"), consumer="lane-1-0", start=11
    )
    lane = async_lane("default", "f").model_copy(update={"kind": "topic", "source": source})
    await Lanes(bus).declare(lane)
    return lane


async def park(bus, lane, key, origins):
    events = ParkedEvents(bus, lane.source.consumer)
    await events.open(lane.id)
    for origin in origins:
        facts = {
            "invocation": f"{origin:x}",
            "first": (origin, 1.0),
            "parked": (origin, origin, ""),
        }
        await EnvelopeStore(bus).send(events.stream, events.subject(key), Envelope(b"x", **facts))
    return events


async def test_each_key_finds_its_own_events_whatever_its_text(bus, lane):
    for origin in range(1, 41):
        events = await park(bus, lane, KEYS[origin % 4], [origin])
    keys, last = await events.keys()
    assert (sorted(keys), last, (await events.last(None)).origin) == (sorted(KEYS), 40, 40)
    for origin in range(1, 42):
        found = await events.search("zoë", origin, 38)
        assert (found and found.origin) == next((n for n in range(2, 39, 4) if n >= origin), None)
    await events.delete(2)
    await events.delete(2)
    assert ((await events.next("zoë", 1)).origin, await events.count()) == (6, 39)


async def test_deleting_again_takes_only_the_same_events(bus, lane):
    events = await park(bus, lane, "hot", range(11, 17))
    await events.delete(1)
    await events.delete_all({1: 11, 2: 12, 3: 99, 5: 15, 9: 19})
    assert [(await events.next("hot", start)).origin for start in (1, 4, 5)] == [13, 14, 16]


async def test_a_topic_keeps_what_is_parked_and_the_backlog_counts_it(bus, lane):
    topics, events = Topics(bus), await park(bus, lane, "hot", [4, 7])
    for sequence, oldest, backlog in ((1, 4, 2), (2, 7, 1)):
        await topics.trim(await topics.info("t"), 11)
        progress = await Lanes(bus).progress(lane)
        assert (progress.backlog, progress.first_unsettled) == (backlog, oldest)
        assert (await topics.info("t")).first_sequence == oldest
        await events.delete(sequence)
    await topics.trim(await topics.info("t"), 11)
    assert (await topics.info("t")).events == 0


async def test_a_takeover_ends_the_instance_in_which_a_parked_event_may_run(bus, lane):
    instance = Instance(id="i", namespace="default", environment="e", function="f", state="ready")
    await bus.instances.put(instance.key, instance)
    await fence_predecessor(bus, lane)
    await park(bus, lane, "hot", [4])

    async def end(event):
        await bus.instances.delete(instance.key)

    await bus.on(InstanceAbandoned, end)
    await bus.share_queue("executor")
    await fence_predecessor(bus, lane)
    assert await bus.instances.get(instance.key, Instance) is None


async def test_a_broker_triggers_parked_and_debounced_records_outlast_it(bus, lane):
    await Topics(bus).trim(await Topics(bus).info("t"), 11)
    await park(bus, lane, "hot", [4, 7])
    second = await Lanes(bus).open_redrive(lane)
    waiting = Envelope(b"x", invocation="9", first=(9, 1.0))
    await Schedule(bus).put(
        Key(DEBOUNCED, lane.id, "k"), 4e9, second.stream, second.subject, waiting
    )
    await OrphanedEvents(bus).inbox(lane)
    await Lanes(bus).remove(lane)
    letters = [entry.record async for entry in DeadLetters(bus).find(Selection())]
    assert [(it.sequence, it.headers) for it in letters] == [(4, {}), (7, {}), (9, {})]
    assert await Schedule(bus).count(DEBOUNCED, lane.id) == 0
    assert await ParkedEvents(bus, lane.source.consumer).count() == 0


async def test_the_janitor_removes_parked_events_only_when_their_lane_is_gone(bus, lane):
    events = await park(bus, lane, "hot", [4])
    # Its own copy of the plans lags.
    janitor = LaneReconciler(bus, {}, grace=0)
    for left in (1, 0):
        for _ in range(2):
            await janitor.sweep({events.stream: await bus.jetstream.stream(events.stream)})
            if not await events.count():
                break
        assert await events.count() == left
        await bus.plans.delete(lane.key)


async def test_a_keys_last_event_is_found_after_later_ones_are_deleted(bus, lane):
    for origin in range(1, 21):
        events = await park(bus, lane, "hot" if origin % 3 else "other", [origin])
    found = []
    while last := await events.last("hot"):
        found.append(last.origin)
        await events.delete(last.sequence)
    assert found == [origin for origin in range(20, 0, -1) if origin % 3]
