"""Publishing to and reading from a trigger's outside broker, for trying things out."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Literal

import orjson
from aiohttp import web
from pydantic import Field

from fissile.bus.events.brokers import (
    MAX_REQUEST_BYTES,
    BrokerEvent,
    BrokerRequestProgress,
    ErrandRequested,
)
from fissile.components.controller.api.endpoint import (
    BYTES,
    NDJSON,
    Call,
    Endpoint,
    FromOne,
    Query,
    Seconds,
    Shape,
    Switch,
    content,
    scoped,
)
from fissile.components.controller.api.lines import LineSplitter
from fissile.components.controller.api.publishing import Publishing, envelope_of
from fissile.model.errors import Conflict, Invalid, TooLarge, Unavailable
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger

_ASK_EVERY = 0.05


class AtBroker(Query):
    topic: str = Field(min_length=1, max_length=1024)


class PublishingThere(AtBroker, Publishing):
    lines: Switch = False


class ReadingThere(AtBroker):
    start: Literal["start", "now"] = Field(default="now", alias="from")
    count: FromOne | None = None
    follow: Switch = False
    timeout: Seconds | None = None


class Sent(Shape):
    published: int


async def publish(call: Call, query: PublishingThere) -> Sent:
    template = envelope_of(call, query)
    body = await call.read(MAX_REQUEST_BYTES, "what is published through a trigger")
    events = [BrokerEvent(body=body, id=query.id, key=query.key, headers=template.headers)]
    if query.lines:
        events = [
            events[0].model_copy(update={"body": line, "id": query.id and f"{query.id}-{number}"})
            for number, line in LineSplitter().split(body)
        ]
    request = (await _request(call, query)).model_copy(update={"events": tuple(events)})
    if len(request.model_dump_json()) > call.services.bus.connection.max_payload - 1024:
        raise TooLarge("these are too many lines to publish through a trigger at once; split them")
    async for _ in _follow(call, request):
        pass
    return Sent(published=len(events))


async def read(call: Call, query: ReadingThere) -> web.StreamResponse:
    wanted = {"from_start": query.start == "start", "follow": query.follow}
    request = (await _request(call, query)).model_copy(update=wanted)
    async with aclosing(_follow(call, request)) as steps:
        # A broker that cannot be read is told by the status, before the answer begins.
        step = await anext(steps)
        while not step.begun and not step.done:
            step = await anext(steps)
        stream, sent = await call.begin(NDJSON), 0
        with suppress(TimeoutError):
            async with asyncio.timeout(query.timeout if query.follow else None):
                while not call.abandoned:
                    for event in step.events:
                        await stream.write(_line(event))
                        sent += 1
                        if sent == query.count:
                            return stream
                    if step.done:
                        break
                    if not step.events:
                        await stream.write(b"\n")
                    step = await anext(steps)
    return stream


async def _request(call: Call, query: AtBroker) -> ErrandRequested:
    trigger = await call.services.store.read(MessageQueueTrigger, query.home, call.name)
    if not trigger.spec.outside:
        raise Invalid(f"trigger {call.name!r} has no outside broker; leave out --trigger")
    bridges = call.services.bus.members.live("bridge")
    if not bridges:
        raise Unavailable("no bridge is running; see `fissile status`")
    newest = max(bridges, key=lambda member: member.beat)
    return ErrandRequested(
        namespace=query.home, trigger=call.name, topic=query.topic, bridge=newest.name
    )


async def _follow(call: Call, request: ErrandRequested) -> AsyncGenerator[BrokerRequestProgress]:
    while True:
        answers = await call.services.bus.ask(request, "bridge", timeout=5)
        step = next((each for each in answers.given if each.mine or each.done), None)
        if step is None:
            raise Unavailable("the bridge did not answer; see `fissile status`")
        if step.done and step.problem:
            raise Conflict(step.problem)
        yield step
        if step.done:
            return
        if not step.events:
            await asyncio.sleep(_ASK_EVERY)
        received = request.received + len(step.events)
        request = request.model_copy(update={"resumed": True, "received": received})


def _line(event: BrokerEvent) -> bytes:
    named = {name: text for name, text in (("key", event.key), ("id", event.id)) if text}
    shown = {"headers": event.headers, **content(event.body), **named}
    return orjson.dumps(shown, option=orjson.OPT_APPEND_NEWLINE)


_PATH = "/v2/triggers/messagequeue/{name}/events"

ENDPOINTS = scoped(
    "namespace",
    Endpoint(
        "POST", _PATH, "Publish at a trigger's broker", publish, PublishingThere, BYTES, Sent, 201
    ),
    Endpoint("GET", _PATH, "Read at a trigger's broker", read, ReadingThere, answer=NDJSON),
    # Reading too uses the credentials of the trigger, on any topic there.
    action="write",
)
