"""What a step costs: in code and in a graph, in short runs and long ones."""

import json
import statistics
from collections.abc import Iterator

import uvloop

from benchmarks import usage
from benchmarks.rig import ROUNDS, Figure
from benchmarks.workflows.rig import connected, deployed, scaled, side_by_side, timed_run
from fissile.storage.runs import Runs
from fissile.testing import Platform


def make_graph(platform: Platform, tasks: int) -> None:
    states: dict[str, object] = {
        f"s{number}": {"type": "Task", "function": "bench-increment", "next": f"s{number + 1}"}
        for number in range(tasks)
    }
    spec = {"startAt": "s0", "states": states | {f"s{tasks}": {"type": "Succeed"}}}
    (platform.folder / "graph.json").write_text(json.dumps(spec))
    platform.cli("workflow", "create", "--name", f"graph{tasks}", "-f", "graph.json")


async def median_ms(runs: Runs, workflow: str, given: int, expected: int, count: int) -> float:
    times = [await timed_run(runs, workflow, given, expected) for _ in range(scaled(count))]
    return 1000 * statistics.median(times)


async def figures(platform: Platform) -> list[Figure]:
    async with connected(platform) as driver:
        runs, graph_steps = driver.runs, []
        await timed_run(runs, "bench-steps", 2, 2)
        await timed_run(runs, "bench-calls", 2, 2)
        for _ in range(ROUNDS):
            short, long = [await median_ms(runs, f"graph{n}", 0, n, 40) for n in (1, 21)]
            graph_steps.append((long - short) / 20)
        found = [Figure("A graph's step, with its function's time, ms", graph_steps, under=2)]
        for workflow, method in (("bench-steps", "run"), ("bench-calls", "call")):
            sizes = (scaled(1000), scaled(10_000))
            each = [1000 * await timed_run(runs, workflow, size, size) / size for size in sizes]
            found += [
                Figure(f"step.{method} in a run of {sizes[0]:,} steps, ms", each[:1]),
                Figure(f"  in a run of {sizes[1]:,}, as a ratio", [each[1] / each[0]], under=1.25),
            ]
        before, count = usage.cpu_seconds(platform), scaled(2000)
        seconds = await side_by_side(count, 64, lambda _: timed_run(runs, "bench-steps", 10, 10))
        found.append(Figure("Steps a second, in 64 runs of ten at a time", [10 * count / seconds]))
        return [*found, *usage.cpu_for_each(before, usage.cpu_seconds(platform), 10 * count)]


def measure() -> Iterator[Figure]:
    with deployed() as platform:
        for tasks in (1, 21):
            make_graph(platform, tasks)
        yield from uvloop.run(figures(platform))
