"""When a router may start a lane's events."""

import asyncio

import pytest

from fissile.model.envelope import Envelope
from fissile.router.budget import Budget
from fissile.router.dispatch.delivery import MAIN
from fissile.router.dispatch.in_flight import InFlight
from fissile.router.dispatch.takeover import Takeover
from fissile.service.tasks import stop
from fissile.storage.lanes import consumers
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.lanes.pull_consumer import PullBudget
from fissile.storage.topics import Topics
from tests.janitor.support import subscribe
from tests.support.waiting import until
from tests.triggers.support import take


def resyncing():
    takeover = Takeover(ordered=True)
    takeover.activate()
    assert takeover.resync()
    return takeover


def test_an_unordered_lane_never_resyncs():
    takeover = Takeover(ordered=False)
    takeover.activate()
    assert (takeover.resync(), takeover.state) == (False, "active")


def test_an_ordered_lane_starts_once_no_event_is_missing():
    takeover = resyncing()
    assert takeover.on_count(takeover.epoch, missing=5, last_number=40) == 5
    assert takeover.state == "resyncing"
    assert takeover.on_count(takeover.epoch, missing=0, last_number=45) == 0
    assert (takeover.state, takeover.last_number) == ("active", 45)


def test_it_pulls_one_at_a_time_while_new_events_come_instead_of_the_missing():
    takeover = resyncing()
    takeover.last_was_repeat = False
    assert takeover.on_count(takeover.epoch, missing=5, last_number=40) == 1


def test_an_answer_from_before_the_latest_gap_does_not_count():
    takeover = resyncing()
    asked_in = takeover.epoch
    takeover.resync()
    takeover.on_count(asked_in, missing=0, last_number=40)
    assert takeover.state == "resyncing"


def test_nothing_but_the_lease_ends_a_standby():
    takeover = resyncing()
    takeover.stand_by()
    assert not takeover.resync()
    assert takeover.on_count(takeover.epoch, missing=3, last_number=40) == 0
    takeover.on_count(takeover.epoch, missing=0, last_number=40)
    assert takeover.state == "standby"


@pytest.mark.oldest_server
async def test_an_event_that_came_early_waits_for_those_that_the_server_forgot(bus, monkeypatch):
    monkeypatch.setattr(consumers, "ACK_WAIT", 3600)
    lane = await subscribe(bus, "a", ordered=True)
    for _ in range(4):
        await Topics(bus).publish("a", Envelope(b""))
    # A router that has died had the first three.
    await take(bus, lane.source, 3)
    in_flight = InFlight(bus, lane, Budget(), PullBudget(), lambda: None)
    in_flight.takeover.activate()
    in_flight.resync()
    task = asyncio.create_task(in_flight.run())
    try:
        await until(lambda: in_flight.held)
        assert (list(in_flight.held), in_flight.takeover.state) == ([(MAIN, 4)], "resyncing")
        # As a killed server does, when it had not saved the consumer's state.
        await bus.jetstream.call(f"CONSUMER.DELETE.{lane.source.stream}.{lane.source.consumer}")
        await Lanes(bus).ensure_consumer(lane.source)
        await until(lambda: in_flight.takeover.state == "active")
        for sequence in (1, 2, 3, 4):
            await until(lambda: in_flight.queue.ready or in_flight.fill(10))
            delivery = in_flight.queue.take()
            assert delivery.position == (MAIN, sequence)
            await in_flight.acknowledge_confirmed(delivery)
    finally:
        await stop(task)
