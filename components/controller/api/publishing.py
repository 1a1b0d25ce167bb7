"""Publishing over HTTP, for clients that have no NATS library."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from dataclasses import replace

from fissile.bus.writer import Receipt, headers_size
from fissile.components.controller.api.endpoint import (
    BYTES,
    TEXT,
    Call,
    Endpoint,
    Query,
    Seconds,
    Shape,
    scoped,
)
from fissile.components.controller.api.lines import LineSplitter
from fissile.components.controller.api.topics import topic_name
from fissile.components.controller.services import Services
from fissile.model.cloudevents import identify
from fissile.model.delays import check_delay
from fissile.model.envelope import LARGEST_EVENT, Envelope, check_header, check_line
from fissile.model.errors import FissileError, Full, Invalid, TooLarge
from fissile.model.plans import reads_cloudevents
from fissile.storage.topics import topic_stream, topic_subject

_PASSED = {"content-type", "content-encoding", "traceparent", "tracestate", "baggage", "b3"}
_PASSED_PREFIXES = ("ce-", "x-")
_WINDOW = 500
# More than a stream adds to a message: its subject, a sequence, a time and a checksum.
_OVERHEAD = 512


class Publishing(Query):
    key: str = ""
    id: str = ""
    header: list[str] = []


class PublishingHere(Publishing):
    delay: Seconds = 0


class Published(Shape):
    sequence: int
    duplicate: bool


class PublishedLater(Published):
    """A delayed event has sequence 0 until it is due, and its id names it meanwhile."""

    id: str | None = None
    due: float | None = None


class PublishedLines(Shape):
    published: int = 0
    duplicates: int = 0
    last_sequence: int = 0


async def publish(call: Call, query: PublishingHere) -> Published:
    topic, envelope = topic_name(call), _delayed(envelope_of(call, query), query.delay)
    _refuse_under_disk_pressure(call.services)
    envelope.body = await call.read(LARGEST_EVENT, "an event")
    call.services.plans.schemas.check(topic, envelope.body)
    if reads_cloudevents(call.services.plans.cache.items, topic):
        identify(envelope)
    if query.delay:
        envelope.id = envelope.id or os.urandom(16).hex()
    receipt = await call.services.topics.publish(topic, envelope)
    if query.delay:
        due = None if receipt.duplicate else envelope.due
        return PublishedLater(
            sequence=receipt.sequence, duplicate=receipt.duplicate, id=envelope.id, due=due
        )
    return Published(sequence=receipt.sequence, duplicate=receipt.duplicate)


async def publish_lines(call: Call, query: PublishingHere) -> PublishedLines:
    topic, template = topic_name(call), _delayed(envelope_of(call, query), query.delay)
    _refuse_under_disk_pressure(call.services)
    await call.services.topics.ensure(topic)
    tally = PublishedLines()
    try:
        async for lines in _numbered_lines(call):
            envelopes = [
                replace(template, body=line, id=query.id and f"{query.id}-{number}")
                for number, line in lines
            ]
            _check_lines(call.services, topic, lines, envelopes)
            for start in range(0, len(envelopes), _WINDOW):
                await _store(call.services, topic, envelopes[start : start + _WINDOW], tally)
    except FissileError as error:
        stored = tally.published + tally.duplicates
        raise type(error)(f"{error}; {stored} lines were stored before that") from error
    return tally


def envelope_of(call: Call, query: Publishing) -> Envelope:
    headers: dict[str, tuple[str, str]] = {}
    given = call.request.headers
    for name in given:
        if name.lower() in _PASSED or name.lower().startswith(_PASSED_PREFIXES):
            headers[name.lower()] = (str(name), ", ".join(given.getall(name)))
    for pair in query.header:
        name, colon, value = pair.partition(":")
        if not colon:
            raise Invalid(f"invalid header {pair[:80]!r}: write it as NAME:VALUE")
        headers[name.lower()] = (name, value.strip(" \t"))
    for name, value in headers.values():
        check_header(name, value)
    for what, text in (("the key", query.key), ("the id", query.id)):
        check_line(text, what)
        if text != text.strip():
            raise Invalid(f"{what} starts or ends with a space, which would be lost; remove it")
    return Envelope(headers=dict(headers.values()), id=query.id, key=query.key)


def _delayed(envelope: Envelope, delay: float) -> Envelope:
    if check_delay(delay):
        envelope.due, envelope.delay = time.time() + delay, delay
    return envelope


def _check_lines(
    services: Services, topic: str, lines: list[tuple[int, bytes]], envelopes: list[Envelope]
) -> None:
    cloudevents = reads_cloudevents(services.plans.cache.items, topic)
    if not cloudevents and topic not in services.plans.schemas.typed:
        return
    for (number, _), envelope in zip(lines, envelopes, strict=True):
        try:
            services.plans.schemas.check(topic, envelope.body)
            if cloudevents:
                identify(envelope)
        except Invalid as error:
            raise Invalid(f"line {number}: {error}") from None


def _refuse_under_disk_pressure(services: Services) -> None:
    if pressure := services.plans.disk_pressure:
        raise Full(pressure.message)


async def _numbered_lines(call: Call) -> AsyncIterator[list[tuple[int, bytes]]]:
    """Those that are not empty, as they arrive."""
    unfinished = bytearray()
    splitter = LineSplitter()
    while chunk := await call.request.content.readany():
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield splitter.split(bytes(unfinished) + whole + newline)
            unfinished.clear()
        unfinished += rest
        if len(unfinished) > LARGEST_EVENT:
            raise TooLarge(f"an event holds at most {LARGEST_EVENT >> 20} MiB")
    yield splitter.split(bytes(unfinished))


async def _store(
    services: Services, topic: str, envelopes: list[Envelope], tally: PublishedLines
) -> None:
    _refuse_under_disk_pressure(services)
    topics = services.topics
    info = await topics.info(topic)
    longest = max(envelopes, key=lambda envelope: len(envelope.id) + len(envelope.key))
    extra = headers_size(longest.headers | {longest.key: longest.id}) + _OVERHEAD
    sizes = [len(envelope.body) for envelope in envelopes]
    fits = info.bytes + sum(sizes) + extra * len(sizes) < info.settings.size
    if not fits or longest.due or max(sizes) > topics.envelopes.largest_inline:
        # One at a time, so that no line is stored after one that was refused.
        for envelope in envelopes:
            _count(await topics.publish(topic, envelope), tally)
        return
    stream, subject = topic_stream(topic), topic_subject(topic)
    sends = (topics.envelopes.send(stream, subject, envelope) for envelope in envelopes)
    outcomes = await asyncio.gather(*sends, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
        _count(outcome, tally)


def _count(receipt: Receipt, tally: PublishedLines) -> None:
    if receipt.duplicate:
        tally.duplicates += 1
    else:
        tally.published += 1
    tally.last_sequence = receipt.sequence


_ONE = "/v2/topics/{name}"

ENDPOINTS = scoped(
    "topic",
    Endpoint(
        "POST",
        f"{_ONE}/events",
        "Publish an event",
        publish,
        PublishingHere,
        BYTES,
        PublishedLater,
        201,
    ),
    Endpoint(
        "POST",
        f"{_ONE}/lines",
        "Publish each line",
        publish_lines,
        PublishingHere,
        TEXT,
        PublishedLines,
        201,
    ),
    action="publish",
)
