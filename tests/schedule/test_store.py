"""The store of due times and its releaser, on a real nats-server."""

import asyncio
import os
import random
import time
from contextlib import asynccontextmanager

import pytest

from fissile.bus import layout
from fissile.bus.bus import Bus, BusSettings
from fissile.components.janitor.blobs import BlobCollector
from fissile.model.envelope import Envelope
from fissile.model.errors import Conflict, Full, Unavailable
from fissile.service.tasks import stop
from fissile.storage.schedule import Key, Schedule
from fissile.storage.topics import Topics, TopicSettings, topic_stream, topic_subject
from fissile.triggers.timer import due_index, releaser
from fissile.triggers.timer.due_index import DueIndex, Entry
from fissile.triggers.timer.releaser import Releaser
from tests.support.waiting import until

YEAR = 365 * 86_400


@pytest.fixture(autouse=True)
def small_runs(monkeypatch):
    """So that a few hundred items take the paths of a million."""
    monkeypatch.setattr(due_index, "RUN_LENGTH", 32)
    monkeypatch.setattr(due_index, "_KEPT", 4)
    monkeypatch.setattr(due_index, "_HEAD", 5)
    monkeypatch.setattr(releaser, "RUN_LENGTH", 32)
    monkeypatch.setattr(releaser, "_SAVE_INTERVAL", 0.02)
    monkeypatch.setattr(releaser, "_SHORTEST_RETRY", 0.05)


@asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        await stop(task)


def key(name, topic="out"):
    return Key("event", topic, str(name))


async def put(bus, name, delay=0.0, topic="out", body=None, **options):
    envelope = Envelope(str(name).encode() if body is None else body, id=str(name))
    target = topic_stream(topic), topic_subject(topic)
    due = time.time() + delay
    return await Schedule(bus).put(key(name, topic), due, *target, envelope, **options)


async def released(bus, topic="out"):
    await Topics(bus).ensure(topic)
    found = bus.reader.scan(topic_stream(topic), topic_subject(topic))
    return [each async for each in found]


async def names(bus, topic="out"):
    return [each.data.decode() for each in await released(bus, topic)]


async def drained(bus, left=0):
    async def done():
        return (await bus.jetstream.stream(layout.SCHEDULE))["state"]["messages"] == left

    await until(done)


@pytest.mark.oldest_server
async def test_an_item_arrives_whole_and_not_before_it_is_due(bus):
    envelope = Envelope(b"hi", {"Size": "groß"}, "one", "k", cause="c", depth=3)
    async with running(Releaser(bus).run()):
        await put(bus, "far", YEAR)
        due = time.time() + 0.2
        await Schedule(bus).put(key(1), due, topic_stream("out"), topic_subject("out"), envelope)
        await drained(bus, left=1)
    [stored] = await released(bus)
    assert Topics(bus).envelopes.unpack(stored) == envelope
    assert stored.time >= due


@pytest.mark.oldest_server
async def test_a_key_is_replaced_kept_or_cancelled(bus):
    schedule = Schedule(bus)
    first = await put(bus, "a", body=b"old")
    second = await put(bus, "a", body=b"new", expect=first.sequence, note={"n": 1})
    with pytest.raises(Conflict):
        await put(bus, "a", expect=first.sequence)
    assert (await put(bus, "a", body=b"repeat", once=True)).duplicate
    item = await schedule.get(key("a"))
    assert (item.sequence, item.note, item.envelope.body) == (second.sequence, {"n": 1}, b"new")
    await put(bus, "b")
    assert [await schedule.cancel(key("b")) for _ in range(2)] == [True, False]
    async with running(Releaser(bus).run()):
        await drained(bus)
    assert await names(bus) == ["new"]
    assert not await schedule.cancel(key("a"))


@pytest.mark.oldest_server
async def test_pages_cover_a_group_once_and_any_text_is_an_id(bus):
    schedule, ids = Schedule(bus), ["a.b", "*", "> x", "ü\r\n", "5"]
    for name in ids:
        await put(bus, name, YEAR)
        await put(bus, name, YEAR, topic="other")
    first = await schedule.page("event", "out", limit=3)
    rest = await schedule.page("event", "out", after=first[-1].sequence, limit=3)
    assert [item.key.id for item in first + rest] == ids
    assert [await schedule.count("event", group) for group in ("out", None, "x")] == [5, 10, 0]
    assert await schedule.clear("event", "out") == 5
    assert {item.key.group for item in await schedule.page("event")} == {"other"}


