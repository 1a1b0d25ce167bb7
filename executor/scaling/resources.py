"""How many instances of a function help, going by what those that it has really use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, inf

from fissile.service.usage import Usage

# A shorter time between two samples says too little.
SHORTEST_WINDOW = 0.015
# Runnable instances for each core. Above one, a core has work while an instance is between calls.
_RUNNABLE_PER_CORE = 1.5
# What a first call costs, however long it sleeps.
_FREE_CPU = 0.005
# The share of a processor that a loop of short sleeps takes.
_POLLING = 0.01
# On a busy machine even a sleeper queues for a processor, so that counts only beside real work.
_MOST_SLOWDOWN = 16
# Each measured instance speaks for this many in all.
_GROWTH = 16
# Seconds of loading that may be under way for each core.
_LOADING_PER_CORE = 1.0
# Below this size, to end an instance frees too little.
_LARGE = 64 << 20


@dataclass(frozen=True)
class Allowance:
    """What a pod requests, and its limit on processors."""

    cores: float = 0
    memory: int = 0
    most_cores: float = inf


@dataclass(frozen=True)
class Footprint:
    """What one function's instances use."""

    # Of each measured instance: how many processors it keeps busy, or would if they were free.
    demands: Sequence[float] = ()
    # How many others there are that serve, and that are loading.
    unmeasured: int = 0
    starting: int = 0
    # CPU seconds to load one.
    load_cpu: float = 0
    # Bytes: the largest instance's, and how many more all would take to grow as large.
    size: int = 0
    growth: int = 0

    @property
    def count(self) -> int:
        return len(self.demands) + self.unmeasured + self.starting

    @property
    def demand(self) -> float:
        return sum(self.demands)

    @property
    def demand_when_busy(self) -> float:
        """A mean that weighs each by itself, so that those with no call yet do not lower it."""
        return sum(each**2 for each in self.demands) / self.demand if self.demand else 0

    def beyond(self, allowance: Allowance) -> "Footprint":
        """Kubernetes places a pod only where its requests fit, so they take nobody's room."""
        demands = [max(each - allowance.cores, 0) for each in self.demands]
        if self.size <= allowance.memory:
            return replace(self, demands=demands, size=0, growth=0)
        return replace(self, demands=demands)


def demand_between(before: Usage, after: Usage, seconds: float) -> float:
    cpu = after.cpu - before.cpu
    runnable = cpu + max(after.queued - before.queued, 0)
    work = max(cpu - _FREE_CPU - _POLLING * seconds, 0) * _MOST_SLOWDOWN
    if seconds >= 1 and runnable >= 0.9 * seconds and cpu > _FREE_CPU / 2:
        # It hardly sleeps, however little it is given.
        work = inf
    if before.runnable and after.runnable:
        # The kernel adds a wait only when it ends, and not at all for a CPU quota.
        runnable = max(runnable, seconds)
    # Threads that wait for one lock, such as Python's, are runnable far more than they could run.
    return min(runnable, work, max(seconds, cpu * _RUNNABLE_PER_CORE)) / seconds


def share_of_cores(cores: int, others: Sequence[Footprint]) -> float:
    """What other functions leave, and at least an even share with those that keep one busy."""
    busy = [other.demand for other in others if other.demand >= 0.5]
    return max(cores - sum(busy), cores / (1 + len(busy)))


def spare_memory(total: int, available: int, footprints: Sequence[Footprint]) -> int:
    return available - _reserve(total) - sum(each.growth for each in footprints)


def room(footprint: Footprint, cores: float, spare: int) -> int:
    """How many more instances may start now. The first always may."""
    count = footprint.count
    useful = min(_useful(footprint, cores), _GROWTH * len(footprint.demands))
    limits = [max(useful, ceil(cores)) - count]
    if footprint.load_cpu:
        at_once = max(ceil(cores), cores * _LOADING_PER_CORE // footprint.load_cpu)
        limits.append(at_once - footprint.starting)
    if footprint.size:
        limits.append(spare // footprint.size)
    return max(int(min(limits)), 0 if count else 1)


def excess(footprint: Footprint, cores: float, total: int, available: int) -> int:
    """How many instances do harm: they compete for the processors, or memory is running out."""
    count, over = len(footprint.demands), 0
    if footprint.demand > 2.5 * cores:
        fitting = floor(count * _RUNNABLE_PER_CORE * cores / footprint.demand)
        over = count - max(fitting, ceil(cores))
    if footprint.size >= _LARGE and available < _reserve(total) / 2:
        over = max(over, ceil((_reserve(total) - available) / footprint.size))
    return max(min(over, count - 1), 0)


def _useful(footprint: Footprint, cores: float) -> float:
    if not footprint.demand:
        return inf
    free = _RUNNABLE_PER_CORE * cores - footprint.demand
    return len(footprint.demands) + floor(free / footprint.demand_when_busy)


def _reserve(total: int) -> int:
    return max(total // 10, 128 << 20)
