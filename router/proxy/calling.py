"""The services of a session by which a function calls others: `call`, `submit` and `calls`."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from hashlib import blake2b
from time import monotonic, time
from urllib.parse import unquote, unquote_to_bytes

from fissile.bus.bus import Bus
from fissile.model.delays import parse_delay
from fissile.model.envelope import DEEPEST_CHAIN, Envelope
from fissile.model.errors import Forbidden, Full, Invalid, NotFound
from fissile.model.names import token
from fissile.model.plans import DISK_PRESSURE_KEY, DiskPressure, Lane, Plan, Revision
from fissile.model.resources.durations import parse_duration
from fissile.model.state import Event
from fissile.model.targets import labelled
from fissile.router.instances.call import Failure
from fissile.router.instances.invoker import Invoker
from fissile.router.instances.pool import Pool
from fissile.router.instances.publish_session import Origin, PublishSession
from fissile.router.instances.publishing import INHERITED, TRANSPORT, request_headers
from fissile.router.proxy.fan_out import Service
from fissile.router.proxy.nested import NestedCall
from fissile.router.proxy.replies import Reply, json_reply, text_reply, wrong_method
from fissile.router.proxy.request import Request
from fissile.router.proxy.results import Results
from fissile.service.tasks import happens
from fissile.storage.lanes.calls import Calls, async_lane

# A wait ends this long before its function's timeout, so that the function can say what it was.
_MARGIN = 1.0


class Calling:
    def __init__(
        self, bus: Bus, invoker: Invoker, plans: Mapping[str, Plan], results: Results
    ) -> None:
        self._invoker = invoker
        self._plans = plans
        self._results = results
        self._calls = Calls(bus)
        # By a revision's key: the sessions of its calls that wait for another call of it, each
        # with the number of those.
        self._waiting: dict[str, dict[str, int]] = {}

    @property
    def services(self) -> dict[bytes, Service]:
        return {b"call": self._call, b"submit": self._submit, b"calls": self._handle}

    async def _call(
        self, session: PublishSession, request: Request, path: bytes, body: bytes
    ) -> Reply:
        if request.method != b"POST":
            return wrong_method({b"POST"})
        pool, _ = self._callee(session, path)
        origin, callee = _origin(session, request), pool.revision
        callers = (*origin.callers, (session.revision.key, session.token))
        if len(callers) >= DEEPEST_CHAIN:
            names = " -> ".join(key.rpartition(".")[2] for key, _ in callers[-5:])
            return text_reply(508, f"{len(callers)} calls wait for each other, ending in {names}")
        limit = _timeout(request)
        call_id = os.urandom(16).hex()
        head = _head(request, origin, call_id)
        head += b"X-Fission-Invocation-Depth: %d\r\n" % (origin.depth + 1)
        # Like any direct call it is never repeated, so what it publishes counts as new.
        own = Origin(
            call_id,
            call_id,
            request_headers(head.decode(errors="replace")),
            origin.depth + 1,
            [*(origin.trail or ()), f"call {callee.name}"],
            callers=callers,
            event=_event_of_call(session, origin, callee, body),
        )
        holders = [held for key, held in callers if key == callee.key]
        try:
            if self._hold(callee.key, holders, 1) >= _places(callee) and holders:
                return text_reply(508, _deadlock(callee))
            call = NestedCall(pool, self._invoker.budget, head, body, origin.invocation, own)
            return await self._run(call, pool, limit, _time_left(session))
        finally:
            self._hold(callee.key, holders, -1)

    async def _run(self, call: NestedCall, pool: Pool, limit: float, left: float) -> Reply:
        try:
            pool.submit(call)
            if not await happens(call.ended, min(limit, left, 1e9)):
                call.failure = _gave_up(call, pool.revision, limit, left)
        finally:
            call.close(call.failure)
        if failure := call.failure:
            return text_reply(failure.status, f"{failure.message}\n{failure.detail}".strip())
        return self._results.relayed(call.status, call.answer_headers, call.answer.getvalue())

    def _hold(self, key: str, tokens: list[str], change: int) -> int:
        """Returns how many of the revision's places are taken by calls that wait for it."""
        waiting = self._waiting.setdefault(key, {})
        for each in tokens:
            waiting[each] = waiting.get(each, 0) + change
            if not waiting[each]:
                del waiting[each]
        if not waiting:
            del self._waiting[key]
        return len(waiting)

    async def _submit(
        self, session: PublishSession, request: Request, path: bytes, body: bytes
    ) -> Reply:
        if request.method != b"POST":
            return wrong_method({b"POST"})
        lane, origin = self._lane(session, path), _origin(session, request)
        delay = parse_delay(request.header(b"fissile-delay").decode(errors="replace") or "0")
        if isinstance(pressure := self._plans.get(DISK_PRESSURE_KEY), DiskPressure):
            raise Full(pressure.message)
        if given := request.header(b"fissile-id"):
            call_id = self._calls.id_for(lane, given)
        else:
            # The same on every attempt of the calling event.
            place = f"{origin.id_prefix} {lane.id}"
            session.submitted[place] = count = session.submitted.get(place, 0) + 1
            call_id = self._calls.derived_id(lane, f"{place} {count}")
        if lane.key not in self._plans:
            await self._calls.lanes.declare(lane)
        state = await self._calls.state(call_id)
        # An id that was cancelled is free again, so that a call can be moved to another time.
        is_new = state is None or (state == "cancelled" and bool(given))
        if is_new:
            envelope = Envelope(
                body,
                cause=origin.invocation,
                depth=origin.depth + 1,
                trail=origin.trail,
                due=time() + delay,
                delay=delay,
                request=_head(request, origin, call_id).decode("latin-1"),
                invocation=call_id,
            )
            await self._calls.enqueue(envelope)
        return json_reply(202, {"id": call_id, "duplicate": not is_new})

    async def _handle(
        self, session: PublishSession, request: Request, path: bytes, _: bytes
    ) -> Reply:
        """The id is the key to a call, here as at its public URL."""
        if function := request.header(b"fissile-function"):
            given, slash, part = path.partition(b"/")
            call_id = self._calls.either_id(self._lane(session, function), unquote_to_bytes(given))
            path = call_id.encode() + slash + part
        if request.method == b"DELETE":
            try:
                cancelled = await self._calls.cancel(path.decode(errors="replace"))
            except NotFound:
                # A caller that made the id up cannot know whether there is such a call.
                if not function:
                    raise
                cancelled = False
            return json_reply(200, {"cancelled": cancelled})
        left = _time_left(session)
        reply = await self._results.answer(request, path, left)
        if reply.status == 202 and not reply.relayed and _time_left(session) <= 0.01:
            return text_reply(
                504,
                f"it is still pending, and {_own_timeout(session.revision)}, or keep the call's "
                "id and read its result later",
            )
        return reply

    def _lane(self, session: PublishSession, path: bytes) -> Lane:
        pool, alias = self._callee(session, path)
        callee = pool.revision
        return async_lane(callee.namespace, callee.name, alias, "" if alias else callee.version)

    def _callee(self, session: PublishSession, path: bytes) -> tuple[Pool, str]:
        """Its pool, and the alias by which it was named."""
        target = labelled(session.revision.namespace, unquote(path))
        _check_allowed(session.revision, target.name)
        pool = self._invoker.resolve(target)
        if pool is None:
            raise NotFound(
                f"no function {target.label[:130]!r} in namespace {target.namespace!r}; "
                "see `fissile fn list`"
            )
        return pool, target.alias


