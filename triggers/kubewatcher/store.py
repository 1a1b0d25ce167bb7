"""What a trigger has seen, on the bus: each object's last state, and a checkpoint.

A state is stored before the event that tells of it, and holds all of that event. So whoever takes
over sends the events of the states after the checkpoint again, and the stream drops the repeats.
Each write names the message that it replaces, which stops a kubewatcher that was replaced itself.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import orjson

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.events.watches import WatchObserved
from fissile.bus.kv import EXPECTED
from fissile.bus.leases import Lease
from fissile.bus.subjects import subject_counts
from fissile.model.envelope import KEY, Envelope
from fissile.model.errors import Conflict
from fissile.model.names import token
from fissile.model.record import Record
from fissile.model.resources.watch_trigger import KubernetesWatchTrigger
from fissile.storage.envelope_store import EnvelopeStore
from fissile.triggers.kubewatcher.lane import events_subject, watch_lane

EVENT_TYPE = "X-Kubernetes-Event-Type"

_UID = "Fissile-Uid"
_VERSION = "Fissile-Version"
_GONE = "Fissile-Gone"
_CHECKPOINT = "checkpoint"


class Checkpoint(Record):
    lane: str
    # The API server that the versions are from.
    server: str = ""
    # The signature of the scope that was listed in full, if one was.
    scope: str = ""
    # Every change up to this resource version is in the store.
    version: int = 0
    # The events of the states up to this sequence are stored.
    sequence: int = 0


@dataclass(frozen=True, slots=True)
class Seen:
    """All that memory holds of an object."""

    uid: str
    version: int
    sequence: int


class WatchStore:
    def __init__(self, bus: Bus, trigger: KubernetesWatchTrigger, lease: Lease) -> None:
        self._bus = bus
        self._envelopes = EnvelopeStore(bus)
        self._lane = watch_lane(trigger)
        self._lease = lease
        self._prefix = prefix_of(trigger.key)
        self._forget()

    def _forget(self) -> None:
        self.checkpoint = Checkpoint(lane=self._lane.id)
        # By name. An object is in one of the two, and leaves `gone` once a checkpoint is past it.
        self.present: dict[str, Seen] = {}
        self.gone: dict[str, Seen] = {}
        self._checkpoint_sequence = 0
        self._last_sequence = 0

    async def load(self) -> None:
        """Reads it afresh, and sends what the last writer may have left unsent."""
        self._forget()
        found, sequence = await _read_checkpoint(self._envelopes, self._prefix)
        if found is None or found.lane != self._lane.id:
            self._check_lease()
            await erase(self._bus, self._prefix)
            await self.save()
            return
        self.checkpoint, self._checkpoint_sequence = found, sequence
        unsent = []
        states = f"{self._prefix}.objects.*"
        async for state in self._bus.reader.scan(layout.WATCHED, states, headers_only=True):
            headers = state.headers
            seen = Seen(headers[_UID], int(headers[_VERSION]), state.sequence)
            self._note(headers[KEY], seen, gone=_GONE in headers)
            if state.sequence > found.sequence and EVENT_TYPE in headers:
                unsent.append(seen)
        for seen in unsent:
            envelope, body = await self._read(seen)
            await self._send(envelope.key, seen, envelope.headers, body)

    async def body(self, seen: Seen) -> dict[str, Any]:
        return (await self._read(seen))[1]

    async def record(
        self, name: str, body: dict[str, Any], version: int, event: dict[str, str], *, gone: bool
    ) -> None:
        """`event` is the headers that the function gets. Without any, it is not called."""
        self._check_lease()
        before = self.present.get(name) or self.gone.get(name)
        uid = body["metadata"].get("uid", "")
        headers = event | {_UID: uid, _VERSION: str(version)} | ({_GONE: "1"} if gone else {})
        headers[EXPECTED] = str(before.sequence if before else 0)
        subject = f"{self._prefix}.objects.{token(name, size=16)}"
        state = Envelope(orjson.dumps(body), headers, key=name)
        seen = Seen(
            uid, version, (await self._envelopes.send(layout.WATCHED, subject, state)).sequence
        )
        self._note(name, seen, gone=gone)
        if event:
            await self._send(name, seen, event, body)

    async def save(self, *, listed: bool = False, **changes: object) -> None:
        """Only while no `record` is under way, and none has failed since `load`."""
        self._check_lease()
        new = self.checkpoint.model_copy(update=changes | {"sequence": self._last_sequence})
        receipt = await self._bus.writer.stored(
            f"{self._prefix}.{_CHECKPOINT}",
            {EXPECTED: str(self._checkpoint_sequence)},
            new.model_dump_json().encode(),
        )
        self.checkpoint, self._checkpoint_sequence = new, receipt.sequence
        for name, seen in list(self.gone.items()):
            if listed or seen.version <= new.version:
                await self._bus.jetstream.delete_message(layout.WATCHED, seen.sequence)
                del self.gone[name]

    def _note(self, name: str, seen: Seen, *, gone: bool) -> None:
        (self.present if gone else self.gone).pop(name, None)
        (self.gone if gone else self.present)[name] = seen
        self._last_sequence = max(self._last_sequence, seen.sequence)

    async def _read(self, seen: Seen) -> tuple[Envelope, dict[str, Any]]:
        stored = await self._envelopes.fetch(layout.WATCHED, {"seq": seen.sequence})
        if stored is None:
            raise Conflict("another kubewatcher has replaced this state")
        envelope = self._envelopes.unpack(stored)
        return envelope, orjson.loads(await self._envelopes.body(envelope))

    async def _send(
        self, name: str, seen: Seen, headers: dict[str, str], body: dict[str, Any]
    ) -> None:
        self._check_lease()
        lane, event_type = self._lane, headers[EVENT_TYPE]
        event_id = token(lane.id, name, seen.uid, str(seen.version), event_type, size=16)
        event = Envelope(orjson.dumps(body, option=orjson.OPT_INDENT_2), headers, event_id, name)
        receipt = await self._envelopes.send(layout.WATCHES, lane.source.subject, event)
        if not receipt.duplicate:
            self._bus.emit(
                WatchObserved(
                    namespace=lane.namespace, trigger=lane.trigger, type=event_type, object=name
                )
            )

    def _check_lease(self) -> None:
        if not self._lease.held:
            raise Conflict("another kubewatcher may have taken over")


def prefix_of(trigger_key: str) -> str:
    return f"fissile.watched.{token(trigger_key)}"


async def erase(bus: Bus, prefix: str) -> None:
    """Removes a trigger's states, and any events that were stored after its lane had gone."""
    checkpoint, _ = await _read_checkpoint(EnvelopeStore(bus), prefix)
    if checkpoint:
        events = events_subject(checkpoint.lane)
        await bus.jetstream.call(f"STREAM.PURGE.{layout.WATCHES}", {"filter": events})
    await bus.jetstream.call(f"STREAM.PURGE.{layout.WATCHED}", {"filter": f"{prefix}.>"})


async def erase_others(bus: Bus, trigger_keys: Iterable[str]) -> None:
    """For the triggers that were deleted while no kubewatcher had the lease."""
    kept = set(map(prefix_of, trigger_keys))
    pattern = f"fissile.watched.*.{_CHECKPOINT}"
    for subject in await subject_counts(bus.jetstream, layout.WATCHED, pattern):
        if (prefix := subject.rpartition(".")[0]) not in kept:
            await erase(bus, prefix)


async def _read_checkpoint(envelopes: EnvelopeStore, prefix: str) -> tuple[Checkpoint | None, int]:
    stored = await envelopes.fetch(layout.WATCHED, {"last_by_subj": f"{prefix}.{_CHECKPOINT}"})
    return (Checkpoint.model_validate_json(stored.data), stored.sequence) if stored else (None, 0)
