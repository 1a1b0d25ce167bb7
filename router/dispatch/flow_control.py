"""Which limits a lane has, and how much it may run and fetch. Pure."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from fissile.model.envelope import Envelope
from fissile.model.names import token
from fissile.model.plans import Flow, Lane, Plan, Revision, parking_key
from fissile.model.targets import primary
from fissile.router.instances.service_time import QUICK
from fissile.storage.lanes.consumers import redrive_of

# Calls at once on one router, unless the trigger says otherwise.
USUAL_CONCURRENCY = 64
# A quick function's calls mostly wait their turn in a few instances, and more of them keep it busy.
_QUICK_CONCURRENCY = 256
_MOST_EVENTS = 4096
# Seconds of work that a lane prefetches.
_PREFETCH_TIME = 0.05
# With more seconds than this between a key's starts, each is noted on the bus. With fewer, a router
# that takes over waits for that long instead.
REMEMBERED_ABOVE = 1.0


def effective(lane: Lane, plans: Mapping[str, Plan], route_flows: Mapping[str, Flow]) -> Lane:
    """The lane as it was declared, with what its function and that function's routes add."""
    added: dict[str, object] = {}
    consumers = (lane.source.consumer, redrive_of(lane).source.consumer)
    if any(parking_key(consumer) in plans for consumer in consumers):
        added["has_parked"] = True
    revision = primary(plans, lane.target)
    if revision and revision.max_depth:
        added["max_depth"] = revision.max_depth
    if lane.kind == "async" and route_flows:
        added["route_flows"] = dict(route_flows)
    if lane.kind == "async" and revision and revision.limits_stored_calls:
        added["rate"], added["max_concurrency"] = revision.async_rate, revision.async_concurrency
        added["flow"] = revision.async_flow
    return lane.model_copy(update=added) if added else lane


def flow_of(lane: Lane, route: str) -> Flow | None:
    return lane.route_flows.get(route) or lane.flow


def line_key(lane: Lane, envelope: Envelope) -> str:
    """Short, because it is part of a subject. A route's keys are its own."""
    key = envelope.key if lane.limits_keys else envelope.order or envelope.key
    if len(key) > 64:
        key = f"{key[:24]}...{token(key, size=16)}"
    return f"{envelope.route}\n{key}" if envelope.route in lane.route_flows else key


def lane_limits(lane: Lane, revision: Revision, service: float | None) -> tuple[int, int]:
    """How many calls may be under way, and how many events may be held."""
    if service is not None and service < QUICK:
        calls = lane.max_concurrency or _QUICK_CONCURRENCY
    else:
        slots = revision.max_instances * revision.calls_per_instance
        calls = min(lane.max_concurrency or USUAL_CONCURRENCY, slots)
    prefetch = 1 + min(int(_PREFETCH_TIME / (service + 1e-6)), _QUICK_CONCURRENCY) if service else 1
    size = lane.batch_size or 1
    events = min((calls + prefetch) * size, max(_MOST_EVENTS, calls))
    return calls, events


def limit_reached(
    lane: Lane, revision: Revision, service: float | None, calls: int, is_early: bool
) -> str:
    """Why events that are ready do not start, with the flag that would let them."""
    is_async = lane.kind == "async"
    most = lane_limits(lane, revision, service)[0]
    if calls < most:
        rate = "--async-rate" if is_async else "--rate"
        return f"events wait for {rate}" if lane.rate and is_early else ""
    slots = revision.max_instances * revision.calls_per_instance
    if slots <= most and slots < (lane.max_concurrency or math.inf):
        return f"events wait for the function's cap on instances, {revision.max_instances}"
    if lane.kind in ("timer", "watch"):
        return "events wait for earlier calls to end"
    return f"events wait for {'--async' if is_async else '--max'}-concurrency {most}"


@dataclass(slots=True)
class Throttle:
    """Spaces events evenly. Timers are coarse, so a little lost time may be made up."""

    next_at: float = 0.0

    def spend(self, events: int, rate: float, now: float) -> None:
        self.next_at = max(self.next_at, now - 0.01) + events / rate
