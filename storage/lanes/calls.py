"""Async calls: accepted into their function's lane, and answered by a result under their id."""

import os
import re
import time
from functools import lru_cache
from typing import Literal

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.model.envelope import Envelope
from fissile.model.errors import Full, NotFound, Unavailable
from fissile.model.names import token
from fissile.model.plans import Lane, Source, Target
from fissile.model.record import Record
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.attempts import Attempts, attempts_key
from fissile.storage.lanes.consumers import Lanes, consumer_name
from fissile.storage.lanes.payloads import RecordWithPayload, send_with_payload
from fissile.storage.schedule import Item, Key, Schedule

# The kind under which delayed calls are scheduled. Their group is their lane's id.
DELAYED_CALL = "call"

# A call's id is its lane's, then 128 random bits.
_ID = re.compile(r"[0-9a-f]{48}")
_LANE_DIGITS = 16


class Result(Record):
    id: str
    state: Literal["pending", "succeeded", "failed", "cancelled"]
    attempts: int = 0
    # The function's last answer. The body is the record's payload.
    status: int = 0
    headers: tuple[tuple[str, str], ...] = ()
    # Why it failed: the dead letter's reason.
    reason: str = ""
    finished: float | None = None
    # Set while it waits for its delay: the Unix time at which that is over.
    due: float | None = None


class _Claim(Record):
    id: str
    expires: float
    accepted: bool = False


