"""How many instances a function's calls need. Pure: the autoscaler measures, and this decides."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, inf

from fissile.router.instances.service_time import QUICK, STUCK

_CONTENDED = 1.5
_MOST_SLOWDOWN = 25.0
# An instance that starts sooner costs little, even if the backlog has gone by then.
_SLOW_START = 0.25


@dataclass(frozen=True)
class Load:
    instances: int
    calls_per_instance: int
    # Calls that have not started, at the router or pipelined.
    waiting: int
    # The usual running time of a call, once one has finished.
    service: float | None
    # How long each running call has been at it.
    running: Sequence[float]
    # How many times longer things take for lack of CPU. More instances do not help with that.
    contention: float = 1.0
    # How long an instance takes to start, and for how long calls have waited without a break.
    start_seconds: float = 0
    backlog_age: float = 0


def wanted_instances(load: Load, cores: int) -> int:
    """Goes by how long the waiting calls would wait, not by how many connections there are."""
    if not load.waiting:
        return load.instances
    if not load.running:
        # The executor judges by what instances use, and none is at work yet.
        return max(1, load.instances)
    service = (load.service or 0.0) / load.contention
    quick = load.service is not None and service < QUICK

    # Enough to start every waiting call within STUCK, and never more than one slot for each.
    slots = 0.0 if quick else load.waiting * service / STUCK
    if (load.service or 0.0) < 2 * STUCK and load.contention >= _CONTENDED:
        # These calls wait for a processor, as those of a new instance would.
        slots = 0.0
    # Calls that overrun are the only evidence about a new function, or one that has turned slow.
    # Under CPU contention a call both runs slower and waits to be scheduled.
    slowdown = min(load.contention**2, _MOST_SLOWDOWN)
    overrun = sum((max(0.0, age / slowdown - service) // STUCK for age in load.running), 0.0)
    slots += overrun if quick else 4 * overrun
    slots = min(slots, load.waiting, _slots_worth_starting(load))
    more = ceil(slots / load.calls_per_instance)

    if quick and load.instances < cores and load.waiting * service > QUICK * load.instances:
        more = max(more, 1)
    return max(1, load.instances + more)


def _slots_worth_starting(load: Load) -> float:
    """Each must find work, once it has started, for as long again as its start took."""
    if load.start_seconds < _SLOW_START:
        return inf
    busy = len(load.running)
    service = max(load.service or 0.0, sum(load.running) / busy)
    # A stream holds more than is seen here. A backlog is expected to last as long as it has.
    work = load.waiting * service + busy * load.backlog_age
    return max(work / load.start_seconds - busy, 0)
