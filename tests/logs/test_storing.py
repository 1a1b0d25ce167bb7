"""Lines on the bus: their order, their room, and outages."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from fissile.bus.layout import LOGS
from fissile.service.tasks import stop
from fissile.storage.logs.lines import Selection, log_subject, pack
from fissile.storage.logs.reading import invocation_lines, recent
from fissile.storage.logs.room import give_up_logs
from fissile.storage.logs.shipper import Shipper
from tests.logs.support import line
from tests.support.waiting import until

pytestmark = pytest.mark.oldest_server


@asynccontextmanager
async def shipping(bus, **options):
    shipper = Shipper(bus, **options)
    task = asyncio.create_task(shipper.run())
    try:
        yield shipper
    finally:
        await stop(task)


async def stored(bus, function="f", last=100_000, **filters):
    return (await recent(bus, Selection("default", function, **filters), last)).lines


async def arrival(bus, wanted):
    async def is_newest():
        return await stored(bus, wanted.function, 1) == [wanted]

    await until(is_newest)


async def test_the_newest_lines_are_found_however_far_back(bus):
    lines = [line(n, function="fg"[n > 20], request_id=f"r{n % 2}") for n in range(1, 200)]
    for one in lines:
        await bus.writer.stored(log_subject("default", one.function), {}, b"[%b]" % pack(one))
    assert await stored(bus, last=3) == lines[17:20]
    assert await stored(bus, "g", 150) == lines[-150:]
    assert await stored(bus, "", grep="19") == [one for one in lines if "19" in one.text]
    assert await invocation_lines(bus, "default", "f", "r1") == lines[:20:2]
    assert await invocation_lines(bus, "other", "f", "r1") == []


async def test_lines_wait_out_an_outage_and_what_did_not_fit_is_counted(bus, nats_server):
    async with shipping(bus, largest_backlog=2000) as shipper:
        nats_server.kill()
        await until(lambda: not bus.connection.is_connected)
        lines = [line(n) for n in range(1, 501)]
        shipper.add(lines)
        nats_server.start()

        async def noticed():
            return bus.connection.is_connected and await stored(bus, grep="dropped")

        await until(noticed)
    *kept, notice = await stored(bus)
    assert 0 < len(kept) == 500 - notice.dropped
    assert kept == lines[: len(kept)]


async def test_a_loud_function_pushes_out_only_its_own_lines_and_a_full_disk_all(bus):
    await bus.jetstream.change_stream(LOGS, {"max_bytes": 8 << 20})
    quiet = line(1, function="quiet")
    loud = [line(n, "x" * 10_000) for n in range(2, 1200)]
    async with shipping(bus) as shipper:
        shipper.add([quiet, *loud])
        await arrival(bus, loud[-1])
    kept = await stored(bus)
    assert 50 < len(kept) < 130
    assert kept == loud[-len(kept) :]
    assert await stored(bus, "quiet") == [quiet]

    async with shipping(bus) as shipper:
        shipper.add(one._replace(function="other") for one in loud[:60])
        await arrival(bus, loud[59]._replace(function="other"))
    assert [await give_up_logs(bus.jetstream) >= 1 << 20 for _ in range(2)] == [True, False]
    assert await stored(bus, "") == []
