"""The metrics. Those that Fission has keep its names and labels; the rest start with `fissile_`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from fissile.components.controller.api.stats import LaneState, Present
from fissile.components.controller.services import Services
from fissile.model.resources.function import Function
from fissile.storage.telemetry.counts import BOUNDS, Report, Series, Tally

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Labels = tuple[str, ...]

_FUNCTION = ("function_namespace", "function_name")
_TRIGGER = ("trigger_namespace", "trigger_name")
_LANE = ("trigger_kind", *_TRIGGER)
_CALL = (*_FUNCTION, "function_version", "path", "method", "code", "trigger_kind", "trigger_name")
_QUEUES = ("topic", "broker")


def render(services: Services, present: Present, running: Mapping[Labels, int]) -> bytes:
    """`running` counts each workflow's runs that have not ended."""
    routes = len(services.plans.route_keys())
    functions = [(it.namespace, it.name) for it in services.store.catalog.all(Function)]
    instances = {function: present.instances[function] for function in functions}
    in_flight = {function: present.in_flight[function] for function in functions}
    families = [
        *_calls(services.aggregator.totals),
        *_happenings(services.aggregator.totals),
        *_lanes(present.lanes),
        *_queues(present.lanes),
        *_workflows(services.aggregator.totals, running),
        _gauge("fissile_function_instances", "Ready instances.", _FUNCTION, instances),
        _gauge("fissile_function_in_flight", "Calls under way.", _FUNCTION, in_flight),
        _gauge("fission_router_routes", "HTTP routes.", (), {(): routes}),
        _gauge(
            "fissile_routers", "Live routers.", (), {(): len(services.bus.members.live("router"))}
        ),
    ]
    registry = CollectorRegistry()
    registry.register(_Snapshot(families))
    return generate_latest(registry)


