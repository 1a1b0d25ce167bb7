"""Reading and following what functions print, one line of JSON for each of theirs."""

import re
import time
from collections.abc import Sequence
from contextlib import aclosing, suppress
from datetime import datetime
from typing import Annotated, Any, Literal

import orjson
from aiohttp import web
from pydantic import BeforeValidator, Field, WithJsonSchema

from fissile.bus.jetstream import SECOND
from fissile.components.controller.api.endpoint import NDJSON, Call, Endpoint, Query, Switch, scoped
from fissile.model.errors import Invalid, NotFound
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.function import Function
from fissile.storage.logs import reading
from fissile.storage.logs.copy_position import CopyPosition
from fissile.storage.logs.influxdb import InfluxDB
from fissile.storage.logs.lines import Line, Selection

MOST_LINES = 100_000

_LINES_AT_ONCE = 500
_KEEP_ALIVE = 2.0


def _as_moment(text: Any) -> int:
    with suppress(ValueError, OverflowError):
        ago = float(text) if text.replace(".", "", 1).isdecimal() else parse_duration(text)
        if ago >= 0:
            return max(time.time_ns() - int(ago * SECOND), 0)
    with suppress(ValueError, OverflowError):
        # The year is bounded by what a time in nanoseconds can hold.
        if (moment := datetime.fromisoformat(text)).tzinfo and moment.year < 2262:
            # A datetime has only microseconds, and a line's own time must select from that line.
            fraction = re.search(r":\d\d[.,](\d{1,9})", text)
            whole = int(moment.replace(microsecond=0).timestamp())
            return max(whole * SECOND + int(fraction[1].ljust(9, "0") if fraction else 0), 0)
    raise ValueError("write a duration such as 10m, or a time such as 2030-01-31T12:00:00Z")


Moment = Annotated[int, BeforeValidator(_as_moment), WithJsonSchema({"type": "string"})]


class LogQuery(Query):
    last: Annotated[int, Field(ge=0, le=MOST_LINES)] = 1000
    since: Moment | None = None
    request_id: str = ""
    trace_id: str = ""
    instance: str = ""
    version: list[str] = Field(default_factory=list)
    level: Literal["", "debug", "info", "warning", "error"] = ""
    grep: str = ""
    ignore_case: Switch = False
    follow: Switch = False
    dbtype: Literal["bus", "influxdb"] = "bus"


async def function_logs(call: Call, query: LogQuery) -> web.StreamResponse:
    selection = _selection(call, query, query.home, call.name)
    found = await _recent(call, query, selection, query.last)
    if not found.lines:
        try:
            await call.services.store.read(Function, query.home, call.name)
        except NotFound:
            # A log outlives its function.
            if not (await _recent(call, query, Selection(query.home, call.name), 1)).lines:
                raise
    return await _send(call, query, selection, found)


async def all_logs(call: Call, query: LogQuery) -> web.StreamResponse:
    selection = _selection(call, query, query.namespace, "")
    return await _send(call, query, selection, await _recent(call, query, selection, query.last))


def _selection(call: Call, query: LogQuery, namespace: str, function: str) -> Selection:
    return Selection(
        namespace,
        function,
        since_ns=query.since or 0,
        request_id=query.request_id,
        trace_id=query.trace_id.lower(),
        instance=_name_in_logs(call, namespace, query.instance),
        versions=tuple(query.version),
        level=query.level,
        grep=query.grep,
        ignore_case=query.ignore_case,
    )


def _name_in_logs(call: Call, namespace: str, given: str) -> str:
    """A running instance may be named by its id, or by its pod with or without the namespace."""
    for running in call.services.instances.cache.items.values() if given else ():
        names = (running.id, running.pod, running.pod.partition("/")[2])
        if running.namespace == namespace and given in names:
            # The lines of a Deployment's pod go by the pod's name, which outlasts an instance's id.
            return str(running.workload.get("replica", running.id))
    return given


async def _recent(call: Call, query: LogQuery, selection: Selection, last: int) -> reading.Recent:
    bus, settings = call.services.bus, call.services.influxdb
    if query.dbtype == "bus":
        return await reading.recent(bus, selection, last)
    if query.ignore_case:
        raise Invalid("ignore_case does not work with InfluxDB; leave one of them out")
    if not settings.influxdb_url:
        raise Invalid(
            "this Fissile has no InfluxDB; leave out --dbtype, or set FISSILE_INFLUXDB_URL "
            "(in the chart, influxdb.enabled or influxdb.url)"
        )
    # New lines come from the bus, which has them first.
    start = await CopyPosition(bus, settings).next_sequence()
    async with InfluxDB.connect(settings) as influxdb:
        return reading.Recent(await influxdb.recent(selection, last), start)


async def _send(
    call: Call, query: LogQuery, selection: Selection, found: reading.Recent
) -> web.StreamResponse:
    stream = await call.begin(NDJSON)
    await _write(stream, found.lines)
    if not query.follow:
        return stream
    # InfluxDB may have been ahead of its position.
    sent = set(found.lines if query.dbtype == "influxdb" else ())
    written = time.monotonic()
    following = reading.follow(call.services.bus, selection, found.next_sequence)
    async with aclosing(following):
        async for lines in following:
            if fresh := [line for line in lines if line not in sent]:
                await _write(stream, fresh)
            elif time.monotonic() - written > _KEEP_ALIVE:
                # It also finds out whether the client is still there.
                await stream.write(b"\n")
                written = time.monotonic()
    return stream


async def _write(stream: web.StreamResponse, lines: Sequence[Line]) -> None:
    for first in range(0, len(lines), _LINES_AT_ONCE):
        some = lines[first : first + _LINES_AT_ONCE]
        await stream.write(b"".join(orjson.dumps(line.to_json()) + b"\n" for line in some))


ENDPOINTS = scoped(
    "namespace",
    Endpoint(
        "GET",
        "/v2/functions/{name}/logs",
        "Read a function's log",
        function_logs,
        LogQuery,
        answer=NDJSON,
    ),
    Endpoint("GET", "/v2/logs", "Read all functions' logs", all_logs, LogQuery, answer=NDJSON),
)