@lru_cache(maxsize=1024)
def async_lane(namespace: str, function: str, alias: str = "", version: str = "") -> Lane:
    """Calls to an alias have their own lane, so that those which wait follow the alias."""
    target = Target(namespace=namespace, name=function, alias=alias, version=version)
    lane_id = token("async", namespace, target.label, size=_LANE_DIGITS // 2)
    return Lane(
        namespace=namespace,
        kind="async",
        trigger=function,
        id=lane_id,
        source=Source(
            stream=layout.WORK,
            subject=f"fissile.work.async.{lane_id}.*",
            consumer=consumer_name(lane_id),
        ),
        target=target,
        retry=None,
    )


def new_call_id(lane: Lane, cause: str = "") -> str:
    """Unguessable. Calls with the same cause get the same id, so the cause must be unguessable."""
    return lane.id + (token(cause, size=16) if cause else os.urandom(16).hex())


def result_subject(call_id: str) -> str:
    return f"fissile.results.{call_id}"


def _work_subject(call_id: str) -> str:
    return f"fissile.work.async.{call_id[:_LANE_DIGITS]}.{call_id}"


def call_key(call_id: str) -> Key:
    return Key(DELAYED_CALL, call_id[:_LANE_DIGITS], call_id)


class Calls:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._envelopes = EnvelopeStore(bus)
        self._schedule = Schedule(bus)
        self.lanes = Lanes(bus)

    def derived_id(self, lane: Lane, name: str) -> str:
        """Whoever knows a call's id can read its result, so nobody else can derive it."""
        return new_call_id(lane, self._bus.signer.sign(f"submit {lane.id}", name))

    def id_for(self, lane: Lane, given: bytes) -> str:
        """The id of the call that was submitted under this id of its caller's."""
        return self.derived_id(lane, f"id {given.strip().decode('latin-1')}")

    def either_id(self, lane: Lane, given: bytes) -> str:
        """As `id_for`, but the id of one of the lane's calls stands for itself."""
        text = given.decode("latin-1")
        return (
            text if _ID.fullmatch(text) and text.startswith(lane.id) else self.id_for(lane, given)
        )

    async def enqueue(self, envelope: Envelope) -> None:
        """Stores the call under `envelope.invocation`. Its lane must have been declared."""
        envelope.id = f"{envelope.invocation}.{envelope.redrives}"
        subject = _work_subject(envelope.invocation)
        if envelope.due > time.time():
            key = call_key(envelope.invocation)
            await self._schedule.put(key, envelope.due, layout.WORK, subject, envelope, once=True)
            return
        try:
            await self._envelopes.send(layout.WORK, subject, envelope)
        except Full as error:
            raise Full(f"no room for more async calls until some have run ({error})") from error
        except NotFound as error:
            raise Unavailable("the bus is not available: it is still starting") from error

    async def enqueue_once(self, envelope: Envelope, key: str, window: float) -> str:
        """Returns the call's id, which is an earlier call's if that had the same key."""
        now = time.time()
        fresh = _Claim(id=envelope.invocation, expires=now + window)
        key = token(key, size=16)
        claim = (
            await self._bus.claims.change(
                key, _Claim, lambda old: old if old and old.expires > now else fresh
            )
            or fresh
        )
        if not claim.accepted:
            # Whoever made the claim may have died before it stored the call, or after.
            if claim == fresh or not await self.state(claim.id):
                envelope.invocation = claim.id
                await self.enqueue(envelope)
            await self._bus.claims.put(key, claim.model_copy(update={"accepted": True}))
        return claim.id

    async def finish(self, result: Result, redrives: int, body: bytes) -> None:
        subject = result_subject(result.id)
        message_id = f"{result.id}.{redrives}"
        await send_with_payload(self._envelopes, layout.RESULTS, subject, message_id, result, body)

    async def cancel(self, call_id: str) -> bool:
        """True if it will never run. That can be promised only while it waits for its delay."""
        item = await self._schedule.get(call_key(call_id))
        if item is None:
            return (await self.result(call_id))[0].state == "cancelled"
        if (await self._schedule.claim(item, "cancel")).intent != "cancel":
            return False
        await self.mark_cancelled(item)
        await self._schedule.remove(item)
        return True

    async def mark_cancelled(self, item: Item) -> None:
        result = Result(id=item.key.id, state="cancelled", finished=time.time())
        subject = result_subject(result.id)
        await send_with_payload(self._envelopes, layout.RESULTS, subject, item.nonce, result, b"")

    async def wait_in(self, lane: Lane) -> bool:
        """Whether any call is delayed for the lane, or is in it."""
        delayed = await self._schedule.first(DELAYED_CALL, lane.id)
        return bool(delayed) or await self.lanes.holds_events(lane)

    async def state(self, call_id: str) -> str | None:
        """None for a call that is not known."""
        if pending := await self._pending(call_id):
            return pending.state
        entry = await self._finished(call_id)
        return entry.record.state if entry else None

    async def result(self, call_id: str) -> tuple[Result, bytes]:
        """The call's state, and its answer's body once there is one."""
        if _ID.fullmatch(call_id):
            entry = await self._finished(call_id)
            # It is pending again after a redrive, or when a cancelled id is submitted anew.
            if entry is None or entry.record.state != "succeeded":
                if pending := await self._pending(call_id):
                    return pending, b""
                entry = await self._finished(call_id)
            if entry:
                return entry.record, await entry.payload()
        raise NotFound(
            f"no async call {call_id[:64]!r}; a result is kept for "
            f"{layout.RESULT_LIFETIME // layout.HOUR} hours"
        )

    async def _finished(self, call_id: str) -> RecordWithPayload[Result] | None:
        selector = {"last_by_subj": result_subject(call_id)}
        stored = await self._envelopes.fetch(layout.RESULTS, selector)
        return RecordWithPayload(self._envelopes, stored, Result) if stored else None

    async def _pending(self, call_id: str) -> Result | None:
        # In the order in which a call moves, so that it is not missed on its way.
        if item := await self._schedule.get(call_key(call_id)):
            return Result(id=call_id, state="pending", due=item.due)
        stored = await self._envelopes.fetch(layout.WORK, {"last_by_subj": _work_subject(call_id)})
        envelope = self._envelopes.unpack(stored) if stored else Envelope()
        # Release 0.1 kept delayed calls in their lanes.
        if envelope.due > time.time():
            return Result(id=call_id, state="pending", due=envelope.due)
        key = attempts_key(call_id, envelope.redrives)
        attempts = await self._bus.attempts.get(key, Attempts)
        # A call that is parked or debounced has left its subject, and has such a record.
        if stored is None and (attempts is None or attempts.verdict):
            return None
        attempts = attempts or Attempts()
        return Result(id=call_id, state="pending", attempts=attempts.count, status=attempts.status)
