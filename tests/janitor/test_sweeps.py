import shutil
from datetime import UTC, datetime, timedelta

import pytest

from fissile.bus import layout
from fissile.components.janitor.duplicates import IdHistory
from fissile.model.envelope import Envelope
from fissile.model.plans import Revision
from fissile.service.tasks import persist
from fissile.storage.lanes.calls import Calls, async_lane, new_call_id
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.runs import inbox
from fissile.storage.topics import Topics, TopicSettings, topic_stream
from fissile.triggers.timer.ticks import Checkpoint, Ticks, timer_lane
from tests.janitor.support import becomes, janitor, kept, subscribe
from tests.support.waiting import until
from tests.triggers.support import lanes, take, timer

pytestmark = pytest.mark.oldest_server


async def sequences(bus, stream):
    return [each.sequence async for each in bus.reader.scan(stream, ">")]


async def consumers(bus, stream):
    found = await bus.jetstream.consumers(stream)
    return sorted(each["name"] for each in found if each["config"].get("durable_name"))


async def test_settled_ticks_go_and_the_checkpoint_stays(nats_server, connect, bus):
    lane, deleted = (timer_lane(timer(name, "@daily")) for name in ("job", "deleted"))
    await Lanes(bus).declare(lane)
    ticks, last, start = Ticks(bus, lane), Checkpoint(), datetime(2026, 1, 1, tzinfo=UTC)
    for day in range(5):
        last = await ticks.add(start + timedelta(day), last)
    await Ticks(bus, deleted).add(start, Checkpoint())
    taken = await take(bus, lane.source, 4)
    for index in (0, 1, 3):
        await taken[index].ack_sync()
    async with janitor(connect, bus):
        await becomes(lambda: sequences(bus, layout.TICKS), [3, 4, 5])
        assert (await Lanes(bus).progress(lane)).backlog == 2
        for message in (taken[2], *await take(bus, lane.source, 1)):
            await message.ack_sync()
        await becomes(lambda: sequences(bus, layout.TICKS), [5])
    nats_server.kill()
    await until(lambda: not bus.connection.is_connected)
    nats_server.start()
    assert await persist(ticks.checkpoint) == last
    assert (await ticks.add(start + timedelta(5), last)).sequence == 7


async def test_old_deletion_markers_are_forgotten(connect, bus):
    revision = Revision(id="1", namespace="default", name="work")
    for key in ("stays", "goes"):
        await bus.attempts.put(key, revision)
    await bus.attempts.delete("goes")
    async with janitor(connect, bus):
        await becomes(lambda: sequences(bus, bus.attempts.stream), [1])


async def test_stray_consumers_go_and_missing_ones_come_back(connect, bus):
    lane = await subscribe(bus, "a")
    redrive = await Lanes(bus).open_redrive(lane)
    source = lane.source
    await bus.jetstream.call(f"CONSUMER.DELETE.{source.stream}.{source.consumer}")
    for name in ("lane-stray-0", "users-own"):
        await Lanes(bus).ensure_consumer(source.model_copy(update={"consumer": name}))
    async with janitor(connect, bus):
        await becomes(lambda: consumers(bus, source.stream), [source.consumer, "users-own"])
    assert await consumers(bus, layout.WORK) == [redrive.consumer]


async def test_a_deleted_functions_async_lane_goes_once_it_is_empty(connect, bus):
    async def names():
        return sorted(lane.trigger for lane in await lanes(bus, "async"))

    calls = Calls(bus)
    busy, empty, alive = (async_lane("default", name) for name in ("busy", "empty", "alive"))
    revision = Revision(id="1", namespace="default", name="alive")
    await bus.plans.put(revision.key, revision)
    for lane in (busy, empty, alive):
        await calls.lanes.declare(lane)
    await calls.enqueue(Envelope(invocation=new_call_id(busy)))
    async with janitor(connect, bus):
        await becomes(names, ["alive", "busy"])
        [call] = await take(bus, busy.source, 1)
        await call.ack_sync()
        await becomes(names, ["alive"])
        await becomes(lambda: consumers(bus, layout.WORK), [alive.source.consumer])


