"""The wall clock is the only stand-in here: the tests move it, and never wait for a schedule."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from fissile.bus import layout
from fissile.bus.events.base import Done
from fissile.bus.events.resources import StatusReported
from fissile.bus.events.timers import TimerFired, TimerRunRequested
from fissile.service.tasks import persist
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.consumers import Lanes
from fissile.triggers.timer import clock, component, ticker
from fissile.triggers.timer.marks import Mark
from tests.support.waiting import until
from tests.triggers.support import changed, delete, lanes, running, take, timer, write

pytestmark = pytest.mark.oldest_server


class Wall:
    """Stands still. `hours` count from the timers' creation."""

    def __init__(self):
        self.created = datetime.now(UTC).replace(microsecond=0)
        self.hours = 0

    def now(self):
        return self.created + timedelta(hours=self.hours)

    def hourly(self, name="job", **spec):
        return timer(name, "@every 1h", self.created, **spec)

    async def ticks(self, bus):
        async def read():
            return [each async for each in bus.reader.scan(layout.TICKS, "fissile.ticks.>")]

        times = (each.headers["X-Fission-Timer-Scheduled"] for each in await persist(read))
        return [(datetime.fromisoformat(at) - self.created) / timedelta(hours=1) for at in times]

    async def tick_at(self, bus, hours):
        """Moves to the time of a tick, and returns all ticks once that one is stored."""
        self.hours = hours
        return await self.stored(bus, hours)

    async def stored(self, bus, hours):
        async def condition():
            return ticks if hours in (ticks := await self.ticks(bus)) else None

        return await until(condition)

    async def passed_over(self, bus, job):
        async def condition():
            mark = await persist(lambda: bus.plans.get(f"marks.{job.key}", Mark))
            return mark.since == self.now()

        await until(condition)


@pytest.fixture
def wall(monkeypatch):
    wall = Wall()
    monkeypatch.setattr(clock, "now", wall.now)
    monkeypatch.setattr(clock, "_LONGEST_NAP", 0.02)
    monkeypatch.setattr(ticker, "_FIRST_RETRY", 0)
    return wall


@pytest.fixture
async def timers(wall, connect, bus):
    async with running(connect, bus, component):
        yield


async def run_now(bus, name="job", **fields):
    request = TimerRunRequested(namespace="default", name=name, **fields)
    return (await bus.ask(request, "timer", timeout=30)).given


async def test_on_the_real_clock_two_timers_make_each_scheduled_tick_once(connect, bus):
    fired = []

    async def collect(event):
        fired.append(event.scheduled)

    await bus.on(TimerFired, collect)
    async with running(connect, bus, component), running(connect, bus, component, "two"):
        job = await write(bus, timer("job", "* * * * * *", catchUp="all"))
        await until(lambda: len(fired) >= 3)
    stored = [each async for each in bus.reader.scan(layout.TICKS, "fissile.ticks.>")]
    moment = datetime.fromtimestamp(min(fired) - 1, UTC)
    for each in stored:
        moment = job.spec.schedule().next_after(moment, job.metadata.creation_timestamp)
        tick = EnvelopeStore(bus).unpack(each)
        assert (tick.body, bool(tick.id)) == (b"", True)
        assert tick.headers == {
            "X-Fission-Timer-Name": "job",
            "X-Fission-Timer-Scheduled": moment.isoformat().replace("+00:00", "Z"),
        }
        assert each.time >= moment.timestamp()
    assert len(stored) >= len(fired) == len(set(fired))


@pytest.mark.parametrize(
    ("overlap", "ordered"), [("queue", True), ("skip", True), ("allow", False)]
)
async def test_the_lane(bus, wall, timers, overlap, ordered):
    spec = {"method": "GET", "subpath": "a?b=c", "maxRetries": 2, "respTopic": "out"}
    await write(bus, wall.hourly(overlap=overlap, **spec))
    [lane] = await lanes(bus, "timer")
    assert (lane.method, lane.path, lane.ordered) == ("GET", "/a?b=c", ordered)
    assert (lane.retry.attempts, lane.response_topic) == (3, "out")


@pytest.mark.parametrize("subpath", ["/a HTTP/1.1", "/a\r\nHost: b", "/a\n", "/é"])
def test_a_subpath_cannot_forge_a_request_line(subpath):
    with pytest.raises(ValidationError, match="percent-encode"):
        timer("job", "@daily", subpath=subpath)


@pytest.mark.parametrize("cause", ["stopped", "frozen", "no bus"])
@pytest.mark.parametrize(
    ("catch_up", "made"), [("none", [1, 5]), ("latest", [1, 4, 5]), ("all", [1, 2, 3, 4, 5])]
)
async def test_catching_up(nats_server, connect, bus, wall, cause, catch_up, made):
    async def caught_up():
        await (wall.passed_over(bus, job) if catch_up == "none" else wall.stored(bus, 4))
        assert await wall.tick_at(bus, 5) == made

    async with running(connect, bus, component):
        job = await write(bus, wall.hourly(catchUp=catch_up))
        await wall.tick_at(bus, 1)
        if cause == "no bus":
            nats_server.kill()
            wall.hours = 2
            await until(lambda: not bus.connection.is_connected)
            wall.hours = 4.5
            nats_server.start()
            await caught_up()
        elif cause == "frozen":
            wall.hours = 4.5
            await caught_up()
    if cause == "stopped":
        wall.hours = 4.5
        async with running(connect, bus, component):
            await caught_up()


