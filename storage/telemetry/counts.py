"""Counts of calls. Each router stores what it has counted since its last report."""

import asyncio
import zlib
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple, Self

import orjson

from fissile.bus import layout
from fissile.bus.bus import Answers, Bus
from fissile.bus.events.telemetry import Reported, ReportRequested

SUBJECT = "fissile.counts.calls"

# Upper bounds in seconds. One more bucket takes the rest.
BOUNDS = (
    *(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5),
    *(1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0),
)


def is_failure(status: int, kind: str) -> bool:
    """A lane takes only 2xx for a success."""
    return status >= (400 if kind == "http" else 300)


class Series(NamedTuple):
    namespace: str
    function: str
    version: str
    revision: str
    # "http", or a lane's kind.
    kind: str
    # Empty for a call to the function's own URL.
    trigger: str
    # A route's pattern or prefix, never what a caller asked for.
    path: str
    method: str
    status: int
    # Set when the platform failed the call.
    component: str = ""
    reason: str = ""

    @property
    def failed(self) -> bool:
        return is_failure(self.status, self.kind)


class StepSeries(NamedTuple):
    namespace: str
    workflow: str
    state: str
    outcome: str


class CounterKey(NamedTuple):
    """Something other than a call that is counted."""

    # "cold_start", "cold_start_error", "retry", "dead_letter", "superseded" or "lost_record"; or
    # "run", with a workflow for the function, and the phase in which it ended for the kind.
    what: str
    namespace: str
    function: str
    kind: str = ""
    trigger: str = ""


@dataclass(slots=True)
class Tally:
    """Calls, by how long they took until the answer began."""

    seconds: float = 0
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))

    @property
    def calls(self) -> int:
        return sum(self.buckets)

    def observe(self, seconds: float) -> None:
        self.seconds += seconds
        self.buckets[bisect_left(BOUNDS, seconds)] += 1

    def add(self, other: "Tally") -> None:
        self.seconds += other.seconds
        self.buckets = [sum(pair) for pair in zip(self.buckets, other.buckets, strict=True)]

    def quantile(self, fraction: float) -> float | None:
        """Estimated as Prometheus does, in a straight line through a bucket."""
        wanted, lower = self.calls * fraction, 0.0
        if not wanted:
            return None
        for upper, count in zip(BOUNDS, self.buckets, strict=False):
            if wanted <= count:
                return lower + (upper - lower) * wanted / count
            wanted, lower = wanted - count, upper
        return lower


@dataclass(slots=True)
class Report:
    # How many seconds it covers.
    span: float = 0
    tallies: defaultdict[Series, Tally] = field(default_factory=lambda: defaultdict(Tally))
    counters: Counter[CounterKey] = field(default_factory=Counter)
    steps: defaultdict[StepSeries, Tally] = field(default_factory=lambda: defaultdict(Tally))

    def __bool__(self) -> bool:
        return bool(self.tallies or self.counters or self.steps)

    def add(self, other: "Report") -> None:
        for series, tally in other.tallies.items():
            self.tallies[series].add(tally)
        self.add_counts(other)

    def add_counts(self, other: "Report") -> None:
        """All but its calls."""
        self.counters.update(other.counters)
        for step, tally in other.steps.items():
            self.steps[step].add(tally)

    def split(self, size: int) -> Iterator["Report"]:
        """Into parts of at most `size` series and `size` counters."""
        tallies, counters = list(self.tallies.items()), list(self.counters.items())
        steps = list(self.steps.items())
        for start in range(0, max(len(tallies), len(counters), len(steps)), size):
            part = slice(start, start + size)
            yield Report(
                self.span,
                defaultdict(Tally, tallies[part]),
                Counter(dict(counters[part])),
                defaultdict(Tally, steps[part]),
            )

    def encode(self) -> bytes:
        tallies = [(list(key), it.seconds, it.buckets) for key, it in self.tallies.items()]
        counters = [(list(key), count) for key, count in self.counters.items()]
        steps = [(list(key), it.seconds, it.buckets) for key, it in self.steps.items()]
        document = {"span": self.span, "tallies": tallies, "happenings": counters, "steps": steps}
        return zlib.compress(orjson.dumps(document), 1)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        document = orjson.loads(zlib.decompress(data))
        report = cls(document["span"])
        for key, seconds, buckets in document["tallies"]:
            report.tallies[Series(*key)] = Tally(seconds, buckets)
        for key, count in document["happenings"]:
            report.counters[CounterKey(*key)] = count
        for key, seconds, buckets in document.get("steps", ()):
            report.steps[StepSeries(*key)] = Tally(seconds, buckets)
        return report


async def request_reports(bus: Bus) -> Answers[Reported]:
    """Has those who count and record store what they hold. Returns the routers' answers."""
    routers, _ = await asyncio.gather(
        bus.ask(ReportRequested(), "router"), bus.ask(ReportRequested(), "workflows")
    )
    return routers


class Counts:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    async def first_since(self, moment: float) -> int | None:
        """The sequence of the first report that was stored at or after a Unix time."""
        since = datetime.fromtimestamp(moment, UTC).isoformat()
        return await self._bus.reader.first_since(layout.COUNTS, SUBJECT, since)

    async def since(self, moment: float) -> dict[Series, Tally]:
        """All routers' calls that were reported from a Unix time on, up to this instant."""
        await self._bus.ask(ReportRequested(), "router")
        total = Report()
        if start := await self.first_since(moment):
            async with aclosing(self._bus.reader.scan(layout.COUNTS, SUBJECT, start)) as reports:
                async for stored in reports:
                    total.add(Report.decode(stored.data))
        return dict(total.tallies)
