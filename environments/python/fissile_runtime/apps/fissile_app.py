"""Serves one handler of a `fissile_sdk.App`."""

import importlib
import inspect
from collections.abc import AsyncIterable, Iterator
from typing import Any

from ..connection import Body, Call
from ..coroutines import EventLoop
from ..loader import LoadError, Source
from ..responses import NO_CONTENT, STATUS_LINES, from_wsgi, status_line, whole
from . import Respond, adapter_of


def adapt(entry: tuple[Any, str], source: Source, loop: EventLoop) -> Respond:
    """With no handler's name it loads them all and runs none, for a deploy to try the app."""
    app, name = entry
    # Imported now, because a function that brings its own pydantic has the SDK imported afresh.
    sdk = importlib.import_module("fissile_sdk")
    if not isinstance(app, sdk.App):
        raise LoadError(
            "an entry point with a # names an App and its handler, as in shop.app#place"
        )
    handlers = {each.name: each for each in app.all_handlers()}
    if name and name not in handlers:
        raise LoadError(f"{app!r} has no handler {name!r} (it has: {', '.join(handlers)})")
    chosen = [handlers[name]] if name else list(handlers.values())
    protocol = getattr(chosen[0], "protocol", "") if name else ""
    if protocol == "asgi":
        loop.own_thread = True
    for handler in chosen:
        handler.prepare()
        if inspect.iscoroutinefunction(handler.fn):
            loop.prepare()
    for startup in app.startups:
        if inspect.isawaitable(result := startup()):
            loop.run(result)
    if protocol:
        return adapter_of(protocol)(chosen[0].fn, source, loop)
    if not name:
        return lambda call: NO_CONTENT

    request_of, respond_to, run = sdk.Request, chosen[0].respond, loop.run

    def respond(call: Call) -> bytes:
        body = call.take_body() if call.complete else Body(call).readall()
        url = call.url.decode(errors="replace")
        response = respond_to(request_of(call.method.decode(), url, call.headers, body), run)
        status, content = response.status, response.body
        if type(content) is not bytes:
            content = _encoded(content, loop)
        elif not response.headers:
            if status == 204:
                return NO_CONTENT
            if status in STATUS_LINES and response.content_type == "application/json":
                return whole(call, status, b"application/json", content)
        return from_wsgi(call, status_line(status), response.all_headers(), content)

    return respond


def _encoded(stream: Any, loop: EventLoop) -> Iterator[bytes]:
    for chunk in loop.iterate(aiter(stream)) if isinstance(stream, AsyncIterable) else stream:
        yield chunk.encode() if isinstance(chunk, str) else chunk
