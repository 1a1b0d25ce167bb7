"""200 functions, called with a skew. Each parses a body of 1 KB to 1 MB, and waits for 10 ms."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks import usage
from benchmarks.load import paced
from benchmarks.rig import ROUNDS, Figure, deploy_many, percentile, running_fissile

FUNCTIONS = 200
RATE = 200
SECONDS = 10
SIZES = [1000 << power for power in range(11)]


def write_body(file: Path, size: int) -> Path:
    item = {"sku": "A-1234567", "name": "A thing that somebody has ordered", "price": 12.5}
    file.write_text(json.dumps({"items": [item] * (size // len(f"{json.dumps(item)}, "))}))
    return file


def measure() -> Iterator[Figure]:
    with running_fissile() as platform:
        deploy_many(platform, "order", FUNCTIONS, "order")
        paths = [f"/order{number}" for number in range(FUNCTIONS)]
        bodies = [write_body(platform.folder / f"{size}.json", size) for size in SIZES]
        chance = random.Random(1)

        def play() -> list[float]:
            # By Zipf's law, the nth function has an nth of the first one's calls.
            weights = [1 / rank for rank in range(1, FUNCTIONS + 1)]
            called = chance.choices(paths, weights, k=RATE * SECONDS)
            posts = [(path, chance.choice(bodies)) for path in called]
            times = paced(platform.router, RATE, platform.folder, 64, SECONDS, posts)
            assert list(times) == [200], list(times)
            return times[200]

        first = play()
        before = usage.cpu_seconds(platform)
        rounds = [play() for _ in range(ROUNDS)]
        after = usage.cpu_seconds(platform)
        for rank in (50, 99):
            yield Figure(f"A mix of calls, p{rank}, ms", [percentile(it, rank) for it in rounds])
            yield Figure("  in its first 10 s, from cold", [percentile(first, rank)])
        yield from usage.cpu_for_each(before, after, ROUNDS * RATE * SECONDS)
        yield Figure("  memory of everything, MB", [usage.memory(platform)])