@pytest.mark.oldest_server
async def test_a_backlog_is_released_in_order_of_due_times(bus):
    await Topics(bus).ensure("out")
    order = list(range(300))
    for number in random.Random(1).sample(order, 300):
        await put(bus, number, -1e6 + number * 100)
    index = DueIndex(bus)
    await index.load()
    for item in await Schedule(bus).page("event", limit=300):
        index.add(releaser._entry(item))
        await index.spill()
    await index.save()
    async with running(Releaser(bus).run()):
        await drained(bus)
    assert await names(bus) == [str(number) for number in order]


async def race_with_cancels(buses, count):
    """Two releasers overlap, and are killed over and over, while every other item is cancelled."""
    bus, chance = buses[0], random.Random(2)
    await Topics(bus).ensure("out")

    async def flaky(bus):
        while True:
            async with running(releaser._Term(bus).run()) as term:
                await asyncio.wait([term], timeout=chance.uniform(0.02, 0.25))
                if term.done():
                    assert isinstance(term.exception(), Conflict)

    async def one(number):
        await asyncio.sleep(chance.uniform(0, 1))
        await put(bus, number, 0.05)
        await asyncio.sleep(chance.uniform(0, 0.2))
        return number % 2 and await Schedule(bus).cancel(key(number))

    async with running(flaky(buses[1])) as first, running(flaky(buses[2])) as second:
        cancelled = await asyncio.gather(*map(one, range(count)))
        assert not first.done()
        assert not second.done()
    async with running(Releaser(bus).run()):
        await drained(bus)
    assert sorted(map(int, await names(bus))) == [n for n in range(count) if not cancelled[n]]


@pytest.mark.oldest_server
async def test_each_item_is_released_once_or_cancelled_and_never_both(bus, connect):
    async with connect("a") as one, connect("b") as other:
        await race_with_cancels([bus, one, other], 400)


async def test_the_same_holds_on_a_cluster(nats_cluster):
    def connect(server):
        return Bus.connect(BusSettings(nats_url=server.url, name=server.name))

    a, b, c = nats_cluster.servers
    async with connect(a) as first, connect(b) as second, connect(c) as third:
        await race_with_cancels([first, second, third], 200)


async def test_a_repeat_is_a_duplicate_only_of_what_a_cluster_has_stored(nats_cluster):
    def put_twice(bus, name):
        schedule, item = Schedule(bus), (key(name), YEAR, "stream", "subject", Envelope(b""))
        puts = [schedule.put(*item, once=True) for _ in range(2)]
        return asyncio.gather(*puts, return_exceptions=True)

    async with Bus.connect(BusSettings(nats_url=nats_cluster.url)) as bus:
        assert [receipt.duplicate for receipt in await put_twice(bus, "a")] == [False, True]
    leader = nats_cluster.leader(layout.SCHEDULE)
    async with Bus.connect(BusSettings(nats_url=leader.url)) as bus:
        for server in nats_cluster.servers:
            if server is not leader:
                server.freeze()
        assert [isinstance(it, Unavailable) for it in await put_twice(bus, "b")] == [True, True]


async def test_a_claim_decides_even_if_its_maker_was_killed(bus):
    schedule = Schedule(bus)
    for name in ("release", "cancel"):
        await put(bus, name)
        await schedule.claim(await schedule.get(key(name)), name)
    assert not await schedule.cancel(key("release"))
    async with running(Releaser(bus).run()):
        await drained(bus)
    assert await names(bus) == ["release"]


@pytest.mark.oldest_server
async def test_a_full_topic_holds_up_no_other_and_its_items_can_be_cancelled(bus):
    topics = Topics(bus)
    await topics.ensure("tight", TopicSettings(size=1024))
    for number in range(100):
        await put(bus, number, topic="tight", body=b"%d " % number + b"x" * 2000)
    async with running(Releaser(bus).run()):
        await put(bus, "free")
        await drained(bus, left=100)
        assert await names(bus) == ["free"]
        await until(lambda: Schedule(bus).cancel(key(0, "tight")))
        await topics.configure("tight", TopicSettings())
        await drained(bus)
    assert sorted(int(text.split()[0]) for text in await names(bus, "tight")) == [*range(1, 100)]


@pytest.mark.oldest_server
async def test_a_full_schedule_refuses_and_still_drains(bus):
    await bus.jetstream.change_stream(layout.SCHEDULE, {"max_bytes": 4096})
    await put(bus, "a", body=b"a" * 3000)
    with pytest.raises(Full, match="fissile delayed list"):
        await put(bus, "b", body=b"b" * 3000)
    async with running(Releaser(bus).run()):
        await drained(bus)
    assert await names(bus) == ["a" * 3000]


