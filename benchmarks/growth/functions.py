"""1,000 and 10,000 idle functions, each with a package and a route."""

import base64
import time
from collections.abc import Iterator

from benchmarks import usage
from benchmarks.idle import seconds
from benchmarks.load import lone_latency, one_call
from benchmarks.rig import ROUNDS, Figure, connect, deploy, deploy_many, running_fissile, wait_for
from fissile.testing import Platform


def update(platform: Platform, name: str, text: str) -> float:
    code = base64.b64encode(f"def main():\n    return {text!r}\n".encode()).decode()
    change = {"spec": {"deployment": {"type": "literal", "literal": code}}}
    elapsed = seconds(lambda: connect(platform).patch("Package", name, change))
    assert one_call(f"{platform.router}/{name}")[1] == text.encode()
    return elapsed * 1000


def restart(platform: Platform, name: str, take: int) -> tuple[float, float]:
    """The call waits until every component is ready. The write is an update of code, after it."""
    platform.stop()
    started = time.perf_counter()
    platform.start()
    one_call(f"{platform.router}/{name}")
    answered = time.perf_counter() - started
    return answered, answered + update(platform, name, f"restart {take}") / 1000


def measure() -> Iterator[Figure]:
    with running_fissile() as platform:
        deploy(platform, "hello", "hello")
        one_call(f"{platform.router}/hello")
        empty, present = usage.memory(platform), 0
        for count in (1_000, 10_000):
            last = deploy_many(platform, f"of{count}-", count - present)[-1].rpartition("/")[2]
            present = count
            answers, writes = zip(*(restart(platform, last, it) for it in range(3)), strict=True)
            # The controller is still checking every resource.
            wait_for(lambda: usage.core_share(platform, 1) < 20)
            each = (usage.memory(platform) - empty) * 1000 / count
            calls = [lone_latency(f"{platform.router}/{last}") for _ in range(3)]
            updates = [update(platform, last, f"take {take}") for take in range(ROUNDS)]
            yield Figure(f"{count:,} functions: warm p50, ms", calls)
            yield Figure("  one update, ms", updates)
            yield Figure("  from a restart to an answer, s", answers, under=3)
            yield Figure("  from a restart to the end of a write, s", writes, under=3)
            yield Figure("  memory for each, KB", [each], under=10)
