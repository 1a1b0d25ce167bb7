"""Reading a topic over HTTP, one event a line."""

import asyncio
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from typing import Annotated

import orjson
from aiohttp import web
from pydantic import Field

from fissile.bus.reader import Stored
from fissile.components.controller.access.grants import Need
from fissile.components.controller.api.endpoint import (
    NDJSON,
    Call,
    Endpoint,
    FromOne,
    Query,
    Seconds,
    Switch,
    content,
    scoped,
)
from fissile.components.controller.api.topics import topic_name
from fissile.model.errors import Invalid, NotFound
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.topics import Topic, topic_stream, topic_subject


class Reading(Query):
    start: str | None = Field(default=None, alias="from")
    last: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    count: FromOne | None = None
    follow: Switch = False
    timeout: Seconds | None = None


async def read(call: Call, query: Reading) -> web.StreamResponse:
    topics, name = call.services.topics, topic_name(call)
    _check_start(query)
    if call.grant.allows(Need("write", "topic", name)):
        await topics.ensure(name)
    topic = await topics.info(name)
    stream = await call.begin(NDJSON, {"X-Fissile-Last-Sequence": str(topic.last_sequence)})
    with suppress(TimeoutError):
        async with asyncio.timeout(query.timeout if query.follow else None):
            await _send_events(call, stream, topic, query)
    return stream


def _check_start(query: Reading) -> None:
    start = query.start
    if start is not None and query.last is not None:
        raise Invalid("give `from` or `last`, not both")
    is_sequence = start and start.isascii() and start.isdigit() and len(start) < 19
    if start not in (None, "start", "now") and not is_sequence:
        raise Invalid("`from` must be start, now or a sequence")


def _first_sequence(topic: Topic, query: Reading) -> int:
    if query.start in (None, "now"):
        return max(topic.last_sequence + 1 - (query.last or 0), 1)
    return 1 if query.start == "start" else int(query.start or 1)


async def _send_events(
    call: Call, stream: web.StreamResponse, topic: Topic, query: Reading
) -> None:
    reader, envelopes = call.services.bus.reader, call.services.topics.envelopes
    start, sent = _first_sequence(topic, query), 0
    reading = reader.follow if query.follow else reader.read
    async with aclosing(
        reading(topic_stream(topic.name), topic_subject(topic.name), start)
    ) as events:
        async for stored in events:
            if not query.follow and (stored is None or stored.sequence > topic.last_sequence):
                return
            if stored is None:
                # It also finds out whether the client is still there.
                await stream.write(b"\n")
            elif stored.sequence >= start:
                await stream.write(await _line(envelopes, stored))
                sent += 1
                if sent == query.count:
                    return


async def _line(envelopes: EnvelopeStore, stored: Stored) -> bytes:
    envelope = envelopes.unpack(stored)
    try:
        body = await envelopes.body(envelope)
    except NotFound as error:
        raise NotFound(
            f"the body of event {stored.sequence} is gone; read on from the next"
        ) from error
    event: dict[str, object] = {
        "sequence": stored.sequence,
        "time": datetime.fromtimestamp(stored.time, UTC),
        "headers": envelope.headers,
        **content(body),
        **{name: text for name, text in (("key", envelope.key), ("id", envelope.id)) if text},
    }
    return orjson.dumps(event, option=orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE)


ENDPOINTS = scoped(
    "topic",
    Endpoint("GET", "/v2/topics/{name}/events", "Read a topic", read, Reading, answer=NDJSON),
)
