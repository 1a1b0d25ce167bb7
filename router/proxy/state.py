"""Fission's state API: at `/v1/state` for the bearer of a token, and in a call's session."""

import base64
import binascii
import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qs, unquote_to_bytes

import orjson

from fissile.bus.bus import Bus
from fissile.model import state
from fissile.model.errors import FissileError, Forbidden, Full, Invalid
from fissile.model.plans import DISK_PRESSURE_KEY, DiskPressure, Keyspace, Plan, Revision
from fissile.model.resources.durations import parse_duration
from fissile.model.state import Change, Event, Outcome
from fissile.router.instances.publish_session import PublishSession
from fissile.router.instances.state_changes import ChangeCounts, Series
from fissile.router.proxy.replies import Reply, json_reply
from fissile.router.proxy.request import Request
from fissile.storage.state import tokens
from fissile.storage.state.entries import Entries
from fissile.storage.state.receipts import holder_of
from fissile.storage.state.store import Store

STATE_PATH = b"/v1/state"

_PAGE = 100
_CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    413: "quota_value_bytes",
}
_BYTES = b"Content-Type: application/octet-stream\r\n"
_VERSION = b"X-Fission-State-Version: %d\r\n"
_REPEAT = b"Fissile-State-Repeat: 1\r\n"


class _Unauthorized(FissileError):
    status = 401


class _WrongMethod(Invalid):
    status = 405


@dataclass(slots=True)
class _Caller:
    entries: Entries
    limits: Keyspace
    # The request's, by their names in lower case.
    headers: dict[bytes, bytes]
    session: PublishSession | None


@dataclass(slots=True)
class _Place:
    """A change's place among those that are applied once."""

    counts: ChangeCounts
    series: Series
    number: int
    id: str
    event: Event | None
    holder: str


class StateApi:
    def __init__(self, bus: Bus, plans: Mapping[str, Plan]) -> None:
        self.store = Store(bus)
        self._bus = bus
        self._plans = plans
        # The bus may come back from a backup.
        bus.on_reconnect.add(self.store.forget)

    async def in_session(
        self, session: PublishSession, request: Request, path: bytes, body: bytes
    ) -> Reply:
        try:
            caller = self._caller(session.revision, _headers(request), session)
            return await self._serve(caller, request, path, body)
        except FissileError as error:
            return _refusal(error)

    async def with_token(self, request: Request, body: bytes) -> Reply:
        try:
            headers = _headers(request)
            caller = self._caller(self._bearer(headers), headers, None)
            return await self._serve(caller, request, request.path[len(STATE_PATH) + 1 :], body)
        except FissileError as error:
            return _refusal(error)

    def _caller(
        self, revision: Revision, headers: dict[bytes, bytes], session: PublishSession | None
    ) -> _Caller:
        if (limits := revision.keyspace) is None:
            raise Forbidden(
                f"function {revision.name!r} keeps no state; turn that on with "
                "`fissile fn update --state`"
            )
        entries = self.store.keyspace(revision.namespace, limits.name)
        return _Caller(entries, limits, headers, session)

    def _bearer(self, headers: dict[bytes, bytes]) -> Revision:
        scheme, _, token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
        found = scheme.lower() == "bearer" and tokens.bearer_of(self._bus.signer, token.strip())
        if not found:
            raise _Unauthorized("send the token of FISSION_STATE_TOKEN_PATH as a bearer token")
        plan_key, uid, keyspace = found
        plan = self._plans.get(plan_key)
        for each in plan.with_update if type(plan) is Revision else ():
            if each.uid == uid and each.keyspace and each.keyspace.name == keyspace:
                asked = (
                    headers.get(b"x-fission-state-" + it) for it in (b"namespace", b"keyspace")
                )
                if list(asked) != [each.namespace.encode(), keyspace.encode()]:
                    raise Forbidden(
                        f"the token is for X-Fission-State-Namespace: {each.namespace} and "
                        f"X-Fission-State-Keyspace: {keyspace}"
                    )
                return each
        raise Forbidden(f"the token's function is gone, or no longer uses keyspace {keyspace!r}")

    async def _serve(self, caller: _Caller, request: Request, path: bytes, body: bytes) -> Reply:
        method, headers = request.method, caller.headers
        if method == b"GET":
            return await (self._get(caller, _key(path)) if path else self._list(caller, request))
        change = Change("set", body, _version(headers.get(b"if-match")))
        if method == b"DELETE":
            change.kind, change.value = "delete", b""
        elif method == b"POST" and path.endswith(b"/add"):
            path, change.kind = path[:-4], "add"
            change.value = body.strip() or b"1"
            if state.number(change.value) is None:
                raise Invalid("the body must be the number to add")
        elif method == b"POST" and path.endswith(b"/cas"):
            path = path[:-4]
            change.expect, change.value = _read_swap(body)
        elif method != b"PUT":
            raise _WrongMethod("use GET, PUT or DELETE on a key, or POST on KEY/cas or KEY/add")
        outcome = await self._change(caller, _key(path), change)
        lines = _VERSION % outcome.version if change.kind != "delete" else b""
        if outcome.repeat:
            lines += _REPEAT
        if change.kind == "add" or (outcome.repeat and change.returns_value):
            return Reply(200, outcome.value, _BYTES + lines)
        return Reply(204, b"", lines)

    async def _get(self, caller: _Caller, key: str) -> Reply:
        entry = await self.store.get(caller.entries, key)
        if b"fissile-state-update" not in caller.headers:
            if caller.session:
                _counts(caller.session).read.add(key)
        elif place := _take_place(caller, key, "update"):
            # So that a repeat does not run the update's function on the first run's result.
            outcome = None
            try:
                outcome = await self.store.outcome(entry, place.id, place.event)
            finally:
                if outcome is None:
                    place.counts.give_back(place.series, place.number)
            if outcome:
                return Reply(200, outcome.value, _BYTES + _VERSION % outcome.version + _REPEAT)
        if (value := entry.value_at(time.time())) is None:
            raise state.no_key(key)
        return Reply(200, value, _BYTES + _VERSION % entry.version)

    async def _list(self, caller: _Caller, request: Request) -> Reply:
        try:
            query = parse_qs(request.query.decode(), errors="strict", max_num_fields=16)
            prefix, cursor, limit = (query.get(it, [""])[0] for it in ("prefix", "cursor", "limit"))
            count = int(limit or 0)
        except ValueError:
            raise Invalid("give prefix and cursor as UTF-8, and limit as a number") from None
        if count < 0:
            raise Invalid("limit cannot be negative")
        found, cursor = await self.store.page(
            caller.entries, prefix, cursor, min(count or _PAGE, state.LARGEST_PAGE)
        )
        return json_reply(200, {"keys": [each.key for each in found], "cursor": cursor})

    async def _change(self, caller: _Caller, key: str, change: Change) -> Outcome:
        limits, session = caller.limits, caller.session
        kind: str = change.kind
        if kind != "delete":
            state.check_value(change.value, limits.max_value_bytes)
            change.max_keys = limits.max_keys
            change.ttl = _ttl(caller.headers.get(b"x-fission-state-ttl"), kind, limits.default_ttl)
            # Events go on, as their responses do: settling them is what makes room.
            if session is None or (session.held is None and session.origins[""].event is None):
                pressure = self._plans.get(DISK_PRESSURE_KEY)
                if isinstance(pressure, DiskPressure):
                    raise Full(pressure.message)
        read = _counts(session).read if session else set()
        if kind == "set":
            if change.expect is not None:
                kind = "update"
            elif key in read:
                # The value may come from the old one, and would differ in a repeat.
                kind = "replace"
            elif session:
                kind = hashlib.blake2b(change.value, digest_size=16).hexdigest()
        place = _take_place(caller, key, kind)
        if place:
            change.id, change.event, change.holder = place.id, place.event, place.holder
            change.returns_value = kind in ("add", "update", "replace")
        try:
            outcome = await self.store.change(caller.entries, key, change)
        except FissileError:
            if place:
                place.counts.give_back(place.series, place.number)
            raise
        read.discard(key)
        return outcome


