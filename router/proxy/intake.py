"""Accepts async calls into their functions' lanes."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass

from fissile.bus.bus import Bus
from fissile.model.cloudevents import identity_of
from fissile.model.delays import parse_delay
from fissile.model.envelope import Envelope
from fissile.model.errors import Full, Invalid
from fissile.model.plans import (
    DISK_PRESSURE_KEY,
    Deduplication,
    DiskPressure,
    Plan,
    Revision,
    Route,
)
from fissile.model.resources.filters import FieldPath
from fissile.router.proxy.deferred import Handler
from fissile.router.proxy.replies import BadRequest, Reply, json_reply
from fissile.router.proxy.request import Request
from fissile.router.proxy.results import RESULTS_PATH
from fissile.storage.lanes.calls import Calls, async_lane, new_call_id

_BY_HEADER = Deduplication(header="X-Fission-Dedup-Key")


@dataclass(frozen=True, slots=True)
class AsyncCall:
    request: Request
    # What the function is to get.
    head: bytes
    revision: Revision
    # None for a function's own URL.
    route: Route | None
    alias: str = ""


class Intake:
    def __init__(self, bus: Bus, plans: Mapping[str, Plan]) -> None:
        self._calls = Calls(bus)
        self._plans = plans

    def admit(self, call: AsyncCall) -> Handler:
        """Refuses what it can before the body is read."""
        delay = _delay(call)
        if isinstance(pressure := self._plans.get(DISK_PRESSURE_KEY), DiskPressure):
            raise Full(pressure.message)
        return lambda body: self._store(call, delay, body)

    async def _store(self, call: AsyncCall, delay: float, body: bytes) -> Reply:
        revision = call.revision
        version = "" if call.alias else revision.version
        lane = async_lane(revision.namespace, revision.name, call.alias, version)
        if lane.key not in self._plans:
            await self._calls.lanes.declare(lane)
        call_id = new_call_id(lane)
        head = call.head.decode("latin-1")
        envelope = Envelope(
            body, request=head, invocation=call_id, due=time.time() + delay, delay=delay
        )
        if call.route and call.route.flow:
            envelope.route = call.route.name
        if claim := _claim(call, body):
            call_id = await self._calls.enqueue_once(envelope, *claim)
        else:
            await self._calls.enqueue(envelope)
        written = call_id.encode()
        lines = b"X-Fission-Invocation-Id: %b\r\nLocation: %b%b\r\n" % (
            written,
            RESULTS_PATH,
            written,
        )
        return json_reply(202, {"invocationId": call_id}, lines)


def _delay(call: AsyncCall) -> float:
    text = call.request.noted.get(b"x-fissile-delay")
    if text is None:
        return call.route.delay if call.route else 0.0
    try:
        return parse_delay(text.decode(errors="replace"))
    except Invalid as error:
        raise BadRequest(f"X-Fissile-Delay: {error}") from None


def _claim(call: AsyncCall, body: bytes) -> tuple[str, float] | None:
    """The key under which the call runs only once, and for how many seconds."""
    owner = call.route or call.revision
    for rule in (call.route.deduplicate if call.route else None, _BY_HEADER):
        if rule and (value := _key_value(rule, call.request, body)) not in (None, ""):
            scope = [owner.key, owner.uid, rule.header.lower(), rule.field]
            return json.dumps([*scope, value], sort_keys=True), rule.window
    return None


def _key_value(rule: Deduplication, request: Request, body: bytes) -> object:
    if rule.cloudevents:
        headers = {
            name.decode("latin-1"): value.decode(errors="replace").strip()
            for name, value in request.headers
        }
        try:
            return identity_of(headers, body).id
        except Invalid as error:
            raise BadRequest(str(error)) from None
    if rule.header:
        return request.header(rule.header.lower().encode()).decode("latin-1")
    try:
        # Numbers stay as written: as floats, two long ids would be one.
        document = json.loads(body, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return None
    return FieldPath.parse(rule.field).find(document)
