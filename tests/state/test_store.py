"""Keys on a real bus. Each `Keys` stands for another router."""

import asyncio
import itertools
import random
import time

import pytest

from fissile.bus import layout
from fissile.model.errors import NotFound, Unavailable
from fissile.model.state import LARGEST_VALUE, NotANumber, TooManyKeys, VersionConflict
from fissile.storage.state import entries, quota
from fissile.storage.state.entries import keyspaces
from tests.safety.properties import FUZZ
from tests.state.support import Keys, new_event
from tests.support.waiting import until
from tests.support.writer import WriterWith

pytestmark = pytest.mark.oldest_server


async def test_versions_guard_writes_whatever_a_router_has_cached(bus):
    a, b = Keys(bus), Keys(bus)
    first = await a.change("set", "k", b"1", expect=0)
    second = await b.change("set", "k", b"text", expect=first.version)
    for stale in (0, first.version):
        for kind in ("set", "delete"):
            with pytest.raises(VersionConflict):
                await a.change(kind, "k", expect=stale)
    with pytest.raises(NotANumber):
        await b.add("k")
    await a.change("set", "k", b"5", expect=second.version)
    assert await b.add("k") == 6
    await a.change("delete", "k")
    assert (await b.get("k"), await b.stored()) == (None, 0)
    await b.change("set", "k", b"", expect=0)
    assert await a.get("k") == b""


async def test_a_deleted_key_stays_deleted_through_a_kill_of_the_server(nats_server, connect):
    async with connect("before") as bus:
        keys = Keys(bus)
        for key in ("kept", "gone", "gone"):
            await keys.add(key)
        await keys.change("delete", "gone")
        await keys.add("kept")
    nats_server.kill()
    nats_server.start()
    async with connect("after") as bus:
        keys = Keys(bus)
        assert (await keys.get("gone"), await keys.get("kept"), await keys.stored()) == (
            None,
            b"2",
            1,
        )


