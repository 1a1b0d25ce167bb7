"""How busy each function and trigger is, now and in the last minutes."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from fissile.bus.events.instances import MemoryRequested
from fissile.components.controller.api import triggers
from fissile.components.controller.api.endpoint import Call, Endpoint, Query, Seconds, Shape, scoped
from fissile.components.controller.services import Services
from fissile.components.controller.telemetry.aggregator import LONGEST_WINDOW, STEP, Load
from fissile.model.plans import Lane, Route, Target
from fissile.model.resources.function import Function
from fissile.storage.telemetry.counts import Series


class Window(Query):
    window: Annotated[Seconds, Field(ge=1, le=LONGEST_WINDOW)] = 10


class Rates(Shape):
    # Calls and failures a second.
    rate: float
    error_rate: float
    # Seconds until the answer began, estimated from a histogram.
    p50: float | None
    p99: float | None


class Row(Rates):
    namespace: str
    name: str
    calls: int
    errors: int
    # Whatever the window, so that a function which is seldom called is seen to fail.
    last_minute_calls: int
    last_minute_errors: int
    in_flight: int = 0
    backlog: int = 0
    dead_letters: int = 0


class FunctionStats(Row):
    instances: int
    # Bytes that its instances use, on one machine.
    memory: int | None = None


class TriggerStats(Row):
    kind: str
    function: str
    oldest_age: float = 0
    waiting: str = ""
    stalled: bool = False
    # Records that wait at an outside broker.
    lag: int | None = None


class Stats(Shape):
    time: float
    window: float
    functions: list[FunctionStats]
    triggers: list[TriggerStats]


class Point(Rates):
    time: float


class TimeSeries(Shape):
    step: int
    points: list[Point]


@dataclass(frozen=True)
class LaneState:
    activity: triggers.Activity
    function: str
    # One, unless the trigger has a wildcard.
    topic: str
    oldest_age: float


@dataclass(frozen=True)
class Present:
    """What is under way. Once this is known, the aggregator has every call that has ended."""

    lanes: list[LaneState]
    # By namespace and function.
    in_flight: Counter[tuple[str, str]]
    instances: Counter[tuple[str, str]]


async def look(call: Call, namespace: str) -> Present:
    services = call.services
    (reports, silent), activities = await asyncio.gather(
        services.aggregator.catch_up(),
        triggers.activity(call, triggers.OfKind(namespace=namespace)),
    )
    if silent:
        call.warnings.append(f"{', '.join(silent)} did not report its latest calls")
    in_flight: Counter[tuple[str, str]] = Counter()
    for name, count in (item for report in reports for item in report.in_flight.items()):
        space, _, function = name.partition("/")
        in_flight[space, function] += count
    running = services.instances.cache.items.values()
    instances = Counter((it.namespace, it.function) for it in running if it.state == "ready")
    return Present([await _lane_state(services, it) for it in activities], in_flight, instances)


async def _lane_state(services: Services, activity: triggers.Activity) -> LaneState:
    lanes = services.plans.lanes(activity.kind, activity.namespace, activity.name)
    ages = [await _oldest_age(services, lane) for lane in lanes if activity.backlog]
    function = _functions(lanes[0].target) if lanes else ""
    topic = lanes[0].topic if len(lanes) == 1 else ""
    return LaneState(activity, function, topic, max(ages, default=0))


async def _oldest_age(services: Services, lane: Lane) -> float:
    """Since the first unsettled event was due, so a delayed call does not look late."""
    envelopes = services.topics.envelopes
    first = (await services.calls.lanes.progress(lane)).first_unsettled
    stored = await envelopes.fetch(
        lane.source.stream, {"seq": first, "next_by_subj": lane.source.subject}
    )
    return max(time.time() - (envelopes.unpack(stored).due or stored.time), 0) if stored else 0


def _functions(target: Target) -> str:
    if target.workflow:
        return f"workflow/{target.name}"
    return ",".join(target.weights) or target.name


def _rates(load: Load, seconds: float) -> dict[str, Any]:
    return {
        "rate": load.calls / seconds,
        "error_rate": load.errors / seconds,
        "p50": load.latency.quantile(0.5),
        "p99": load.latency.quantile(0.99),
    }


def _figures(
    services: Services, key: Callable[[Series], tuple[str, ...]], window: float, now: float
) -> Callable[[tuple[str, ...]], dict[str, Any]]:
    """Returns what gives a row's figures by its key."""
    aggregator = services.aggregator
    recent, minute = aggregator.since(now - window, key), aggregator.since(now - 60, key)
    totals, idle = aggregator.total(key), Load()

    def figures(row: tuple[str, ...]) -> dict[str, Any]:
        total, last = totals.get(row, idle), minute.get(row, idle)
        return _rates(recent.get(row, idle), window) | {
            "calls": int(total.calls),
            "errors": int(total.errors),
            "last_minute_calls": math.ceil(last.calls),
            "last_minute_errors": math.ceil(last.errors),
        }

    return figures


