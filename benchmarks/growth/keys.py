"""Keyspaces of 100,000 and 1,000,000 keys: memory, idle processor time, and speed."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks import usage
from benchmarks.rig import ROUNDS, Figure, connect, deploy, running_fissile, wait_for
from fissile.client import Client
from fissile.client.state import Keyspace
from fissile.testing import Platform

COUNTS = (100_000, 1_000_000)


def call(client: Client, function: str, body: object) -> bytes:
    with client.invoke(function, method="POST", body=str(body).encode(), timeout=120) as answer:
        content = answer.read()
        assert answer.status == 200, content
        return content


def own_memory(platform: Platform) -> float:
    """Without nats-server and the instances."""
    return sum(usage.memory(platform, name) for name in ("controller", "executor", "router-0"))


def measure() -> Iterator[Figure]:
    with running_fissile() as platform:
        flags = ("--state-keyspace", "large", "--state-max-keys", 2 * COUNTS[-1])
        deploy(platform, "filler", "filler", *flags, "--idletimeout", 1)
        deploy(platform, "timer", "state_timer", *flags)
        client, filled, memory = connect(platform), 0, []
        for count in COUNTS:
            started = time.perf_counter()
            with ThreadPoolExecutor(16) as callers:
                list(callers.map(partial(call, client, "filler"), range(filled, count, 1000)))
            rate, filled = (count - filled) / (time.perf_counter() - started), count
            yield Figure(f"{count:,} keys: created a second", [rate])
            for operation, target in (("get", 0.5), ("add", 1)):
                times = [float(call(client, "timer", operation)) for _ in range(ROUNDS)]
                yield Figure(f"  state.{operation}, p50, ms", times, under=target)
            started = time.perf_counter()
            listed = list(Keyspace(client.transport, "default", "large").keys("users/1/"))
            assert len(listed) == 1000, len(listed)
            yield Figure("  listing 1,000 of them, ms", [1000 * (time.perf_counter() - started)])
            # The janitor reads each new key once, to see if it expires.
            wait_for(lambda: usage.core_share(platform, 20) < 3, timeout=600)
            yield Figure("  idle: percent of a core", [usage.core_share(platform, 30)], under=1)
            memory.append(own_memory(platform))
            yield Figure("  memory of the controller, executor and a router, MB", memory[-1:])
            yield Figure("  memory of nats-server, MB", [usage.memory(platform, "nats")])
    yield Figure("Their growth with ten times the keys, MB", [memory[-1] - memory[0]], under=10)
