"""100 and 1,000 idle triggers, each on a topic of its own, beside a busy one."""

import asyncio
from collections.abc import Iterator

from benchmarks import usage
from benchmarks.events import bind, lone_event
from benchmarks.rig import Figure, connect, deploy, running_fissile, wait_for

# An idle lane's pulls have reached their full length by then.
_SETTLING = 130


def trigger(number: int) -> dict[str, object]:
    spec = {"functionref": {"type": "name", "name": "hello"}, "topic": f"idle{number}"}
    return {"kind": "MessageQueueTrigger", "metadata": {"name": f"idle{number}"}, "spec": spec}


def measure() -> Iterator[Figure]:
    with running_fissile() as platform:
        deploy(platform, "hello", "hello")
        bind(platform, "hello")
        client, present = connect(platform), 0
        for count in (100, 1_000):
            for first in range(present, count, 50):
                client.apply([{"resource": trigger(n)} for n in range(first, first + 50)])
            present = count
            wait_for(lambda: all(_ready(each) for each in client.all("MessageQueueTrigger")))
            usage.core_share(platform, _SETTLING)
            # One round of pulls.
            shares = [usage.core_share(platform, 120)]
            lone = [asyncio.run(lone_event(platform, "hello")) for _ in range(3)]
            yield Figure(f"{count:,} idle triggers: percent of a core", shares, under=3)
            yield Figure("  one event on a busy one, p50, ms", lone, under=2)
            yield Figure("  memory of everything, MB", [usage.memory(platform)])
        yield usage.bus_floor(platform, 60)


def _ready(resource: dict) -> bool:
    conditions = resource.get("status", {}).get("conditions", ())
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