async def test_a_repeat_gets_its_first_outcome_after_any_later_change(bus):
    a, b = Keys(bus), Keys(bus)
    adding, deleting, updating = new_event(), new_event(), new_event()
    large = bytes(range(256)) * (LARGEST_VALUE // 256)
    await a.change("delete", "n", event=deleting)
    assert [await a.add("n", adding, 1), await a.add("n", adding, 2)] == [1, 2]
    await a.change("set", "n", large, updating)
    await b.change("delete", "n")
    await b.change("set", "n", b"40")
    for keys in (a, b):
        assert [await keys.add("n", adding, 1), await keys.add("n", adding, 2)] == [1, 2]
        assert (await keys.change("delete", "n", event=deleting)).repeat
        assert (await keys.change("set", "n", b"other", updating)).value == large
    assert await a.add("n", adding, 3) == 41


async def test_a_repeat_does_not_bring_back_a_key_or_need_room_for_it(bus):
    keys, event = Keys(bus, max_keys=1), new_event()
    await keys.add("gone", event)
    await keys.change("delete", "gone")
    assert (await keys.add("gone", event), await keys.stored()) == (1, 0)
    await keys.add("other")
    assert (await keys.add("gone", event), await keys.list()) == (1, ["other"])


async def test_a_new_event_costs_no_lookup(bus):
    keys = Keys(bus)
    await keys.add("n", new_event())
    before = (await bus.jetstream.call("INFO"))["api"]["total"]
    for _ in range(20):
        await keys.add("n", new_event())
    assert (await bus.jetstream.call("INFO"))["api"]["total"] - before <= 2
    assert await bus.jetstream.last_sequence(layout.RECEIPTS) == 20


@pytest.mark.parametrize("seed", range(2 * (FUZZ or 1)))
async def test_changes_count_once_through_lost_writes_kills_and_overlapping_runs(
    bus, seed, monkeypatch
):
    chance = random.Random(seed)
    store = bus.writer.store
    stored = bus.writer.stored

    async def unreliable(subject, headers, body):
        fate = chance.random()
        if fate < 0.1:
            await asyncio.sleep(chance.random() / 50)
        if 0.1 < fate < 0.13:
            raise Unavailable("never sent")
        receipt = await stored(subject, headers, body)
        if 0.13 < fate < 0.16:
            raise Unavailable("no answer")
        return receipt

    def lossy(subject, headers, body, done):
        if chance.random() < 0.05:
            done(Unavailable("never sent"))
        else:
            store(subject, headers, body, done)

    monkeypatch.setattr(bus, "writer", WriterWith(bus.writer, stored=unreliable, store=lossy))
    monkeypatch.setattr("fissile.storage.state.store._SAVED_TOGETHER", 1 + seed % 2)
    routers = [Keys(bus) for _ in range(3)]
    outcomes = {}

    async def run(event, key):
        keys = chance.choice(routers)
        for number in (1, 2):
            total = await keys.add(key, event, number)
            assert outcomes.setdefault((key, event.invocation, number), total) == total

    async def deliver(key):
        event = new_event(timed=chance.random() < 0.8)
        killed = asyncio.create_task(run(event, key))
        await asyncio.sleep(chance.random() / 200)
        if killed.cancel():
            routers[chance.randrange(3)] = Keys(bus)
        await asyncio.gather(run(event, key), run(event, key))
        return event, key

    async def worker():
        return [await deliver(chance.choice(["hot", "hot", "hot", "warm"])) for _ in range(8)]

    delivered = itertools.chain(*await asyncio.gather(*(worker() for _ in range(8))))
    await asyncio.gather(*(run(event, key) for event, key in delivered))
    for key in ("hot", "warm"):
        totals = sorted(total for (named, _, _), total in outcomes.items() if named == key)
        assert totals == list(range(1, len(totals) + 1))
        assert int(await routers[0].get(key)) == len(totals)
    assert len(outcomes) == 128


async def test_a_server_that_denies_having_the_stream_makes_no_key_absent(bus, monkeypatch):
    keys = Keys(bus)
    await keys.add("n")
    call, denials = bus.jetstream.call, []

    async def starting(endpoint, request=None):
        if request and denials:
            raise denials.pop()
        return await call(endpoint, request)

    monkeypatch.setattr(bus.jetstream, "call", starting)
    for read, expected in ((lambda: keys.get("n"), b"1"), (keys.list, ["n"])):
        denials += [NotFound("stream not found")] * 3
        assert await read() == expected


async def test_a_change_that_cannot_be_repeated_says_when_it_is_in_doubt(bus, monkeypatch):
    keys = Keys(bus)
    await keys.add("n")
    stored = bus.writer.stored

    async def unanswered(*message):
        await stored(*message)
        raise Unavailable("no answer")

    monkeypatch.setattr(bus, "writer", WriterWith(bus.writer, stored=unanswered))
    with pytest.raises(Unavailable, match="may or may not"):
        await keys.add("n")
    assert await keys.get("n") == b"2"


@pytest.mark.parametrize("routers", [1, 4])
async def test_concurrent_writers_fill_the_quota_and_never_pass_it(bus, routers):
    writers = [Keys(bus, max_keys=10) for _ in range(routers)]
    writes = (writers[n % routers].change("set", f"k{n}", b"1") for n in range(40))
    refused = await asyncio.gather(*writes, return_exceptions=True)
    keys, listed = writers[0], await writers[0].list()
    assert sum(isinstance(it, TooManyKeys) for it in refused) == 30
    assert len(listed) == await keys.stored() == 10
    assert await keys.add(listed[0]) == 2
    await keys.change("delete", listed[0])
    await keys.add("new")
    with pytest.raises(TooManyKeys, match="--state-max-keys"):
        await keys.add("newer")


async def test_expired_keys_and_a_killed_writers_reservation_make_room(bus, monkeypatch):
    keys = Keys(bus, max_keys=3)
    await keys.change("set", "stays", b"1")
    await keys.change("set", "brief", b"1", ttl=0.2)
    await keys.add("brief")
    monkeypatch.setattr(quota, "_RESERVED_FOR", 0.2)
    left = keys.entries.subject("left")
    await quota.reserve(keys.entries, left, await keys.entries.read(left))
    monkeypatch.undo()
    due = time.time() + 0.2
    await until(lambda: time.time() > due)
    assert (await keys.get("brief"), await keys.list()) == (None, ["stays"])
    assert [await keys.add("a"), await keys.add("b")] == [1, 1]
    assert await keys.list() == ["a", "b", "stays"]


async def test_keys_are_text_and_are_listed_in_order(bus, monkeypatch):
    monkeypatch.setattr(entries, "_OVERLAP", 2)
    names = ["a", "a-b", "a.b", "a/", "a//", "a/b", "a/b/c", "a0", "*", ">", " \r\n", "é", "/"]
    names += ["/".join("x" * 12), "/".join("x" * 11) + "y", "z" * 256]
    keys = Keys(bus, "my.shop")
    assert await keys.list() == []
    await asyncio.gather(*(keys.change("set", name, name.encode()) for name in names))
    await Keys(bus, "my").add("a/other")
    assert [await keys.get(name) for name in names] == [name.encode() for name in names]
    for prefix in ("", "a", "a/", "a/b", "*", "x/x/x/x/x/x/x/x/x/", "none"):
        expected = sorted(name for name in names if name.startswith(prefix))
        assert await keys.list(prefix, limit=3) == expected
    assert {(it.name, it.keys) for it in await keyspaces(bus)} == {("my.shop", 16), ("my", 1)}

    page, cursor = await keys.store.page(keys.entries, "", "", 10)
    for each in page:
        await keys.change("delete", each.key)
    page, _ = await keys.store.page(keys.entries, "", cursor, 100)
    assert [each.key for each in page] == sorted(names)[10:]
