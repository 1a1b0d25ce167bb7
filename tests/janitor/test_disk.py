"""nats-server stores on a small tmpfs, in a mount namespace that only these tests use."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fissile.model.envelope import Envelope
from fissile.model.errors import Full, Invalid
from fissile.model.plans import DISK_PRESSURE_KEY, DiskPressure
from fissile.storage.logs.lines import log_subject
from fissile.storage.topics import Topics
from tests.janitor.support import becomes, janitor, kept, subscribe
from tests.support.nats import NatsServer
from tests.support.waiting import until
from tests.triggers.support import take

pytestmark = pytest.mark.oldest_server

MIB = 1 << 20
EVENT = bytes(MIB // 2)


@pytest.fixture
def small_disk(tmp_path):
    """The tmpfs, as seen from outside through the process that holds the namespace."""
    script = 'mount -t tmpfs -o size=100m tmpfs "$0" && echo mounted && exec cat'
    if sys.platform != "linux" or not shutil.which("unshare"):
        pytest.skip("needs Linux and util-linux's unshare")
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs unprivileged user namespaces")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")


@pytest.fixture
def nats_server(nats_program, small_disk):
    server = NatsServer(nats_program, small_disk / "nats").start()
    yield server
    server.kill()


def leave_free(disk, mib):
    (disk / "other").write_bytes(bytes(shutil.disk_usage(disk).free - mib * MIB))


async def shortage(bus):
    return await bus.plans.get(DISK_PRESSURE_KEY, DiskPressure)


async def closed(bus):
    return [topic.name for topic in await Topics(bus).all() if topic.closed]


async def test_settled_events_make_way_and_nothing_is_refused(connect, bus, small_disk):
    topics = Topics(bus)
    await subscribe(bus, "owed")
    await topics.publish("owed", Envelope(EVENT))
    for _ in range(60):
        await topics.publish("settled", Envelope(EVENT))
    for _ in range(10):
        await topics.publish("large", Envelope(bytes(2 * MIB)))
    leave_free(small_disk, 15)
    async with janitor(connect, bus, bus_dir=small_disk):
        await until(lambda: shutil.disk_usage(small_disk).free > 25 * MIB)
    assert await bus.plans.entry(DISK_PRESSURE_KEY, DiskPressure) == (None, 0)
    assert await kept(bus, "owed") == [1]
    assert (await kept(bus, "settled"))[-1] == 60


async def test_logs_make_way_before_any_event(connect, bus, small_disk):
    for _ in range(4):
        await Topics(bus).publish("settled", Envelope(EVENT))
    for _ in range(60):
        await bus.writer.stored(log_subject("default", "loud"), {}, EVENT)
    leave_free(small_disk, 15)
    async with janitor(connect, bus, bus_dir=small_disk):
        await until(lambda: shutil.disk_usage(small_disk).free > 40 * MIB)
    assert await kept(bus, "settled") == [1, 2, 3, 4]


async def test_a_full_disk_refuses_with_the_cause_keeps_all_and_recovers(connect, bus, small_disk):
    topics = Topics(bus)
    await subscribe(bus, "in", respTopic="out")
    await topics.ensure("out")
    for _ in range(10):
        await topics.publish("in", Envelope(EVENT))
    async with janitor(connect, bus, bus_dir=small_disk):
        leave_free(small_disk, 15)
        await becomes(lambda: closed(bus), ["in"])
        with pytest.raises(Full, match=r"disk is nearly full.*25 MiB free; free some space"):
            await topics.publish("in", Envelope(b"refused"))
        with pytest.raises(Invalid):
            await bus.writer.stored("topics.in", {}, b"from a plain client")
        await topics.publish("out", Envelope(b"a response"))
    (small_disk / "other").unlink()
    async with janitor(connect, bus, bus_dir=small_disk):
        await becomes(lambda: shortage(bus), None)
        await becomes(lambda: closed(bus), [])
        await bus.writer.stored("topics.in", {}, b"from a plain client")
    assert await kept(bus, "in") == list(range(1, 12))


async def test_room_returns_when_the_trigger_catches_up(connect, bus, small_disk):
    lane = await subscribe(bus, "in")
    for _ in range(80):
        await Topics(bus).publish("in", Envelope(EVENT))
    leave_free(small_disk, 15)
    async with janitor(connect, bus, bus_dir=small_disk):
        await until(lambda: shortage(bus))
        for _ in range(80):
            [event] = await take(bus, lane.source, 1)
            await event.ack_sync()
        await becomes(lambda: shortage(bus), None)
        await becomes(lambda: closed(bus), [])