def _take_place(caller: _Caller, key: str, kind: str) -> _Place | None:
    """None if nothing can repeat the change."""
    headers, session = caller.headers, caller.session
    named = headers.get(b"fissile-state-scope")
    if session is None:
        if named:
            raise Invalid("a scope works only within a call")
        return None
    cause = headers.get(b"fissile-cause", b"").decode("latin-1")
    origin = session.origins.get(cause)
    event = origin.event if origin else None
    if named:
        if len(named) > state.LONGEST_SCOPE:
            raise Invalid(f"a scope's name has at most {state.LONGEST_SCOPE} bytes")
        scope, holder, event = f"/{named.hex()}", holder_of(event, named=True), None
    elif event:
        scope, holder = event.scope, holder_of(event)
    elif session.held is None:
        return None
    elif origin is None:
        raise Invalid(f"the cause {cause[:80]!r} is not the id of an event in this call")
    else:
        raise Invalid(
            "in a batch, a change must name its event to be applied once; loop over "
            "state.each(batch), or send the item's id as Fissile-Cause"
        )
    counts = _counts(session)
    series = (scope, headers.get(b"fissile-state-entry", b""), key, kind)
    number = counts.take(series)
    text = f"{caller.entries.stream} {scope} {kind} {number} {key}"
    name = hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
    return _Place(counts, series, number, name, event, holder)


def _counts(session: PublishSession) -> ChangeCounts:
    if session.state_changes is None:
        session.state_changes = ChangeCounts()
    return session.state_changes


def _headers(request: Request) -> dict[bytes, bytes]:
    return {name.lower(): value.strip() for name, value in request.headers}


def _key(path: bytes) -> str:
    return state.check_key(unquote_to_bytes(path).decode(errors="surrogateescape"))


def _version(text: bytes | None) -> int | None:
    if text is None:
        return None
    if not (text := text.strip(b'"')).isdigit() or len(text) > 19:
        raise Invalid("If-Match must be a version, or 0 for a key that is absent")
    return int(text)


def _ttl(text: bytes | None, kind: str, default: float) -> float | None:
    if text == b"keep" or (not text and kind == "add"):
        return default or None
    if not text:
        return default
    seconds = parse_duration(text.decode("latin-1") + ("s" if text.isdigit() else ""))
    if seconds < 0:
        raise Invalid("X-Fission-State-TTL cannot be negative")
    return seconds


def _read_swap(body: bytes) -> tuple[int, bytes]:
    try:
        given = orjson.loads(body)
        version = given.get("expectVersion", 0)
        if type(version) is int and version >= 0:
            return version, base64.b64decode(given.get("value") or "", validate=True)
    except (ValueError, TypeError, AttributeError, binascii.Error):
        pass
    raise Invalid('the body must be {"expectVersion": NUMBER, "value": BASE64}')


def _refusal(error: FissileError) -> Reply:
    status = 400 if isinstance(error, _WrongMethod) else error.status
    code = getattr(error, "code", None) or _CODES.get(status, "capability_unavailable")
    if code == "capability_unavailable":
        return json_reply(503, {"error": str(error), "code": code}, b"Retry-After: 1\r\n")
    return json_reply(error.status, {"error": str(error), "code": code})
