"""The typed events between components, as they pass."""

import asyncio
from contextlib import suppress

import nats.errors
import orjson
from aiohttp import web
from nats.aio.msg import Msg

from fissile.bus.events.base import PREFIX, Event, Question
from fissile.bus.events.brokers import ErrandRequested
from fissile.bus.events.catalog import asyncapi, event_kinds
from fissile.bus.events.instances import InstanceDraining
from fissile.bus.events.resources import ResourceChanged
from fissile.bus.jetstream import bus_errors
from fissile.components.controller.api.endpoint import NDJSON, Call, Endpoint, Query, Switch
from fissile.model.errors import Invalid

MOST_BUFFERED = 1000
_QUIET = 5


class Following(Query):
    type: list[str] = []
    # Also the questions and taps, which come all the time.
    all: Switch = False


def _is_routine(kind: type[Event]) -> bool:
    is_news = kind in (ResourceChanged, InstanceDraining)
    return kind.periodic or (issubclass(kind, Question) and not is_news)


def _chosen(query: Following) -> dict[str, type[Event]]:
    names = {kind.__name__.lower(): kind for kind in event_kinds().values()}
    for name in query.type:
        if name.lower() not in names:
            known = ", ".join(sorted(kind.__name__ for kind in names.values()))
            raise Invalid(f"no event type {name[:64]!r}; use {known}")
    named = [names[name.lower()] for name in query.type]
    kinds = named or [kind for kind in names.values() if query.all or not _is_routine(kind)]
    return {kind.subject: kind for kind in kinds}


async def follow(call: Call, query: Following) -> web.StreamResponse:
    chosen, connection = _chosen(query), call.services.bus.connection
    lines: asyncio.Queue[bytes] = asyncio.Queue(MOST_BUFFERED)
    dropped = 0

    async def take(message: Msg) -> None:
        nonlocal dropped
        subject, _, namespace = message.subject.removeprefix(f"{PREFIX}.").rpartition(".")
        if (kind := chosen.get(subject)) and query.namespace in ("", namespace):
            if lines.full():
                dropped += 1
                return
            event = orjson.loads(message.data)
            if kind is ErrandRequested:
                # These are users' payloads.
                event.pop("events", None)
            line = {"type": kind.__name__, "subject": subject, "event": event, "dropped": dropped}
            lines.put_nowait(orjson.dumps(line))
            dropped = 0

    with bus_errors():
        subscription = await connection.subscribe(f"{PREFIX}.>", cb=take)
    try:
        with bus_errors():
            await connection.flush()
        stream = await call.begin(NDJSON)
        while True:
            # An empty line finds out whether the client is still there.
            line = b""
            with suppress(TimeoutError):
                async with asyncio.timeout(_QUIET):
                    line = await lines.get()
            await stream.write(line + b"\n")
    finally:
        with suppress(nats.errors.Error):
            await subscription.unsubscribe()


async def describe(call: Call, query: Query) -> object:
    return await asyncio.to_thread(asyncapi)


ENDPOINTS = [
    Endpoint(
        "GET",
        "/asyncapi.json",
        "Read the events' AsyncAPI document",
        describe,
        answer=dict,
        scope="shared",
        action="any",
    ),
    Endpoint(
        "GET",
        "/v2/events",
        "Follow typed events",
        follow,
        Following,
        answer=NDJSON,
        scope="namespace",
    ),
]
