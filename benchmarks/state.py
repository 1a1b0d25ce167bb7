"""Keyed state: what one operation takes within an event, and what state costs a trigger."""

import asyncio
import statistics
import time
from collections.abc import Iterator

from benchmarks.events import PAYLOAD, backlog_cost, backlog_rate, bind, jetstream
from benchmarks.rig import ROUNDS, Figure, connect, deploy, ratios, running_fissile
from fissile.client.state import Keyspace
from fissile.testing import Platform

EVENTS = 20_000
TARGETS = {"get": 0.5, "add": 1, "set": None, "update": None}


async def latencies(platform: Platform, operation: str) -> list[float]:
    async with jetstream(platform) as context:
        answers = await context.subscribe("topics.timer.out", deliver_policy="new")
        found = []
        for _ in range(ROUNDS):
            await context.publish("topics.timer.in", operation.encode())
            found.append(float((await answers.next_msg(timeout=60)).data))
        return found


async def bare_writes(platform: Platform) -> list[float]:
    """The p50 of each round, in milliseconds. A change of state or a step needs one such write."""
    async with jetstream(platform) as context:
        await context.add_stream(name="bare", subjects=["bare"])

        async def write() -> float:
            started = time.perf_counter()
            await context.publish("bare", PAYLOAD)
            return (time.perf_counter() - started) * 1000

        return [statistics.median([await write() for _ in range(1000)]) for _ in range(ROUNDS)]


async def rates(platform: Platform) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {"echo": [], "counter": []}
    async with jetstream(platform) as context:
        for _ in range(ROUNDS):
            for name, samples in found.items():
                samples.append(await backlog_rate(platform, context, name, EVENTS))
    return found


def measure() -> Iterator[Figure]:
    with running_fissile() as platform:
        deploy(platform, "timer", "state_timer", "--state")
        deploy(platform, "counter", "counter", "--state")
        deploy(platform, "echo", "echo")
        for name in ("timer", "counter", "echo"):
            bind(platform, name)
        for operation, target in TARGETS.items():
            found = asyncio.run(latencies(platform, operation))
            yield Figure(f"state.{operation} in an event, p50, ms", found, under=target)
        yield Figure(
            "  an acknowledged write with nats-py alone", asyncio.run(bare_writes(platform))
        )

        speeds = asyncio.run(rates(platform))
        counts = Keyspace(connect(platform).transport, "default", "counter")
        total = sum(int(counts.get(each["key"])["data"]) for each in counts.keys())  # noqa: SIM118
        assert total == ROUNDS * EVENTS, f"counted {total} of {ROUNDS * EVENTS} events"
        costs = asyncio.run(backlog_cost(platform, "counter", EVENTS))
    yield Figure("Events a second, each adding to one of 1,000 keys", speeds["counter"])
    yield from costs
    yield Figure("  the same handler with no state", speeds["echo"])
    yield Figure("  ratio", ratios(speeds["counter"], speeds["echo"]), at_least=0.5)
