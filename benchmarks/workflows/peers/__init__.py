"""Runs of ten steps on Fissile, DBOS and Restate, in turns.

All three have the same durability: a step's result reaches the kernel before the next step begins,
and nothing is synced to disk. Each engine's clients share the machine with it.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator

from benchmarks import install
from benchmarks.rig import Figure, ratios, require


def compared(
    name: str, rounds: dict[str, list[float]], best: Callable[..., float], **target: float
) -> Iterator[Figure]:
    (_, ours), *peers = rounds.items()
    yield Figure(name, ours)
    yield from (Figure(f"  {peer}", samples) for peer, samples in peers)
    better = list(map(best, *(samples for _, samples in peers)))
    yield Figure("  ratio to the better peer", ratios(ours, better), **target)


def with_only_loopback(*command: object) -> list[str]:
    """Restate asks GitHub for its latest release even with its telemetry off."""
    # A user who is not root needs a user namespace to make one for the network.
    user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    script = f'{require("ip")} link set lo up && exec "$@"'
    return [require("unshare"), *user, "--net", "sh", "-c", script, "sh", *map(str, command)]


def measure() -> Iterator[Figure]:
    programs = (install.python(*install.WORKFLOWS), install.restate_server())
    command = with_only_loopback(sys.executable, "-m", f"{__name__}.rounds", *programs)
    latencies, rates, costs = json.loads(subprocess.check_output(command))
    yield from compared("A run of ten step.run, p50, ms", latencies, min, under=0.5)
    yield from compared("Steps a second", rates, max, at_least=4)
    yield from compared("CPU for each of those steps, with the client's, µs", costs, min)