class _Snapshot(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def _calls(totals: Report) -> Iterator[Metric]:
    def by(
        labels: Callable[[Series], Labels], keep: Callable[[Series], object]
    ) -> dict[Labels, Tally]:
        sums: defaultdict[Labels, Tally] = defaultdict(Tally)
        for series, tally in totals.tallies.items():
            if keep(series):
                sums[labels(series)].add(tally)
        return sums

    def counter(name: str, text: str, names: Labels, sums: dict[Labels, Tally]) -> Metric:
        return _counter(name, text, names, ((key, it.calls) for key, it in sums.items()))

    def call(it: Series) -> Labels:
        function = (it.namespace, it.function, it.version)
        return *function, it.path, it.method, str(it.status), it.kind, it.trigger

    def is_direct(it: Series) -> bool:
        return it.kind == "http"

    calls, errors = by(call, lambda _: True), by(call, lambda it: it.failed)
    yield counter(
        "fission_function_calls", "Calls, each attempt at an event among them.", _CALL, calls
    )
    yield counter("fission_function_errors", "Calls that failed.", _CALL, errors)
    yield _histogram("fission_function_overhead_seconds", _CALL, calls)
    yield counter(
        "fission_invocation_failures",
        "Calls that the platform failed.",
        ("component", "reason"),
        by(lambda it: (it.component, it.reason), lambda it: it.reason),
    )
    yield counter(
        "http_requests",
        "Direct calls to functions.",
        ("path", "method", "code"),
        by(lambda it: (it.path, it.method, str(it.status)), is_direct),
    )
    durations = by(lambda it: (it.path, it.method), is_direct)
    yield _histogram("http_requests_duration_seconds", ("path", "method"), durations)
    yield counter(
        "fission_mqt_messages_processed",
        "Messages that a function has handled with success.",
        _TRIGGER,
        by(lambda it: (it.namespace, it.trigger), lambda it: it.kind in _QUEUES and not it.failed),
    )
    yield counter(
        "fission_async_deliveries",
        "Attempts at async calls.",
        _FUNCTION,
        by(lambda it: (it.namespace, it.function), lambda it: it.kind == "async"),
    )


def _happenings(totals: Report) -> Iterator[Metric]:
    def by_function(what: str, kind: str = "") -> Iterator[tuple[Labels, int]]:
        for it, count in totals.counters.items():
            if it.what == what and kind in ("", it.kind):
                yield (it.namespace, it.function), count

    def by_lane(what: str) -> Iterator[tuple[Labels, int]]:
        for it, count in totals.counters.items():
            if it.what == what:
                yield (it.kind, it.namespace, it.trigger), count

    for name, text, what, kind in (
        ("fission_function_cold_starts", "Instances started for calls.", "cold_start", ""),
        ("fission_function_cold_start_errors", "Starts that failed.", "cold_start_error", ""),
        ("fission_async_retries", "Retries of async calls.", "retry", "async"),
        ("fission_async_dlq", "Async calls given up on.", "dead_letter", "async"),
        ("fissile_records_lost", "Records that found no room.", "lost_record", ""),
    ):
        yield _counter(name, text, _FUNCTION, by_function(what, kind))
    yield _counter("fissile_lane_retries", "Retries of events.", _LANE, by_lane("retry"))
    yield _counter("fissile_lane_given_up", "Events given up on.", _LANE, by_lane("dead_letter"))
    yield _counter(
        "fissile_lane_superseded", "Events debounced away.", _LANE, by_lane("superseded")
    )


def _lanes(lanes: list[LaneState]) -> Iterator[Metric]:
    readings: dict[str, tuple[str, Callable[[LaneState], float]]] = {
        "backlog": ("Events with no outcome yet.", lambda it: it.activity.backlog),
        "oldest_age_seconds": ("Age of the first of them.", lambda it: it.oldest_age),
        "dead_letters": ("Dead letters that are kept.", lambda it: it.activity.dead_letters),
        "in_flight": ("Events that run now.", lambda it: it.activity.in_flight),
        "paused": ("1 if paused.", lambda it: it.activity.waiting == "paused"),
        "stalled": (
            "1 if it cannot deliver.",
            lambda it: it.activity.waiting not in ("", "paused"),
        ),
    }
    for name, (text, read) in readings.items():
        values = {(it.activity.kind, *_trigger(it)): read(it) for it in lanes}
        yield _gauge(f"fissile_lane_{name}", text, _LANE, values)
    calls = [it for it in lanes if it.activity.kind == "async"]
    depths = {_trigger(it): it.activity.backlog for it in calls}
    yield _gauge("fission_async_queue_depth", "Async calls that wait or run.", _FUNCTION, depths)
    ages = {_trigger(it): it.oldest_age for it in calls}
    yield _gauge("fission_async_oldest_age_seconds", "Age of the first of them.", _FUNCTION, ages)


def _queues(lanes: list[LaneState]) -> Iterator[Metric]:
    queues = [it for it in lanes if it.activity.kind in _QUEUES]
    running = sum(it.activity.in_flight for it in queues)
    yield _gauge("fission_mqt_subscriptions", "Message queue triggers.", (), {(): len(queues)})
    yield _gauge("fission_mqt_inprocess", "Messages that run now.", (), {(): running})
    working = {_trigger(it): not it.activity.waiting for it in queues}
    yield _gauge("fission_mqt_status", "1 if the trigger delivers.", _TRIGGER, working)
    lags = {
        (*_trigger(it), it.topic): it.activity.backlog + (it.activity.lag or 0) for it in queues
    }
    yield _gauge(
        "fission_mqt_message_lag", "Messages here or at the broker.", (*_TRIGGER, "topic"), lags
    )


def _workflows(totals: Report, running: Mapping[Labels, int]) -> Iterator[Metric]:
    names = ("workflow_namespace", "workflow")
    ended = (
        ((it.namespace, it.function, it.kind), count)
        for it, count in totals.counters.items()
        if it.what == "run"
    )
    yield _counter("fission_workflow_runs", "Runs that have ended.", (*names, "phase"), ended)
    yield _gauge("fission_workflow_active_runs", "Runs that have not ended.", names, running)
    yield _histogram(
        "fission_workflow_step_duration_seconds",
        (*names, "state", "outcome"),
        totals.steps,
        "Seconds that an attempt at a step took.",
    )


def _trigger(lane: LaneState) -> Labels:
    return lane.activity.namespace, lane.activity.name


def _counter(name: str, text: str, names: Labels, values: Iterable[tuple[Labels, int]]) -> Metric:
    family, sums = CounterMetricFamily(name, text, labels=names), Counter[Labels]()
    for labels, value in values:
        sums[labels] += value
    for labels, value in sums.items():
        family.add_metric(labels, value)
    return family


def _gauge(name: str, text: str, names: Labels, values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(name, text, labels=names)
    for labels, value in values.items():
        family.add_metric(labels, value)
    return family


def _histogram(
    name: str,
    names: Labels,
    tallies: Mapping[Any, Tally],
    text: str = "Seconds until the answer began.",
) -> Metric:
    family = HistogramMetricFamily(name, text, labels=names)
    bounds = [*map(str, BOUNDS), "+Inf"]
    for labels, tally in tallies.items():
        buckets = list(zip(bounds, accumulate(tally.buckets), strict=True))
        family.add_metric(labels, buckets, tally.seconds)
    return family
