"""Counts and records on a real bus: through outages, at their limits, and far back."""

import asyncio
import os
import time
from contextlib import asynccontextmanager

import pytest

from fissile.bus import layout
from fissile.components.controller.telemetry import aggregator
from fissile.components.controller.telemetry.aggregator import MetricsAggregator
from fissile.components.controller.telemetry.search import MOST_INVOCATIONS, Search
from fissile.model.plans import DISK_PRESSURE_KEY, DiskPressure, Revision
from fissile.service.tasks import persist, stop
from fissile.storage.telemetry import records
from fissile.storage.telemetry import reporter as reporter_module
from fissile.storage.telemetry.counts import CounterKey, Counts, Series
from fissile.storage.telemetry.reporter import Reporter
from tests.support.waiting import until

pytestmark = pytest.mark.oldest_server

SERIES = Series("default", "f", "", "r1", "http", "route", "/f", "GET", 200)
LOST = CounterKey("lost_record", "default", "f")
PLANS = {(revision := Revision(id="r1", namespace="default", name="f")).key: revision}


def reporter_on(bus, plans=PLANS):
    return Reporter(bus, plans, lambda: None)


def record(name, function="f", **fields):
    return {"id": name, "namespace": "default", "function": function, "time": time.time(), **fields}


def call(reporter, name="", series=SERIES, **fields):
    reporter.report.tallies[series].observe(0.003)
    reporter.record(record(name, **fields), failed=False)


async def stored_ids(bus, function="f"):
    batches = records.Records(bus).latest(records.subject("default", function))
    return sorted([it.id async for stored in batches for it in records.unpack(stored)])


@asynccontextmanager
async def running(part):
    task = asyncio.create_task(part.run())
    try:
        yield part
    finally:
        await stop(task)


async def calls_in(ledger):
    await ledger.catch_up()
    return sum(tally.calls for tally in ledger.totals.tallies.values())


async def test_what_is_counted_during_an_outage_arrives_once(bus, nats_server):
    reporter = reporter_on(bus)
    call(reporter, "a")
    await reporter.flush()
    nats_server.kill()
    await until(lambda: not bus.connection.is_connected)
    for name in "bcd":
        call(reporter, name)
        await reporter.flush()
    nats_server.start()
    await until(lambda: bus.connection.is_connected)

    async def has_all():
        return (await Counts(bus).since(0))[SERIES].calls >= 4

    async with running(reporter):
        await until(lambda: persist(has_all, 30))
    assert (await Counts(bus).since(0))[SERIES].calls == 4
    assert await stored_ids(bus) == ["a", "b", "c", "d"]


async def test_records_give_way_on_a_full_disk_or_a_full_buffer_and_are_counted(bus, monkeypatch):
    plans = {DISK_PRESSURE_KEY: DiskPressure(message="full")}
    reporter = reporter_on(bus, plans)
    call(reporter, "a")
    await reporter.flush()
    plans.clear()
    monkeypatch.setattr(reporter_module, "MOST_UNSENT", 1000)
    call(reporter, "b", message=os.urandom(2000).hex())
    await reporter.flush()
    call(reporter, "c")
    await reporter.flush()

    assert await stored_ids(bus) == ["c"]
    async with running(MetricsAggregator(bus, PLANS)) as ledger:
        assert await calls_in(ledger) == 3
        assert ledger.totals.counters[LOST] == 2


async def test_a_flood_of_records_stays_in_its_room_and_keeps_the_newest(bus):
    await bus.jetstream.change_stream(layout.RECORDS, {"max_bytes": 1 << 20})
    reporter = reporter_on(bus)
    for number in range(6000):
        call(reporter, f"{number:04}", message=os.urandom(256).hex())
    await reporter.flush()
    kept = await stored_ids(bus)
    assert 1000 < len(kept) < 6000
    assert kept == [f"{number:04}" for number in range(6000 - len(kept), 6000)]


async def test_totals_outlast_their_reports_and_leave_with_their_function(bus, monkeypatch):
    monkeypatch.setattr(aggregator, "_CHECKPOINT_EVERY", 0)
    reporter = reporter_on(bus)
    async with running(MetricsAggregator(bus, PLANS)) as first:
        for series in (SERIES, SERIES._replace(revision="r2"), SERIES._replace(function="gone")):
            call(reporter, series=series)
            await reporter.flush()
        await until(lambda: first._saved == 3)
        assert len(first.totals.tallies) == 2
    call(reporter)
    await reporter.flush()
    async with running(MetricsAggregator(bus, PLANS)) as second:
        assert await calls_in(second) == 4
        await until(lambda: second._saved == 4)

    await bus.jetstream.call(f"STREAM.PURGE.{layout.COUNTS}")
    call(reporter)
    await reporter.flush()
    async with running(MetricsAggregator(bus, PLANS)) as third:
        await until(lambda: third._saved == 5)
        assert await calls_in(third) == 4
        assert {series.function for series in third.totals.tallies} == {"f"}


async def test_a_trace_is_found_among_many_and_leaves_out_its_cause_s_other_effects(bus):
    reporter = reporter_on(bus)

    async def store(*found):
        for each in found:
            reporter.record(each, failed=False)
        await reporter.flush()

    await store(record("root"))
    await store(*(record(f"n{number}", f"noise{number}") for number in range(600)))
    await store(record("grandchild", "g", cause="wanted"), record("sibling", "s", cause="parent"))
    # A call can end after those that it caused.
    await store(record("wanted", cause="parent"), record("parent", "p", cause="root"))
    await store(record("decoy", message='"id":"wanted"', path="wanted"))
    search = Search(bus, "wanted", "")
    assert {it.id for it in await search.run()} == {"root", "parent", "wanted", "grandchild"}
    assert not search.truncated

    await store(*(record(f"w{number}", cause="wanted") for number in range(2 * MOST_INVOCATIONS)))
    search = Search(bus, "wanted", "")
    assert len(await search.run()) <= MOST_INVOCATIONS + 2
    assert search.truncated
