"""Tells the caller of an async call what came of it."""

import asyncio
import base64
from contextlib import suppress
from urllib.parse import parse_qs

import nats.errors
from nats.aio.msg import Msg

from fissile.bus.bus import Bus
from fissile.bus.jetstream import bus_errors
from fissile.model.envelope import one_line
from fissile.model.errors import Invalid
from fissile.model.resources.durations import parse_duration
from fissile.router.instances.call import HOP_BY_HOP, Headers
from fissile.router.proxy.clients import Clients
from fissile.router.proxy.exchange import relayed_lines
from fissile.router.proxy.replies import (
    NO_ROUTE,
    BadRequest,
    Refusal,
    Reply,
    json_reply,
    wrong_method,
)
from fissile.router.proxy.request import Request
from fissile.service.backoff import Backoff
from fissile.service.tasks import happens
from fissile.storage.lanes.calls import Calls, Result, result_subject

RESULTS_PATH = b"/fissile-result/"
LONGEST_WAIT = 300.0

_NO_STORE = b"Cache-Control: no-store\r\n"
_FRAMING = HOP_BY_HOP | {b"content-length"}
# A waiter hears of its result at once. It also looks this often, in case it missed that message.
_POLL_INTERVAL = 2.0


class Results:
    def __init__(self, bus: Bus, clients: Clients) -> None:
        self._bus = bus
        self._calls = Calls(bus)
        self._clients = clients
        self.waiters: set[asyncio.Event] = set()
        self._stopping = False

    def stop_waiting(self) -> None:
        self._stopping = True
        for notified in self.waiters:
            notified.set()

    async def answer(self, request: Request, path: bytes, longest: float = LONGEST_WAIT) -> Reply:
        """`path` is the call's id, and perhaps `/body`."""
        name, _, part = path.partition(b"/")
        if part not in (b"", b"body"):
            return NO_ROUTE
        if request.method not in (b"GET", b"HEAD"):
            return wrong_method({b"GET", b"HEAD"})
        wait = min(_wait(request.query), longest)
        result, body = await self._calls.result(name.decode(errors="replace"))
        if result.state == "pending" and wait > 0:
            result, body = await self._await_end(result.id, wait)
        if part and result.state != "pending":
            return self._as_given(result, body)
        return _as_json(result, body)

    async def _await_end(self, call_id: str, wait: float) -> tuple[Result, bytes]:
        notified = asyncio.Event()

        async def notify(_: Msg) -> None:
            notified.set()

        clock = asyncio.get_running_loop().time
        deadline, pause = clock() + wait, _POLL_INTERVAL
        backoff = Backoff(0.005, _POLL_INTERVAL)
        with bus_errors():
            listening = await self._bus.connection.subscribe(result_subject(call_id), cb=notify)
        self.waiters.add(notified)
        try:
            while True:
                result, body = await self._calls.result(call_id)
                if result.state != "pending" or self._stopping or clock() >= deadline:
                    return result, body
                await happens(notified, min(pause, deadline - clock()))
                # The message can be here before the stream has stored the result.
                if notified.is_set():
                    backoff.reset()
                if notified.is_set() or backoff.failures:
                    pause = backoff.next()
                notified.clear()
        finally:
            self.waiters.discard(notified)
            with suppress(nats.errors.Error):
                await listening.unsubscribe()

    def _as_given(self, result: Result, body: bytes) -> Reply:
        if result.state == "cancelled":
            raise Refusal(410, "cancelled", "the call was cancelled, and never ran")
        if result.status < 200:
            raise Refusal(502, "no_answer", f"the function never answered: {result.reason}")
        headers: Headers = [(_wire_text(name), _wire_text(value)) for name, value in result.headers]
        return self.relayed(result.status, headers, body)

    def relayed(self, status: int, headers: Headers, body: bytes) -> Reply:
        """A function's whole answer, for its caller."""
        kept = [header for header in headers if header[0].lower() not in _FRAMING]
        lines = relayed_lines(kept, self._clients.date_line)
        return Reply(status, body, lines, relayed=True)


def _wait(query: bytes) -> float:
    text = parse_qs(query.decode(errors="replace")).get("wait", ["0"])[-1]
    try:
        return min(parse_duration(text), LONGEST_WAIT)
    except Invalid as error:
        raise BadRequest(f"wait: {error}") from None


def _wire_text(text: str) -> bytes:
    return one_line(text).encode("latin-1", errors="replace")


def _as_json(result: Result, body: bytes) -> Reply:
    document: dict[str, object] = {
        "id": result.id,
        "state": result.state,
        "attempts": result.attempts,
    }
    if result.due is not None:
        document["due"] = result.due
    if result.state == "pending":
        return json_reply(202, document, _NO_STORE)
    headers: dict[str, str] = {}
    for name, value in result.headers:
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    document |= {"status": result.status, "headers": headers, "reason": result.reason}
    try:
        document["body"] = body.decode()
    except UnicodeDecodeError:
        document["body_base64"] = base64.b64encode(body).decode()
    return json_reply(200, document, _NO_STORE)
