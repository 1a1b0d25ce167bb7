"""What the janitor removes of state, and what it must leave."""

import time

import pytest

from fissile.bus import layout
from fissile.components.janitor.state import ReceiptCollector
from fissile.model.envelope import Envelope
from fissile.model.plans import Lane
from fissile.model.state import EventSettled, Receipt
from fissile.storage.lanes.calls import Calls, async_lane, new_call_id
from fissile.storage.lanes.dead_letters import DeadLetter, DeadLetters, Selection
from fissile.storage.state.receipts import Receipts, holder_of
from fissile.storage.topics import Topics
from tests.janitor.support import becomes, janitor, subscribe
from tests.state.support import Keys, new_event

pytestmark = pytest.mark.oldest_server

LONG_AGO = time.time() - 86_400


async def collect(bus, collector=None):
    collector = collector or ReceiptCollector(bus, await bus.plans.load("lanes.>", Lane), kept=0)
    await collector.collect({layout.RECEIPTS: await bus.jetstream.stream(layout.RECEIPTS)})
    return collector


async def kept(bus):
    found = bus.reader.scan(layout.RECEIPTS, ">")
    return {each.subject.rpartition(".")[2]: each.data async for each in found}


async def settle_next(bus, source):
    pull = f"$JS.API.CONSUMER.MSG.NEXT.{source.stream}.{source.consumer}"
    await (await bus.connection.request(pull, b"1", timeout=30, old_style=True)).ack_sync(30)


async def pending_event(bus, lane, **fields):
    receipt = await Topics(bus).publish(lane.topic, Envelope(b"x"))
    source = lane.source
    place = {"stream": source.stream, "consumer": source.consumer, "sequence": receipt.sequence}
    return new_event(accepted=LONG_AGO, **place | fields)


async def test_a_receipt_stays_for_as_long_as_its_event_can_run_again(bus):
    lane = await subscribe(bus, "t")
    calls = async_lane("default", "f")
    await Calls(bus).lanes.declare(calls)
    events = {name: await pending_event(bus, lane) for name in ("settled", "dead", "pending")}
    events["dead"].invocation = "dead"
    events["async"] = new_event(invocation=new_call_id(calls))
    await Calls(bus).enqueue(Envelope(invocation=events["async"].invocation))
    holders = {name: holder_of(event) for name, event in events.items()}
    holders |= {"named": holder_of(None, named=True), "run": holder_of(new_event(run="a:gone"))}
    await Receipts(bus).save([Receipt(name, it, name.encode(), 7) for name, it in holders.items()])
    await Receipts(bus).find("only-looked-for", None)
    letter = {"namespace": "default", "function": "f", "kind": "topic", "trigger": lane.trigger}
    letter |= {"topic": "t", "reason": "Http4xx", "message": "", "attempts": 1, "died": 1}
    await DeadLetters(bus).store(DeadLetter(id="dead", **letter), b"x")
    await settle_next(bus, lane.source)
    await settle_next(bus, lane.source)

    collector = await collect(bus)
    needed = {name: b"7 " + name.encode() for name in ("dead", "pending", "async", "named")}
    assert await kept(bus) == needed
    last = await bus.jetstream.last_sequence(layout.RECEIPTS)
    await collect(bus, collector)
    assert await bus.jetstream.last_sequence(layout.RECEIPTS) == last, "it copied them for nothing"

    await DeadLetters(bus).redrive(Selection(id="dead"))
    await collect(bus)
    assert await kept(bus) == needed
    await settle_next(bus, await Calls(bus).lanes.open_redrive(lane))
    await settle_next(bus, lane.source)
    await settle_next(bus, calls.source)

    async def left():
        await collect(bus)
        return set(await kept(bus))

    await becomes(left, {"named"})


async def test_a_call_that_comes_after_its_receipts_have_gone_changes_nothing(bus):
    lane, keys = await subscribe(bus, "t"), Keys(bus)
    late, pending = await pending_event(bus, lane), await pending_event(bus, lane)
    assert [await keys.add("n", late), await keys.add("n")] == [1, 2]
    await settle_next(bus, lane.source)
    await collect(bus)
    assert await kept(bus) == {}
    with pytest.raises(EventSettled):
        await keys.add("n", late)
    assert await keys.add("n", pending) == 3


async def test_expired_keys_are_removed_and_their_changes_remembered(bus, connect):
    keys, event = Keys(bus), new_event()
    large = b"x" * 5000
    await keys.change("set", "late", b"1", ttl=1)
    await keys.change("set", "stays", b"1")
    await keys.change("set", "renewed", b"1", ttl=0.05)
    await keys.change("set", "renewed", b"2")
    await keys.change("set", "brief", large, event, ttl=0.05)
    async with janitor(connect, bus):
        await becomes(keys.stored, 2)
    assert await keys.list() == ["renewed", "stays"]
    repeat = await keys.change("set", "brief", b"other", event)
    assert (repeat.value, await keys.get("brief")) == (large, None)
