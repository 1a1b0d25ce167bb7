"""Records of invocations, and the trace of one event."""

from contextlib import aclosing
from typing import Annotated, Literal

import orjson
from aiohttp import web
from pydantic import Field

from fissile.bus import layout
from fissile.bus.events.telemetry import ReportRequested
from fissile.bus.jetstream import SECOND
from fissile.bus.reader import Stored
from fissile.components.controller.api.endpoint import (
    NDJSON,
    Call,
    Endpoint,
    Query,
    Switch,
    scoped,
)
from fissile.components.controller.api.logs import Moment
from fissile.components.controller.telemetry.traces import Trace, Traces
from fissile.model.errors import Invalid
from fissile.model.plans import LaneKind
from fissile.model.resources.fields import OptionalName
from fissile.storage.telemetry import records
from fissile.storage.telemetry.records import Invocation, Records

MOST_LISTED = 10_000
# Seconds between two reports of one router, with a margin.
_REPORT_LAG = 2


class Selecting(Query):
    function: OptionalName = ""
    trigger: OptionalName = ""
    # Triggers of different kinds may share a name.
    kind: Literal["http"] | LaneKind | None = None
    failed: Switch = False

    @property
    def subject(self) -> str:
        return records.subject(self.namespace, self.function, self.failed or None)

    def among(self, stored: Stored) -> list[Invocation]:
        needles = [records.needle(trigger=self.trigger)] if self.trigger else []
        found = records.unpack(stored, needles)
        return [it for it in found if it.kind != records.RUN and self.kind in (None, it.kind)]


class Listing(Selecting):
    since: Moment | None = None
    limit: Annotated[int, Field(ge=1, le=MOST_LISTED)] = 50


class Tracing(Query):
    id: Annotated[str, Field(max_length=records.LONGEST_TEXT)] = ""


async def _await_reports(call: Call) -> None:
    if silent := (await call.services.bus.ask(ReportRequested(), "router")).silent:
        call.warnings.append(f"{', '.join(silent)} did not report its latest calls")


async def index(call: Call, query: Listing) -> list[Invocation]:
    await _await_reports(call)
    oldest = (query.since or 0) / SECOND
    found: list[Invocation] = []
    async with aclosing(Records(call.services.bus).latest(query.subject)) as batches:
        async for stored in batches:
            # A batch holds only calls that ended before it was stored.
            if stored.time + _REPORT_LAG < oldest:
                break
            found += (record for record in query.among(stored) if record.ended >= oldest)
            if len(found) >= query.limit:
                found.sort(key=lambda record: -record.ended)
                del found[query.limit :]
                oldest = found[-1].ended
    return sorted(found, key=lambda record: -record.ended)


async def follow(call: Call, query: Selecting) -> web.StreamResponse:
    bus = call.services.bus
    await _await_reports(call)
    start = await bus.jetstream.last_sequence(layout.RECORDS) + 1
    stream = await call.begin(NDJSON)
    async with aclosing(bus.reader.follow(layout.RECORDS, query.subject, start)) as batches:
        async for stored in batches:
            lines = [orjson.dumps(it.model_dump()) for it in query.among(stored)] if stored else []
            # An empty line finds out whether the client is still there.
            await stream.write(b"\n".join(lines) + b"\n")
    return stream


async def trace(call: Call, query: Tracing) -> Trace:
    wanted = query.id.encode(errors="replace").decode()
    if not wanted:
        raise Invalid(
            "give the id of an invocation, request, event, run or trace, or TOPIC:SEQUENCE"
        )
    services = call.services
    await services.plans.sync()
    traces = Traces(services.bus, services.plans.cache.items, query.namespace, services.replays)
    return await traces.trace(wanted)


_ALL = "/v2/invocations"

ENDPOINTS = scoped(
    "namespace",
    Endpoint("GET", _ALL, "List recent invocations", index, Listing, answer=list[Invocation]),
    Endpoint("GET", f"{_ALL}/live", "Follow invocations", follow, Selecting, answer=NDJSON),
    Endpoint("GET", "/v2/trace", "Trace an event", trace, Tracing, answer=Trace),
)
