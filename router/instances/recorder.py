"""Counts every call that ends, and records the failures and a sample of the rest."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Self

from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.model.plans import Lane, Plan, Revision, Route
from fissile.router.instances.call import Call, Failure
from fissile.storage.telemetry.counts import BOUNDS, CounterKey, Series, Tally, is_failure
from fissile.storage.telemetry.records import LONGEST_TEXT, SUPERSEDED
from fissile.storage.telemetry.reporter import Reporter

# Of one function's successes, a router records this many in a row, and this many a second.
BURST = 500
RATE = 50


@dataclass(slots=True)
class _TokenBucket:
    left: float = float(BURST)
    at: float = field(default_factory=monotonic)

    def refilled(self) -> Self:
        now = monotonic()
        self.left, self.at = min(self.left + (now - self.at) * RATE, float(BURST)), now
        return self


@dataclass(slots=True)
class _CachedSeries:
    """One series, as the hot path finds it."""

    tally: Tally
    sampler: _TokenBucket
    # The cache key holds their `id()`, which must not be reused while it is cached.
    pinned: tuple[Revision, Route | Lane | None]


class Recorder:
    def __init__(self, bus: Bus, plans: Mapping[str, Plan]) -> None:
        self.reporter = Reporter(bus, plans, self._renew)
        self.enabled = True
        # Spans are exported, so each call gets one.
        self.tracing = False
        self._cached: dict[tuple[int, int, bytes, int], _CachedSeries] = {}
        self._samplers: dict[tuple[str, str], _TokenBucket] = defaultdict(_TokenBucket)

    def begin_span(self, call: Call, revision: Revision) -> None:
        call.join_trace(self._sampler(revision).left >= 1)

    def answered(self, call: Call, revision: Revision, instance: str) -> None:
        """Every warm call pays for this."""
        if call.statuses or not self.enabled:
            self.ended(call, revision, instance, None)
            return
        status = call.status
        key = (id(revision), id(call.via), call.method, status)
        series = self._cached.get(key) or self._open(key, call, revision)
        seconds, tally = call.answered_at - call.began, series.tally
        tally.seconds += seconds
        tally.buckets[bisect_left(BOUNDS, seconds)] += 1
        if series.sampler.left >= 1 or call.always_record or status >= 300:
            self._record(call, revision, instance, None)

    def ended(self, call: Call, revision: Revision, instance: str, failure: Failure | None) -> None:
        """For a call that the platform failed, and for a batch."""
        if not self.enabled:
            return
        seconds = (call.answered_at or monotonic()) - call.began
        statuses = call.statuses or [call.status]
        for status in [failure.status] * len(statuses) if failure else statuses:
            series = _series(call, revision, status)
            if failure:
                series = series._replace(component=failure.component, reason=failure.reason)
            self.reporter.report.tallies[series].observe(seconds)
        self.reporter.wake()
        if (
            failure
            or call.always_record
            or max(statuses) >= 300
            or self._sampler(revision).left >= 1
        ):
            self._record(call, revision, instance, failure)

    def count(self, what: str, namespace: str, function: str, lane: Lane | None = None) -> None:
        if self.enabled:
            source = (lane.kind, lane.trigger) if lane else ()
            self.reporter.count(CounterKey(what, namespace, function, *source))

    def dead_lettered(self, lane: Lane, facts: Json) -> None:
        """An event has become a dead letter, perhaps without any attempt."""
        self.count("dead_letter", lane.namespace, lane.target.name, lane)
        if self.enabled:
            place = {"namespace": lane.namespace, "function": lane.target.name}
            source = {"kind": lane.kind, "trigger": lane.trigger, "time": time.time()}
            self.reporter.record(_shortened(place | source | facts), failed=True)

    def superseded(self, lane: Lane, facts: Json, by: str) -> None:
        """Each is counted. They are recorded as successes are, since there can be as many."""
        self.count("superseded", lane.namespace, lane.target.name, lane)
        sampler = self._samplers[lane.namespace, lane.target.name].refilled()
        if self.enabled and sampler.left >= 1:
            sampler.left -= 1
            place = {"namespace": lane.namespace, "function": lane.target.name}
            source = {"kind": lane.kind, "trigger": lane.trigger, "time": time.time()}
            ending = {"verdict": SUPERSEDED, "message": f"a later event of its key came: {by}"}
            self.reporter.record(_shortened(place | source | facts | ending), failed=False)

    def _open(
        self, key: tuple[int, int, bytes, int], call: Call, revision: Revision
    ) -> _CachedSeries:
        tally = self.reporter.report.tallies[_series(call, revision, call.status)]
        series = self._cached[key] = _CachedSeries(
            tally, self._sampler(revision), (revision, call.via)
        )
        self.reporter.wake()
        return series

    def _sampler(self, revision: Revision) -> _TokenBucket:
        return self._samplers[revision.namespace, revision.name].refilled()

    def _renew(self) -> None:
        """Cached series point into the report, so they go when it does."""
        self._cached.clear()
        for key, sampler in list(self._samplers.items()):
            if sampler.refilled().left == BURST:
                del self._samplers[key]

    def _record(
        self, call: Call, revision: Revision, instance: str, failure: Failure | None
    ) -> None:
        now = monotonic()
        started = max(call.started_at or now, call.began)
        began = time.time() - (now - call.began)
        kind, trigger = _source(call.via)
        shared: Json = {
            "namespace": revision.namespace,
            "function": revision.name,
            "version": revision.version,
            "revision": revision.id,
            "instance": instance,
            "kind": kind,
            "trigger": trigger,
            "method": call.method.decode("latin-1"),
            "time": round(began, 6),
            "waited": round(started - call.began, 6),
            "cold_start": round(call.cold_start, 6),
            "duration": round(now - started, 6),
            "status": call.status,
        }
        outcome: Json = {}
        if failure:
            outcome = {
                "status": failure.status,
                "reason": failure.reason,
                "message": failure.message,
            }
        sampler = self._sampler(revision)
        for facts in call.facts(began):
            record = shared | facts | outcome
            failed = is_failure(record["status"], kind)
            if not failed:
                # A redirect gets here too, and is sampled like any success.
                if sampler.left < 1 and not call.always_record:
                    continue
                sampler.left = max(sampler.left - 1, 0.0)
            self.reporter.record(_shortened(record), failed)


def _source(via: Route | Lane | None) -> tuple[str, str]:
    if isinstance(via, Lane):
        return via.kind, via.trigger
    return "http", via.name if via else ""


def _series(call: Call, revision: Revision, status: int) -> Series:
    return Series(
        revision.namespace,
        revision.name,
        revision.version,
        revision.id,
        *_source(call.via),
        call.via.path if isinstance(call.via, Route) else "",
        call.method.decode("latin-1"),
        status,
    )


def _shortened(record: Json) -> Json:
    """These come from users, and may be long or hold what JSON cannot."""
    for name in ("path", "event_id", "message"):
        if text := record.get(name):
            record[name] = text[:LONGEST_TEXT].encode(errors="replace").decode()
    return record
