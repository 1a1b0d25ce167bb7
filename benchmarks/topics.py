"""Topic to function to response topic, beside subscribers that do the work in their own process."""

import asyncio
import sys
from collections.abc import Iterator

from nats.js import JetStreamContext

from benchmarks.events import (
    backlog_cost,
    backlog_rate,
    bind,
    drain_rate,
    fill,
    jetstream,
    lone_event,
    stored,
)
from benchmarks.rig import ROUNDS, Figure, deploy, ratios, running_fissile
from fissile.testing import Platform

EVENTS = 30_000


async def baseline_rate(
    platform: Platform, context: JetStreamContext, module: str, count: int
) -> float:
    await fill(context, "plain.in", count)
    before = await stored(context, "plain-out")
    subscriber = await asyncio.create_subprocess_exec(
        sys.executable, "-m", f"benchmarks.baselines.{module}", platform.bus_url
    )
    try:
        return await drain_rate(context, "plain-out", before, count)
    finally:
        subscriber.kill()
        await subscriber.wait()
        await context.delete_consumer("plain-in", "plain")
        await context.purge_stream("plain-in")


async def rounds(platform: Platform) -> list[list[float]]:
    async with jetstream(platform) as context:
        for end in ("in", "out"):
            await context.add_stream(name=f"plain-{end}", subjects=[f"plain.{end}"])
        return [
            [
                await backlog_rate(platform, context, "hello", EVENTS),
                await backlog_rate(platform, context, "echo", EVENTS),
                await baseline_rate(platform, context, "faststream_subscriber", EVENTS // 4),
                await backlog_rate(platform, context, "batch", EVENTS),
                await baseline_rate(platform, context, "nats_loop", EVENTS),
                await lone_event(platform, "hello"),
            ]
            for _ in range(ROUNDS)
        ]


def measure() -> Iterator[Figure]:
    with running_fissile() as platform:
        for name, *flags in (["hello"], ["echo"], ["batch", "--batch-size", "100"]):
            deploy(platform, name, name)
            bind(platform, name, *flags)
        hello, echo, plain, batches, loop, lone = zip(*asyncio.run(rounds(platform)), strict=True)
        costs = asyncio.run(backlog_cost(platform, "hello", 3 * EVENTS))
    yield Figure("Events a second, a plain FastStream subscriber", plain)
    for what, rates, target in (("hello-world", hello, 8), ("using request", echo, 2.5)):
        name = f"Events a second, {what}"
        yield Figure(name, rates)
        yield Figure("  ratio", ratios(rates, plain), at_least=target, charted=name)
    yield Figure("Events a second, a bare nats-py loop", loop)
    name = "Events a second, batches of 100"
    yield Figure(name, batches)
    yield Figure("  ratio", ratios(batches, loop), at_least=0.7, charted=name)
    yield Figure("One event at a time, p50, ms", lone, under=2)
    yield from costs
