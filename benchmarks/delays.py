"""100,000 and 1,000,000 delayed events: what they cost while they wait, and how late they are."""

import asyncio
import os
import random
import time
from collections.abc import AsyncIterator, Callable, Iterator

import psutil

from benchmarks import usage
from benchmarks.rig import Figure, percentile, running_fissile
from fissile.bus.bus import Bus, BusSettings
from fissile.model.envelope import Envelope
from fissile.storage.topics import Topics, topic_stream, topic_subject
from fissile.testing import Platform

# For a quick look, set it to a smaller number.
COUNTS = [int(it) for it in os.environ.get("BENCH_DELAYED", "100000,1000000").split(",")]
PROBES = 200
DAY = 86_400
_AT_ONCE = 200


def event(due: float) -> Envelope:
    return Envelope(b"%100f" % due, due=due)


async def put(topics: Topics, topic: str, count: int, due: Callable[[], float]) -> float:
    """Returns how many it stored a second."""
    numbers = iter(range(count))

    async def publisher() -> None:
        for _ in numbers:
            await topics.publish(topic, event(due()))

    started = time.perf_counter()
    await asyncio.gather(*(publisher() for _ in range(_AT_ONCE)))
    return count / (time.perf_counter() - started)


async def arrival(topics: Topics, topic: str, count: int) -> None:
    async with asyncio.timeout(600):
        while (await topics.info(topic)).events < count:  # noqa: ASYNC110
            await asyncio.sleep(0.1)


async def lateness(bus: Bus, topics: Topics, topic: str, count: int) -> list[float]:
    """In ms, by the time at which the topic stored each."""
    await arrival(topics, topic, count)
    stored = bus.reader.scan(topic_stream(topic), topic_subject(topic))
    late = [1000 * (each.time - float(each.data)) async for each in stored]
    assert len(late) == count, f"{len(late)} events for {count}"
    assert min(late) >= 0, "an event came early"
    return late


async def probe(bus: Bus, topics: Topics, topic: str, count: int) -> list[float]:
    """Events with a delay of 50 ms, each ahead of all others."""
    for _ in range(count):
        await topics.publish(topic, event(time.time() + 0.05))
        await asyncio.sleep(0.02)
    return await lateness(bus, topics, topic, count)


def timer_seconds(platform: Platform) -> float:
    return sum(psutil.Process(platform.pids()["timer"]).cpu_times()[:2])


async def waiting(platform: Platform, bus: Bus, count: int) -> AsyncIterator[Figure]:
    topics, chance = Topics(bus), random.Random(1)
    await probe(bus, topics, "warm", 10)
    before = usage.memory(platform, "timer"), usage.memory(platform, "nats")
    rate = await put(topics, "far", count, lambda: time.time() + chance.uniform(1, 365) * DAY)
    yield Figure(f"{count:,} delayed events: stored a second", [rate])
    # The timer has read them all once this one is out.
    await probe(bus, topics, "behind", 1)
    yield Figure(
        "  the timer grows by, MB", [usage.memory(platform, "timer") - before[0]], under=10
    )
    yield Figure("  nats-server grows by, MB", [usage.memory(platform, "nats") - before[1]])
    late = await probe(bus, topics, "near", PROBES)
    yield Figure("  a delay of 50 ms is late by, p50, ms", [percentile(late, 50)])
    yield Figure("  the same, p99, ms", [percentile(late, 99)], under=100)
    await asyncio.sleep(5)
    share = await asyncio.to_thread(usage.core_share, platform, 10)
    yield Figure("  idle: percent of a core, for everything", [share], under=1)

    platform.kill("timer")
    killed = time.time()
    await topics.publish("restart", event(killed + 0.05))
    [late_once] = await lateness(bus, topics, "restart", 1)
    yield Figure("  from a kill of the timer to its next release, ms", [late_once + 50])

    burst = min(count, 100_000)
    due = time.time() + 2 * burst / rate + 2
    await put(topics, "burst", burst, lambda: due)
    assert time.time() < due, "the burst was due before it was stored"
    await asyncio.sleep(due - time.time())
    used = timer_seconds(platform)
    beside = await probe(bus, topics, "beside", 50)
    drained = max(await lateness(bus, topics, "burst", burst)) / 1000
    yield Figure(f"  {burst:,} more that are due at once: released a second", [burst / drained])
    yield Figure("  the timer's CPU for each, µs", [1e6 * (timer_seconds(platform) - used) / burst])
    yield Figure("  another topic's are late meanwhile by, p50, ms", [percentile(beside, 50)])


async def figures(platform: Platform, count: int) -> list[Figure]:
    settings = BusSettings(nats_url=platform.bus_url)
    async with Bus.connect(settings, own_parser=True) as bus:
        return [figure async for figure in waiting(platform, bus, count)]


def measure() -> Iterator[Figure]:
    for count in COUNTS:
        with running_fissile() as platform:
            yield from asyncio.run(figures(platform, count))
