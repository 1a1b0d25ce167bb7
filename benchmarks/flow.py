"""Flow control: order against no order, one key's long backlog, and very many keys."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil
from nats.js import JetStreamContext

from benchmarks import usage
from benchmarks.events import PAYLOAD, bind, drain_rate, jetstream, stored
from benchmarks.rig import ROUNDS, Figure, connect, deploy, ratios, running_fissile
from fissile.storage.topics import topic_stream
from fissile.testing import Platform

EVENTS = 30_000
SIZES = (100_000, 1_000_000)


async def fill(context: JetStreamContext, name: str, count: int, key: Callable[[int], str]) -> None:
    for number in range(count):
        headers = {"Fissile-Key": key(number)}
        await context.publish_async(f"topics.{name}.in", PAYLOAD, headers=headers)
    await context.publish_async_completed()


def of_routers(platform: Platform, measure: Callable[[psutil.Process], float]) -> float:
    pids = (pid for name, pid in platform.pids().items() if name.startswith("router"))
    return sum(measure(psutil.Process(pid)) for pid in pids)


def router_seconds(platform: Platform) -> float:
    return of_routers(platform, lambda process: sum(process.cpu_times()[:2]))


async def drain(platform: Platform, name: str, count: int, keys: int) -> tuple[float, float]:
    """Events a second, and the routers' processor time for each in microseconds."""
    responses = topic_stream(f"{name}.out")
    async with jetstream(platform) as context:
        platform.cli("mqt", "pause", "--name", name)
        await fill(context, name, count, lambda number: str(number % keys))
        before, used = await stored(context, responses), router_seconds(platform)
        platform.cli("mqt", "resume", "--name", name)
        rate = await drain_rate(context, responses, before, count)
    return rate, (router_seconds(platform) - used) / count * 1e6


async def other_key(context: JetStreamContext, key: str) -> float:
    """Seconds until an event of a new key has its response."""
    started = time.perf_counter()
    await fill(context, "hot", 1, lambda _: key)
    async with asyncio.timeout(900):
        while True:
            last = await context.get_last_msg(topic_stream("hot.out"), "topics.hot.out")
            if (last.headers or {}).get("Fissile-Key") == key:
                return time.perf_counter() - started
            await asyncio.sleep(0.002)


async def hot_key(platform: Platform, count: int) -> dict[str, Any]:
    async with jetstream(platform) as context:
        await fill(context, "hot", 1, lambda _: "hot")
        while not await stored(context, topic_stream("hot.out")):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        platform.cli("mqt", "pause", "--name", "hot")
        await fill(context, "hot", count, lambda _: "hot")
        memory, used = of_routers(platform, usage.megabytes), router_seconds(platform)
        platform.cli("mqt", "resume", "--name", "hot")
        found: dict[str, Any] = {"unread": await other_key(context, "first")}
        found["cost"] = (router_seconds(platform) - used) / count * 1e6
        found["parked"] = [await other_key(context, f"next{n}") * 1000 for n in range(20)]
        found["growth"] = of_routers(platform, usage.megabytes) - memory
    [activity] = connect(platform).activity("topic")
    assert activity["backlog"] >= count, activity
    return found


def order() -> Iterator[Figure]:
    with running_fissile() as platform:
        for name, *flags in (["plain"], ["ordered", "--ordered"]):
            deploy(platform, name, "hello")
            bind(platform, name, *flags)
        rounds = [
            [
                it
                for name in ("plain", "ordered")
                for it in asyncio.run(drain(platform, name, EVENTS, 1000))
            ]
            for _ in range(ROUNDS)
        ]
    plain, plain_cost, ordered, ordered_cost = zip(*rounds, strict=True)
    yield Figure("Events a second with 1,000 keys, unordered", plain)
    yield Figure("  the router's time for each, microseconds", plain_cost)
    yield Figure("Events a second with 1,000 keys, ordered", ordered)
    yield Figure("  the router's time for each, microseconds", ordered_cost)
    yield Figure("  ratio of the rates", ratios(ordered, plain), at_least=0.7)


def backlog(count: int) -> Iterator[Figure]:
    with running_fissile() as platform:
        deploy(platform, "hot", "hello")
        bind(platform, "hot", "--ordered", "--rate-per-key", "1/h")
        found = asyncio.run(hot_key(platform, count))
    yield Figure(
        f"Another key behind {count:,} of one, once parked, ms", found["parked"], under=100
    )
    yield Figure("  while none is parked yet, s", [found["unread"]])
    yield Figure("  the router's time to park one, microseconds", [found["cost"]])
    yield Figure("  growth of the routers' memory, MB", [found["growth"]], under=30)


def many_keys(count: int) -> Iterator[Figure]:
    with running_fissile() as platform:
        deploy(platform, "many", "hello")
        bind(platform, "many", "--rate-per-key", "1/h")
        memory = of_routers(platform, usage.megabytes)
        rate, _ = asyncio.run(drain(platform, "many", count, count))
        growth = of_routers(platform, usage.megabytes) - memory
    yield Figure(f"Events a second, {count:,} keys with a rate of 1/h each", [rate])
    yield Figure("  growth of the routers' memory, MB", [growth], under=30)


def measure() -> Iterator[Figure]:
    yield from order()
    for count in SIZES:
        yield from backlog(count)
        yield from many_keys(count)
