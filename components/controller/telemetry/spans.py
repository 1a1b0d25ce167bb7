"""Sends records to a collector as OTLP spans. While it is down, they wait on the bus."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

import aiohttp
import orjson

from fissile import __version__
from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.bus.kv import Bucket
from fissile.bus.reader import Stored
from fissile.components.controller.runs.replays import Replays
from fissile.components.controller.runs.tracing import StepSpan, step_spans
from fissile.components.controller.telemetry.settings import TelemetrySettings, parse_headers
from fissile.model.errors import FissileError
from fissile.model.record import Record
from fissile.service.backoff import Backoff
from fissile.service.tasks import persist, together
from fissile.service.tls import trusting
from fissile.storage.telemetry.context import Span
from fissile.storage.telemetry.records import RUN, Invocation, needle, subject, unpack

log = logging.getLogger(__name__)

_CURSOR = "spans"
_SPANS_IN_A_REQUEST = 512
_TRY_AGAIN = (429, 502, 503, 504)
_INTERNAL, _SERVER, _CONSUMER = 1, 2, 5
_UNSET, _ERROR = 0, 2


# A span, with the record that says whose it is.
Exported = tuple[Invocation, Json]
Facts = dict[str, str | int | bool]


class _Cursor(Record):
    sequence: int = 0


class SpanExporter:
    """Of several controllers, the one with the lease does it."""

    def __init__(self, bus: Bus, settings: TelemetrySettings) -> None:
        self._bus = bus
        self._meta = Bucket("meta", bus.jetstream, bus.reader, bus.writer)
        self._url = settings.otlp_endpoint.removesuffix("/v1/traces").rstrip("/") + "/v1/traces"
        self._headers = parse_headers(settings.otlp_headers) | {"Content-Type": "application/json"}
        self._replays = Replays(bus)
        self._lease = bus.lease("spans")
        self._changed = asyncio.Event()
        self._problem = ""

    async def run(self) -> None:
        keeping = self._lease.keep(self._changed.set)
        await together({"spans.lease": keeping, "spans.terms": self._serve_terms()})

    async def _serve_terms(self) -> None:
        while True:
            await self._lease.acquired.wait()
            self._changed.clear()
            batches: asyncio.Queue[Stored] = asyncio.Queue(64)
            await together(
                {
                    "spans.read": self._read(batches),
                    "spans.send": self._send(batches),
                    "spans.term": self._await_change(),
                }
            )

    async def _await_change(self) -> None:
        await self._changed.wait()

    async def _read(self, batches: asyncio.Queue[Stored]) -> None:
        cursor = await persist(lambda: self._meta.get(_CURSOR, _Cursor)) or _Cursor()
        last = await persist(lambda: self._bus.jetstream.last_sequence(layout.RECORDS))
        # One from beyond the end was made for an earlier stream.
        start = cursor.sequence + 1 if cursor.sequence <= last else 1
        async for stored in self._bus.reader.follow(layout.RECORDS, subject(), start):
            if stored:
                await batches.put(stored)

    async def _send(self, batches: asyncio.Queue[Stored]) -> None:
        timeout = aiohttp.ClientTimeout(total=10)
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trusting(None)),
            headers=self._headers,
            timeout=timeout,
        ) as session:
            while True:
                records: list[Invocation] = []
                while True:
                    stored = await batches.get()
                    records += unpack(stored, [needle(sampled=True)])
                    if batches.empty() or len(records) >= _SPANS_IN_A_REQUEST:
                        break
                spans = [(record, _span(record)) for record in records]
                for record in records:
                    if record.kind == RUN:
                        spans += await self._steps_of(record)
                for start in range(0, len(spans), 2 * _SPANS_IN_A_REQUEST):
                    part, backoff = (
                        spans[start : start + 2 * _SPANS_IN_A_REQUEST],
                        Backoff(0.25, 10),
                    )
                    while not await self._post(session, part):
                        await backoff.sleep()
                with suppress(FissileError):
                    await self._meta.put(_CURSOR, _Cursor(sequence=stored.sequence))

    async def _steps_of(self, record: Invocation) -> list[Exported]:
        """Most steps leave no record, so their spans come from the run's journal."""
        try:
            read = partial(self._replays.read, record.namespace, record.event_id)
            replay = await persist(read, timeout=30)
        except FissileError:
            return []
        if replay.existing().started.id != record.id:
            return []
        found = step_spans(record.namespace, replay.entries.copy(), record.redrives)
        return await asyncio.to_thread(lambda: [(record, _step_span(record, it)) for it in found])

    async def _post(self, session: aiohttp.ClientSession, spans: list[Exported]) -> bool:
        """Whether that is the end of them."""
        body = orjson.dumps(export_request(spans))
        try:
            async with session.post(self._url, data=body, allow_redirects=False) as answer:
                status = answer.status
        except (aiohttp.ClientError, TimeoutError) as error:
            self._note(f"cannot be reached ({type(error).__name__}), so spans wait")
            return False
        fate = "wait" if status in _TRY_AGAIN else "are dropped"
        self._note("" if status < 300 else f"answers {status}, so spans {fate}")
        return status not in _TRY_AGAIN

    def _note(self, problem: str) -> None:
        if problem and problem != self._problem:
            log.warning("the trace collector %s; check FISSILE_OTLP_ENDPOINT", problem)
        elif self._problem and not problem:
            log.info("the trace collector is back")
        self._problem = problem


