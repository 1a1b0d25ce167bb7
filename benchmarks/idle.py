"""What Fissile costs before it does any work: starting, a command, memory and processor time."""

import time
from collections.abc import Callable, Iterator

from benchmarks import usage
from benchmarks.cold import fill_pool
from benchmarks.load import one_call
from benchmarks.rig import ROUNDS, Figure, deploy, deploy_many, running_fissile, wait_for

INSTANCES = 10


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure() -> Iterator[Figure]:
    with running_fissile() as platform:
        deploy(platform, "hello", "hello")
        topics = ("--topic", "in", "--resptopic", "out")
        platform.cli("mqt", "create", "--name", "hello", "--function", "hello", *topics)
        starts = []
        for _ in range(ROUNDS):
            platform.stop()
            starts.append(seconds(platform.start))
        yield Figure("fissile up to ready, s", starts, under=1.5)

        fill_pool(platform)
        lists = [1000 * seconds(lambda: platform.cli("fn", "list")) for _ in range(3 * ROUNDS)]
        yield Figure("fissile fn list, ms", lists, under=200)

        shares = [usage.core_share(platform, 10) for _ in range(3)]
        yield Figure("Idle: percent of a core", shares, under=0.5)
        memory = usage.memory(platform)
        yield usage.bus_floor(platform, 15)
        yield Figure("Idle: memory of everything, MB", [memory], under=206)
        wait_for(lambda: platform.cli("status", check=False).returncode == 0)

        urls = deploy_many(platform, "more", ROUNDS * INSTANCES)
        costs = []
        for _ in range(ROUNDS):
            before = usage.memory(platform)
            for _ in range(INSTANCES):
                one_call(urls.pop())
                fill_pool(platform)
            costs.append((usage.memory(platform) - before) / INSTANCES)
        yield Figure("One more warm Python instance, MB", costs, under=5)