async def test_two_timers_catch_up_together_with_each_tick_once(connect, bus, wall, timers):
    async with running(connect, bus, component, "two"):
        await write(bus, wall.hourly(catchUp="all"))
        assert await wall.tick_at(bus, 200) == list(range(1, 201))


@pytest.mark.parametrize(
    ("before", "after"),
    [({"paused": True}, {"paused": False}), ({"cron": "@every 2400h"}, {"cron": "@every 1h"})],
)
@pytest.mark.parametrize("seen", [True, False])
async def test_the_time_before_a_change_is_not_caught_up(connect, bus, wall, before, after, seen):
    # The bus dates the change by the real clock, so the ten hours before it lie in the real past.
    wall.created -= timedelta(hours=10)
    wall.hours = 10
    job = changed(wall.hourly(catchUp="all"), **before)
    async with running(connect, bus, component):
        await write(bus, job)
        await bus.plans.change(
            f"marks.{job.key}", Mark, lambda mark: mark.model_copy(update={"since": wall.created})
        )
        if seen:
            await write(bus, changed(job, **after))
    await bus.resources.put(job.key, changed(job, **after))
    wall.hours = 12.5
    async with running(connect, bus, component):
        assert await wall.stored(bus, 12) == [11, 12]


async def test_a_timer_pointed_at_another_function_keeps_one_lane_and_its_pace(bus, wall, timers):
    job = await write(bus, wall.hourly())
    await wall.tick_at(bus, 1)
    await write(bus, changed(job, functionref={"name": "other"}))
    assert [lane.target.name for lane in await lanes(bus)] == ["other"]
    assert await wall.tick_at(bus, 2) == [1, 2]


async def test_after_the_clock_has_gone_back_the_status_says_until_when(bus, wall, timers):
    reports = []

    async def note(report):
        reports.append(report)

    await bus.on(StatusReported, note)
    await bus.share_queue("controller")
    await write(bus, wall.hourly())
    await wall.tick_at(bus, 2)
    wall.hours = 0
    await until(lambda: reports and reports[-1].reason == "ClockWentBack")
    assert reports[-1].status == "False"
    assert f"{wall.created + timedelta(hours=2):%Y-%m-%dT%H:%M:%SZ}" in reports[-1].message
    wall.hours = 2
    await until(lambda: reports[-1].status == "True")
    assert await wall.tick_at(bus, 3) == [2, 3]


async def test_paused_and_deleted_timers_make_no_ticks(bus, wall, timers):
    await write(bus, changed(await write(bus, wall.hourly("paused")), paused=True))
    gone = await write(bus, wall.hourly("gone"))
    await delete(bus, gone)
    await write(bus, wall.hourly("witness"))
    await wall.tick_at(bus, 1)
    assert await wall.tick_at(bus, 2) == [1, 2]
    assert await bus.plans.get(f"marks.{gone.key}", Mark) is None


async def test_skip_passes_over_ticks_for_good_while_one_is_unsettled(connect, bus, wall):
    async with running(connect, bus, component):
        job = await write(bus, wall.hourly(overlap="skip", catchUp="all"))
        [lane] = await lanes(bus)
        await wall.tick_at(bus, 1)
        wall.hours = 2
        await wall.passed_over(bus, job)
        [first] = await take(bus, lane.source, 1)
        wall.hours = 3
        await wall.passed_over(bus, job)
    await first.ack_sync()
    async with running(connect, bus, component):
        assert await wall.tick_at(bus, 4) == [1, 4]


async def test_skip_waits_for_an_acknowledgement_on_its_way(bus, wall, timers, monkeypatch):
    await write(bus, wall.hourly(overlap="skip"))
    [lane] = await lanes(bus)
    await wall.tick_at(bus, 1)
    [first] = await take(bus, lane.source, 1)
    progress = Lanes.progress

    async def acknowledged_just_after(self, lane):
        seen = await progress(self, lane)
        if not first.is_acked:
            await first.ack_sync()
        return seen

    monkeypatch.setattr(Lanes, "progress", acknowledged_just_after)
    assert await wall.tick_at(bus, 2) == [1, 2]


async def test_a_run_by_hand_fires_once_and_leaves_the_schedule_alone(connect, bus, wall):
    async with running(connect, bus, component), running(connect, bus, component, "two"):
        await write(bus, wall.hourly(catchUp="all"))
        await wall.tick_at(bus, 1)
        wall.hours = 1.5
        for _ in range(2):
            assert await run_now(bus, id="same") == [Done(), Done()]
        await wall.tick_at(bus, 2)
        wall.hours = 2.5
        await asyncio.gather(run_now(bus, id="same"), run_now(bus), run_now(bus))
    async with running(connect, bus, component):
        assert await wall.tick_at(bus, 4) == [1, 1.5, 2, 2.5, 2.5, 3, 4]


async def test_a_run_by_hand_hides_no_missed_tick(connect, bus, wall):
    async with running(connect, bus, component):
        job = await write(bus, wall.hourly(catchUp="all"))
    wall.hours = 2.5
    await component.Ticks(bus, component.timer_lane(job)).add_extra("early", wall.now())
    async with running(connect, bus, component):
        assert await wall.stored(bus, 2) == [2.5, 1, 2]


async def test_a_run_by_hand_says_why_it_cannot(bus, wall, timers):
    await write(bus, wall.hourly(paused=True))
    assert "is paused" in (await run_now(bus))[0].problem
    assert "no time trigger 'nope'" in (await run_now(bus, "nope"))[0].problem
    assert await wall.ticks(bus) == []