def _check_allowed(caller: Revision, name: str) -> None:
    if name not in caller.calls and "*" not in caller.calls:
        raise Forbidden(
            f"function {caller.name!r} may call {', '.join(caller.calls) or 'no function'}; "
            f"add `--calls {name[:63]}`"
        )


def _origin(session: PublishSession, request: Request) -> Origin:
    cause = request.header(b"fissile-cause").decode(errors="replace")
    origin = session.origins.get(cause)
    if origin is None:
        raise Invalid(f"the cause {cause[:80]!r} is not the id of an event in this call")
    return origin


def _event_of_call(
    session: PublishSession, origin: Origin, callee: Revision, body: bytes
) -> Event | None:
    """A repeat of the caller's event makes the same call, whose changes of state count once."""
    if origin.event is None:
        return None
    place = f"{origin.event.scope} {callee.name} {blake2b(body, digest_size=16).hexdigest()}"
    session.submitted[place] = count = session.submitted.get(place, 0) + 1
    return replace(origin.event, scope=token(place, str(count), size=16))


def _head(request: Request, origin: Origin, call_id: str) -> bytes:
    """The caller's own headers, and the trace context that it has not replaced."""
    given = {name.lower() for name, _ in request.headers}
    lines = [
        b"%b: %b\r\n" % (name, value)
        for name, value in request.headers
        if name.lower() not in TRANSPORT and not name.lower().startswith(b"fissile-")
    ]
    lines += [
        f"{name}: {value}\r\n".encode(errors="replace")
        for name, value in origin.headers.items()
        if name.lower() in INHERITED and name.lower().encode() not in given
    ]
    return b"POST / HTTP/1.1\r\nHost: fissile\r\n%bX-Fission-Request-ID: %b\r\n" % (
        b"".join(lines),
        call_id.encode(),
    )


def _timeout(request: Request) -> float:
    text = request.header(b"fissile-timeout").decode(errors="replace")
    seconds = parse_duration(text) if text else math.inf
    if seconds <= 0:
        raise Invalid("a call's timeout must be more than zero")
    return seconds


def _time_left(session: PublishSession) -> float:
    revision = session.revision
    if revision.streaming and session.held is None:
        return math.inf
    margin = min(_MARGIN, revision.timeout / 5)
    return max(session.opened + revision.timeout - margin - monotonic(), 0.0)


def _places(revision: Revision) -> int:
    return revision.max_instances * (1 if revision.once_only else revision.calls_per_instance)


def _scale_flag(revision: Revision) -> str:
    return "--concurrency" if revision.strategy == "poolmgr" else "--maxscale"


def _deadlock(callee: Revision) -> str:
    return (
        f"it would never start: {callee.name!r} runs {_places(callee)} call(s) at once, and each "
        f"waits for another call of it; raise its {_scale_flag(callee)}, or use submit"
    )


def _own_timeout(caller: Revision) -> str:
    return f"the caller's own timeout of {caller.timeout:g} s is nearly over; raise its --fntimeout"


def _gave_up(call: NestedCall, callee: Revision, limit: float, left: float) -> Failure:
    why = f"within {limit:g} s" if limit <= left else "before the caller's own timeout"
    if call.state == "waiting" or call.requeues:
        message = (
            f"no instance of {callee.name!r} was free {why}; they are busy or still starting: "
            f"raise its {_scale_flag(callee)}, or use submit"
        )
        return Failure(503, "router", "capacity_exceeded", message)
    message = f"no answer {why}; the call may still be running"
    return Failure(504, "timeout", "function_timeout", message)