async def test_a_large_body_outlasts_the_janitor_and_is_collected_after_its_release(bus):
    topics, body = Topics(bus), os.urandom(3 << 20)
    await put(bus, "big", body=body)
    await put(bus, "cancelled", body=body)
    await Schedule(bus).cancel(key("cancelled"))
    janitor = BlobCollector(bus, topics, grace=0)
    await janitor.collect()
    await janitor.collect_abandoned()
    assert len(await topics.envelopes.blobs.uploads()) == 1
    async with running(Releaser(bus).run()):
        await drained(bus)
    await janitor.collect()
    assert len(await topics.envelopes.blobs.uploads()) == 1
    [stored] = await released(bus)
    assert await topics.envelopes.body(topics.envelopes.unpack(stored)) == body


async def test_an_item_for_a_stream_that_is_gone_is_dropped_and_so_is_a_stray_message(bus):
    await Schedule(bus).put(key(1), 0, "bridge-gone", "fissile.gone.x", Envelope())
    await bus.writer.stored("fissile.schedule.x", {"Fissile-Schedule": "[1]"}, b"")
    await put(bus, "next")
    async with running(Releaser(bus).run()):
        await drained(bus)
    assert await names(bus) == ["next"]


async def test_the_wall_clock_decides_when_it_jumps(bus, monkeypatch):
    real, jump = time.time, [0]
    monkeypatch.setattr(releaser, "_LONGEST_NAP", 0.02)
    monkeypatch.setattr(time, "time", lambda: real() + jump[0])
    await put(bus, "year", YEAR)
    await put(bus, "now")
    jump[0] = -3600
    async with running(Releaser(bus).run()):
        await put(bus, "earlier")
        await drained(bus, left=2)
        assert await names(bus) == ["earlier"]
        jump[0] = YEAR
        await drained(bus)
    assert await names(bus) == ["earlier", "now", "year"]


async def saved_entries(bus):
    stored = await Topics(bus).envelopes.fetch(
        layout.SCHEDULE_INDEX, {"last_by_subj": due_index._CHECKPOINT}
    )
    saved = due_index._Checkpoint.model_validate_json(stored.data if stored else "{}")
    return saved.position, len(saved.runs)


async def test_the_index_does_not_grow_with_replaced_items(bus):
    async with running(Releaser(bus).run()):
        for _ in range(600):
            last = await put(bus, "same", YEAR)
            await asyncio.sleep(0)

        async def small():
            position, runs = await saved_entries(bus)
            stored = (await bus.jetstream.stream(layout.SCHEDULE_INDEX))["state"]["messages"]
            return position == last.sequence and runs <= 5 and stored == runs + 1

        await until(small)


@pytest.mark.parametrize("damage", ["runs", "entries"])
async def test_a_damaged_index_is_made_again(bus, damage):
    for number in range(100):
        await put(bus, number)
    index = DueIndex(bus)
    await index.load()
    for item in await Schedule(bus).page("event"):
        if damage == "runs" or item.sequence > 90:
            index.add(releaser._entry(item))
    await index.spill()
    await index.save()
    await bus.jetstream.call(f"STREAM.PURGE.{layout.SCHEDULE_INDEX}", {"filter": due_index._RUNS})
    async with running(Releaser(bus).run()):
        await drained(bus)
    assert len(await names(bus)) == 100


async def test_the_index_gives_every_entry_back_through_restarts(bus):
    chance, waiting, numbers = random.Random(3), {}, iter(range(1, 10**6))
    index = DueIndex(bus)
    await index.load()
    for now in range(120):
        for _ in range(chance.randrange(20)):
            entry = Entry(now + chance.uniform(0, 40), next(numbers), 0, 7)
            await bus.writer.stored("fissile.schedule.x", {}, b"")
            waiting[entry.sequence] = entry
            index.add(entry)
        await index.spill()
        batch = await index.take(now, 25, 1 << 20)
        assert batch == sorted(e for e in waiting.values() if e.due <= now)[:25]
        if chance.random() < 0.2:
            await index.save()
            index = DueIndex(bus)
            await index.load()
        else:
            for entry in batch:
                index.done(waiting.pop(entry.sequence))
    assert await index.count() == len(waiting) > 64


async def test_another_group_overtakes_a_burst(bus):
    index = DueIndex(bus)
    await index.load()
    for sequence in range(1, 200):
        index.add(Entry(1, sequence, 0, 1))
    await index.spill()
    index.add(same := Entry(2, 200, 0, 1))
    index.add(other := Entry(2, 201, 0, 2))
    batch = await index.take(3, 10, 1 << 20)
    assert other in batch
    assert same not in batch
