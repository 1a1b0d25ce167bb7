"""Ways to load a topic trigger: a backlog to drain, or one event at a time."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import nats
from nats.js import JetStreamContext

from benchmarks import usage
from benchmarks.rig import Figure
from fissile.storage.topics import topic_stream
from fissile.testing import Platform

PAYLOAD = b"x" * 128


def bind(platform: Platform, name: str, *flags: object) -> None:
    """Makes a trigger from `<name>.in`, through the function of that name, to `<name>.out`."""
    topics = ("--topic", f"{name}.in", "--resptopic", f"{name}.out")
    platform.cli("mqt", "create", "--name", name, "--function", name, *topics, *flags)


@asynccontextmanager
async def jetstream(platform: Platform) -> AsyncIterator[JetStreamContext]:
    async with await nats.connect(platform.bus_url.split(",")) as client:
        yield client.jetstream(timeout=30)


async def fill(context: JetStreamContext, subject: str, count: int) -> None:
    for _ in range(count):
        await context.publish_async(subject, PAYLOAD)
    await context.publish_async_completed()


async def stored(context: JetStreamContext, stream: str) -> int:
    return (await context.stream_info(stream)).state.last_seq


async def drain_rate(context: JetStreamContext, stream: str, before: int, count: int) -> float:
    """Responses a second, from the first look that finds some until all are stored."""
    first = None
    async with asyncio.timeout(60 + count / 500):
        while True:
            done, now = await stored(context, stream) - before, time.perf_counter()
            if first and done == count:
                return (done - first[0]) / (now - first[1])
            if done and not first:
                first = (done, now)
            await asyncio.sleep(0.02)


async def backlog_rate(
    platform: Platform, context: JetStreamContext, name: str, count: int
) -> float:
    """The publisher has finished before the trigger starts, and so takes no share of the cores."""
    responses = topic_stream(f"{name}.out")
    platform.cli("mqt", "pause", "--name", name)
    await fill(context, f"topics.{name}.in", count)
    before = await stored(context, responses)
    platform.cli("mqt", "resume", "--name", name)
    return await drain_rate(context, responses, before, count)


async def backlog_cost(platform: Platform, name: str, count: int) -> list[Figure]:
    """Of draining a backlog, without that of storing it."""
    responses = topic_stream(f"{name}.out")
    async with jetstream(platform) as context:
        platform.cli("mqt", "pause", "--name", name)
        await fill(context, f"topics.{name}.in", count)
        answered, before = await stored(context, responses), usage.cpu_seconds(platform)
        platform.cli("mqt", "resume", "--name", name)
        await drain_rate(context, responses, answered, count)
    return list(usage.cpu_for_each(before, usage.cpu_seconds(platform), count))


async def lone_event(platform: Platform, name: str, count: int = 300) -> float:
    """The p50 in milliseconds, from publishing an event to reading its stored response."""
    async with jetstream(platform) as context:
        responses = await context.subscribe(
            f"topics.{name}.out",
            ordered_consumer=True,
            deliver_policy=nats.js.api.DeliverPolicy.NEW,
        )
        times = []
        for _ in range(count):
            started = time.perf_counter()
            await context.publish(f"topics.{name}.in", PAYLOAD)
            await responses.next_msg(timeout=30)
            times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)