async def memory_in_use(services: Services) -> dict[str, int]:
    """Bytes by instance. A slow executor must not hold up the rest of a view."""
    if not any(it.function for it in services.instances.cache.items.values()):
        return {}
    answers = await services.bus.ask(MemoryRequested(), "executor", timeout=1)
    return {instance: size for it in answers.given for instance, size in it.instances.items()}


async def stats(call: Call, query: Window) -> Stats:
    present, memory = await asyncio.gather(
        look(call, query.namespace), memory_in_use(call.services)
    )
    now = time.time()
    return Stats(
        time=now,
        window=query.window,
        functions=_function_rows(call.services, present, memory, query, now),
        triggers=_trigger_rows(call.services, present, query, now),
    )


def _function_rows(
    services: Services, present: Present, memory: dict[str, int], query: Window, now: float
) -> list[FunctionStats]:
    figures = _figures(services, lambda it: (it.namespace, it.function), query.window, now)
    rows = {
        key: FunctionStats(
            namespace=key[0],
            name=key[1],
            instances=present.instances[key],
            in_flight=present.in_flight[key],
            **figures(key),
        )
        for key in sorted(services.store.catalog.addresses(Function))
        if query.namespace in ("", key[0])
    }
    for lane in present.lanes:
        if row := rows.get((lane.activity.namespace, lane.function)):
            row.backlog += lane.activity.backlog
            row.dead_letters += lane.activity.dead_letters
    for it in services.instances.cache.items.values():
        if it.id in memory and (row := rows.get((it.namespace, it.function))):
            row.memory = (row.memory or 0) + memory[it.id]
    return list(rows.values())


def _trigger_rows(
    services: Services, present: Present, query: Window, now: float
) -> list[TriggerStats]:
    figures = _figures(services, lambda it: (it.kind, it.namespace, it.trigger), query.window, now)

    def row(kind: str, namespace: str, name: str, **facts: Any) -> TriggerStats:
        facts |= figures((kind, namespace, name))
        return TriggerStats(kind=kind, namespace=namespace, name=name, **facts)

    shown = set(triggers.Activity.model_fields) & set(TriggerStats.model_fields)
    rows = [
        row(**it.activity.model_dump(include=shown), function=it.function, oldest_age=it.oldest_age)
        for it in present.lanes
    ]
    rows += [
        row("http", plan.namespace, plan.name, function=_functions(plan.target))
        for plan in map(services.plans.cache.items.get, services.plans.route_keys())
        if isinstance(plan, Route) and query.namespace in ("", plan.namespace)
    ]
    return sorted(rows, key=lambda it: (it.kind, it.namespace, it.name))


async def series(call: Call, query: Query) -> TimeSeries:
    await call.services.store.read(Function, query.home, call.name)
    await call.services.aggregator.catch_up()
    now = time.time()
    points = [
        Point(time=start, **_rates(load, min(max(now - start, 1), STEP)))
        for start, load in call.services.aggregator.history(query.home, call.name, now)
    ]
    return TimeSeries(step=STEP, points=points)


ENDPOINTS = scoped(
    "namespace",
    Endpoint("GET", "/v2/stats", "See rates, latency and backlog", stats, Window, answer=Stats),
    Endpoint(
        "GET", "/v2/functions/{name}/series", "See its last 15 minutes", series, answer=TimeSeries
    ),
)
