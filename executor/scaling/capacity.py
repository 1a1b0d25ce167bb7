"""Shares the machine between functions."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

from fissile.executor.scaling.idle import SHORTEST_IDLE


@dataclass(frozen=True)
class Need:
    """A function that is short of instances, within its own cap."""

    function: str
    held: int
    missing: int
    # False when only its minimum asks for them.
    calls_wait: bool = True


@dataclass(frozen=True)
class ReadyInstance:
    """A serving instance."""

    instance: str
    function: str
    ready_since: float
    last_used: float
    # How many instances its function wants to keep even when they are idle.
    kept: int = 0


def urgency(need: Need) -> tuple[int, bool]:
    """Sorts those that hold the fewest first, and then those whose calls wait."""
    return need.held, not need.calls_wait


def ceiling(held: int, limit: int) -> int:
    """The machine's load up to which a function that holds `held` instances may add one.

    The last tenth is for first instances, so that a cold function never waits on a busy one.
    """
    return limit if held == 0 else limit - max(limit // 10, 1)


def grant(needs: Sequence[Need], running: int, limit: int, most: float = inf) -> Counter[str]:
    """How many instances each function may start now. Those that hold the fewest go first."""
    granted: Counter[str] = Counter()
    queue = [(*urgency(need), i) for i, need in enumerate(needs) if need.missing]
    heapq.heapify(queue)
    while queue and most > 0 and running < ceiling(queue[0][0], limit):
        held, for_minimum, index = heapq.heappop(queue)
        need = needs[index]
        granted[need.function] += 1
        running, most = running + 1, most - 1
        if granted[need.function] < need.missing:
            heapq.heappush(queue, (held + 1, for_minimum, index))
    return granted


def evictions(
    needs: Sequence[Need],
    ready: Sequence[ReadyInstance],
    active: int,
    limit: int,
    now: float,
    lingering: int = 0,
) -> list[str]:
    """The instances to drain for needs that found no room.

    `active` counts the machine's instances that are not on their way out already, and
    `lingering` those that are, but are held up by a long call.
    """
    if chosen := _choose(needs, ready, active, limit, now):
        return chosen
    # A cold function does not wait for that call while another instance sits idle.
    cold = [replace(need, missing=1) for need in needs if need.calls_wait and not need.held]
    idle = [each for each in ready if _is_idle(each, now)]
    return _choose(cold, idle, active + lingering, limit, now) if lingering else []


def _choose(
    needs: Sequence[Need], ready: Sequence[ReadyInstance], active: int, limit: int, now: float
) -> list[str]:
    chosen: list[str] = []
    for need in sorted(needs, key=urgency):
        for holding in range(need.held, need.held + need.missing):
            excess = max(active + 1 - ceiling(holding, limit), 0)
            victims = _victims(need, holding, ready, excess, now)
            # Too few would make no room, and only cost their functions a cold start.
            if len(victims) < excess:
                break
            chosen += victims
            ready = [each for each in ready if each.instance not in victims]
            active += 1 - excess
    return chosen


def _victims(
    need: Need, holding: int, ready: Sequence[ReadyInstance], count: int, now: float
) -> list[str]:
    held = Counter(each.function for each in ready)
    victims: list[str] = []
    while len(victims) < count:
        ranked = (
            (rank, -held[each.function], each.last_used, index)
            for index, each in enumerate(ready)
            if each.instance not in victims
            and (rank := _rank(each, held[each.function], need, holding, now))
        )
        if (best := min(ranked, default=None)) is None:
            break
        victim = ready[best[-1]]
        held[victim.function] -= 1
        victims.append(victim.instance)
    return victims


def _is_idle(each: ReadyInstance, now: float) -> bool:
    return now - each.last_used >= SHORTEST_IDLE


def _rank(each: ReadyInstance, its_count: int, need: Need, holding: int, now: float) -> int:
    """How readily the each gives way: 1 first, and 0 not at all."""
    if each.function == need.function:
        return 0
    idle = _is_idle(each, now)
    spare = its_count > each.kept
    if idle and spare:
        return 1
    if not need.calls_wait:
        return 0
    if holding == 0 and idle:
        return 2
    if spare and its_count > holding + 1:
        return 3
    # More functions than room: they take turns, and a turn is long enough to do some work.
    if holding == 0 and now - each.ready_since >= SHORTEST_IDLE:
        return 4
    return 0