def export_request(exported: list[Exported]) -> Json:
    """Each function is a service, and so is each workflow."""
    spans: dict[tuple[str, str], list[Json]] = {}
    for record, span in exported:
        spans.setdefault((record.namespace, record.function), []).append(span)
    scope = {"name": "fissile", "version": __version__}
    return {
        "resourceSpans": [
            {
                "resource": {
                    "attributes": _attributes({"service.name": name, "service.namespace": space})
                },
                "scopeSpans": [{"scope": scope, "spans": found}],
            }
            for (space, name), found in spans.items()
        ]
    }


def _span(record: Invocation) -> Json:
    span = Span(record.trace_id, record.span_id, True, record.parent_span_id)
    times = (record.time, record.ended)
    if record.kind == RUN:
        facts = _of_run(record) | {"error.type": record.reason}
        error = record.message if record.failed else None
        return _encoded(span, f"run {record.function}", _INTERNAL, times, error, facts)
    direct = record.kind == "http"
    # By OpenTelemetry's rules, a 4xx is no error of the server's.
    failed = record.status >= 500 if direct else record.failed
    facts = {
        "faas.name": record.function,
        "faas.version": record.version or record.revision,
        "faas.instance": record.instance,
        "faas.invocation_id": record.id,
        "faas.coldstart": record.cold_start > 0,
        "http.request.method": record.method,
        "http.response.status_code": record.status,
        "url.path": record.path,
        "error.type": record.reason,
        "messaging.destination.name": record.topic,
        "messaging.message.id": record.event_id,
        "fissile.trigger.kind": record.kind,
        "fissile.trigger.name": record.trigger,
        "fissile.attempt": record.attempt,
    }
    kind = _SERVER if direct else _CONSUMER
    return _encoded(span, record.function, kind, times, record.message if failed else None, facts)


def _step_span(run: Invocation, found: StepSpan) -> Json:
    span, step, attempt = found
    facts: Facts = {
        **_of_run(run),
        "fissile.step.id": step.step,
        "fissile.step.kind": step.kind,
        "fissile.attempt": attempt.attempt,
        "faas.invocation_id": attempt.invocation,
        "error.type": attempt.error.type if attempt.error else "",
    }
    times = (attempt.started, attempt.finished or run.ended)
    error = attempt.error.message if attempt.error else None
    return _encoded(span, f"step {step.name or step.step}", _INTERNAL, times, error, facts)


def _of_run(run: Invocation) -> Facts:
    return {"fissile.workflow.name": run.function, "fissile.run.name": run.event_id}


def _encoded(
    span: Span, name: str, kind: int, times: tuple[float, float], error: str | None, facts: Facts
) -> Json:
    return {
        "traceId": span.trace_id,
        "spanId": span.id,
        "parentSpanId": span.parent_id,
        "name": name,
        "kind": kind,
        "startTimeUnixNano": str(int(times[0] * 1e9)),
        "endTimeUnixNano": str(int(times[1] * 1e9)),
        "status": {"code": _UNSET} if error is None else {"code": _ERROR, "message": error},
        "attributes": _attributes(facts),
    }


def _attributes(values: Facts) -> list[Json]:
    return [{"key": key, "value": _typed(value)} for key, value in values.items() if value != ""]


def _typed(value: str | int | bool) -> Json:
    if isinstance(value, bool):
        return {"boolValue": value}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}