async def test_a_deleted_functions_lane_stays_for_its_delayed_calls(connect, bus):
    calls, (delayed, empty) = Calls(bus), (async_lane("default", it) for it in ("later", "empty"))
    for lane in (delayed, empty):
        await calls.lanes.declare(lane)
    call_id = new_call_id(delayed)
    await calls.enqueue(Envelope(invocation=call_id, due=4e9))
    async with janitor(connect, bus):
        await becomes(lambda: consumers(bus, layout.WORK), [delayed.source.consumer])
        assert await calls.cancel(call_id)
        await becomes(lambda: consumers(bus, layout.WORK), [])


async def test_it_goes_on_after_an_outage(nats_server, connect, bus):
    topics = Topics(bus)
    await topics.ensure("a", TopicSettings(retention=0))
    async with janitor(connect, bus):
        nats_server.kill()
        await until(lambda: not bus.connection.is_connected)
        nats_server.start()
        await persist(lambda: topics.publish("a", Envelope()))
        await becomes(lambda: kept(bus, "a"), [])


def windows(rates, start=float("inf")):
    """The window after each minute, at these ids a second."""
    history = IdHistory(0, start)
    for minute, rate in enumerate(rates, 1):
        history.add(minute * 60, rate * 60, wanted=3600)
        yield round(history.window(3600, most=2_000_000))


@pytest.mark.parametrize(("rate", "window"), [(500, 3600), (2000, 1000), (100_000, 120)])
def test_the_window_holds_as_many_ids_as_are_allowed(rate, window):
    assert list(windows([rate] * 200))[-1] == window


def test_the_window_grows_back_as_the_burst_ages():
    after = list(windows([10_000] * 10 + [0] * 60))[9:]
    assert (after[0], after[10], after[-1]) == (200, 800, 3600)


def test_a_restarted_janitor_does_not_restore_a_short_window_at_once():
    assert list(windows([0, 0], start=200)) == [260, 320]


async def test_a_topic_busy_with_ids_gets_a_shorter_window_and_later_its_own(connect, bus):
    topics = Topics(bus)

    async def window(name):
        stream = await bus.jetstream.stream(topic_stream(name))
        return stream["config"]["duplicate_window"] // 10**9

    async def after_a_burst():
        for _ in range(100):
            await topics.publish("anonymous", Envelope())
        for _ in range(100):
            await topics.publish("named", Envelope(id=new_call_id(async_lane("a", "b"))))
        return await window("named")

    await topics.ensure("named", TopicSettings(duplicate_window=140))
    async with janitor(connect, bus, most_ids=50):
        await becomes(after_a_burst, 120)
        assert await window("anonymous") == 3600
    assert (await topics.info("named")).settings.duplicate_window == 140
    # As it stands once the burst has nearly aged out.
    await bus.jetstream.change_stream(topic_stream("named"), {"duplicate_window": 1395 * 10**8})
    async with janitor(connect, bus):
        await becomes(lambda: window("named"), 140)


async def test_acknowledged_work_that_a_killed_server_kept_is_removed(
    nats_server, connect, bus, tmp_path
):
    lane = async_lane("default", "job")
    await Lanes(bus).declare(lane)
    await Lanes(bus).ensure_consumer(inbox.SOURCE)
    sources, taken = (lane.source, inbox.SOURCE), []
    for source in sources:
        for name in "abc":
            await bus.writer.stored(source.subject.rstrip("*>") + name, {}, b"")
        taken += await take(bus, source, 2)

    def files(source):
        return next(nats_server.folder.glob(f"**/streams/{source.stream}/msgs"))

    async def restart(between):
        nats_server.stop()
        await until(lambda: not bus.connection.is_connected)
        for source in sources:
            between(files(source), tmp_path / source.stream)
        nats_server.start()
        await persist(lambda: bus.jetstream.stream(layout.INBOX))

    def restore(folder, copy):
        shutil.rmtree(folder)
        shutil.copytree(copy, folder)

    await restart(shutil.copytree)
    for message in taken:
        await message.ack_sync()
    for source in sources:
        await becomes(lambda stream=source.stream: held(bus, stream), (1, 3))
    await restart(restore)
    async with janitor(connect, bus):
        for source in sources:
            await becomes(lambda stream=source.stream: held(bus, stream), (1, 3))
    assert (await Lanes(bus).progress(lane)).backlog == 1


async def held(bus, stream):
    state = (await bus.jetstream.stream(stream))["state"]
    return state["messages"], state["first_seq"]
