"""Prints each engine's figures of each round, as JSON."""

import json
import statistics
import sys
from contextlib import AsyncExitStack

import uvloop

from benchmarks.rig import ROUNDS
from benchmarks.workflows.peers import engines
from benchmarks.workflows.peers.engines import STEPS
from benchmarks.workflows.rig import SCALE, cpu_seconds

# For each engine in each round.
SECONDS_ALONE = 1.5 * SCALE
SECONDS_LOADED = 3 * SCALE


async def take_turns(python: str, restate: str) -> list[dict[str, list[float]]]:
    async with AsyncExitStack() as stack:
        starts = (engines.fissile(), engines.dbos(python), engines.restate(python, restate))
        running = [await stack.enter_async_context(start) for start in starts]
        latencies, rates, costs = ({each.name: [] for each in running} for _ in range(3))
        for engine in running:
            await engine.loaded(SECONDS_LOADED)
        for _ in range(ROUNDS):
            for engine in running:
                times = await engine.alone(SECONDS_ALONE)
                latencies[engine.name].append(1000 * statistics.median(times))
                before = cpu_seconds(engine.pids)
                runs, seconds = await engine.loaded(SECONDS_LOADED)
                rates[engine.name].append(runs * STEPS / seconds)
                costs[engine.name].append(1e6 * (cpu_seconds(engine.pids) - before) / runs / STEPS)
        return [latencies, rates, costs]


print(json.dumps(uvloop.run(take_turns(*sys.argv[1:]))))
