"""Keeps a topic or a function from getting a type that what waits for it breaks."""

from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass

from fissile.bus.bus import Bus
from fissile.components.controller.admission.changes import Change, EventsPending, blaming
from fissile.components.controller.catalog import Lookup
from fissile.model.envelope import Envelope
from fissile.model.errors import Invalid, NotFound
from fissile.model.names import ARGUMENTS_ANNOTATION
from fissile.model.resources.function import Function
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.model.resources.topic_schema import TopicSchema, TopicSchemaSpec
from fissile.model.schemas.schema import LARGEST_CHECKED, Schema, read_json
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.calls import DELAYED_CALL, async_lane
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.schedule import Schedule
from fissile.storage.topic_readers import reads
from fissile.storage.topics import DELAYED_EVENT, topic_stream, topic_subject

MOST_CHECKED = 100_000
MOST_BYTES_CHECKED = 256 << 20


@dataclass
class _Tally:
    schema: Schema
    may_be_empty: bool = False
    next_sequence: int = 1
    last_delayed: int = 0
    checked: int = 0
    size: int = 0
    broken: int = 0
    example: str = ""

    @property
    def at_limit(self) -> bool:
        return self.checked >= MOST_CHECKED or self.size >= MOST_BYTES_CHECKED

    def count(self, noun: str) -> str:
        return f"{'at least ' * self.at_limit}{self.broken} {noun}{'s' * (self.broken > 1)}"


class PendingEventsCheck:
    """For one request. A second run reads only the events that came after the first."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._lanes = Lanes(bus)
        self._schedule = Schedule(bus)
        self._envelopes = EnvelopeStore(bus)
        self._tallies: dict[str, _Tally] = {}

    async def run(self, steps: Sequence[Change], draft: Lookup) -> list[str]:
        """Returns warnings."""
        warnings = []
        for change in steps:
            old, new = change.old, change.new
            if isinstance(new, Function):
                with blaming(change.item):
                    warnings += await self._check_calls(old, new, change.force)
            if not isinstance(new, TopicSchema):
                continue
            if isinstance(old, TopicSchema) and old.spec == new.spec:
                continue
            tally = self._tallies.setdefault(new.key, _Tally(Schema(new.spec.json_schema)))
            # In the order in which an event moves, so that none is missed on its way.
            await self._read_delayed(DELAYED_EVENT, new.spec.topic, tally)
            await self._read(new.spec.topic, draft, tally)
            with blaming(change.item):
                warnings += _judge(new.spec, tally, change.force)
        return warnings

    async def _check_calls(self, old: object, new: Function, force: bool) -> list[str]:
        text = _arguments_of(new)
        if not text or text == _arguments_of(old):
            return []
        group = async_lane(new.namespace, new.name).id
        if not await self._schedule.first(DELAYED_CALL, group):
            return []
        calls = f"`fissile delayed list --function {new.name} -n {new.namespace}`"
        try:
            document = read_json(text.encode())
            schema = Schema(document)
        except Invalid as error:
            return [f"the calls in {calls} were not checked against the new parameters: {error}"]
        tally = self._tallies.setdefault(new.key, _Tally(schema, "default" in document))
        await self._read_delayed(DELAYED_CALL, group, tally)
        if not tally.broken:
            unread = f"only the oldest {tally.checked} calls in {calls}"
            return [f"{unread} were checked against the new parameters"] if tally.at_limit else []
        finding = (
            f"its parameters do not fit {tally.count('delayed call')}, such as {tally.example}"
        )
        if not force:
            raise EventsPending(finding, f"keep it as it is and add another, or see {calls}")
        return [f"function {new.name!r}: {finding}"]

    async def _read(self, topic: str, draft: Lookup, tally: _Tally) -> None:
        first = await self._first_pending(topic, draft)
        if first is None:
            return
        stream, subject = topic_stream(topic), topic_subject(topic)
        scan = self._bus.reader.scan(stream, subject, max(first, tally.next_sequence))
        # A topic or a large body that is gone by now holds nothing pending.
        with suppress(NotFound):
            async with aclosing(scan):
                async for stored in scan:
                    if tally.at_limit:
                        return
                    tally.next_sequence = stored.sequence + 1
                    label = f"`fissile trace {topic}:{stored.sequence}`"
                    await self._count(self._envelopes.unpack(stored), label, tally)

    async def _read_delayed(self, kind: str, group: str, tally: _Tally) -> None:
        items = self._schedule.scan(kind, group, tally.last_delayed)
        async with aclosing(items):
            async for item in items:
                if tally.at_limit:
                    return
                tally.last_delayed = item.sequence
                noun = "call" if kind == DELAYED_CALL else "event"
                await self._count(item.envelope, f"the delayed {noun} {item.key.id[:80]!r}", tally)

    async def _count(self, event: Envelope, label: str, tally: _Tally) -> None:
        try:
            if event.size > LARGEST_CHECKED:
                raise Invalid(f"the body is over {LARGEST_CHECKED >> 20} MiB")
            body = await self._envelopes.body(event)
            tally.size += len(body)
            is_left_out = tally.may_be_empty and not body
            problem = "" if is_left_out else tally.schema.problem(read_json(body))
        except Invalid as error:
            problem = str(error)
        except NotFound:
            return
        tally.checked += 1
        if problem:
            tally.broken += 1
            tally.example = tally.example or f"{label}, in which {problem}"

    async def _first_pending(self, topic: str, draft: Lookup) -> int | None:
        """The oldest event that is owed to a trigger which reads the topic after the change."""
        firsts = []
        for lane in await self._lanes.of_trigger("topic", "*", "*"):
            trigger = draft.get(MessageQueueTrigger, lane.namespace, lane.trigger)
            if lane.topic == topic and trigger and reads(trigger, topic):
                progress = await self._lanes.progress(lane)
                firsts += [progress.first_unsettled] if progress.backlog else []
        return min(firsts, default=None)


def _arguments_of(function: object) -> str:
    if not isinstance(function, Function):
        return ""
    return function.metadata.annotations.get(ARGUMENTS_ANNOTATION, "")


def _judge(spec: TopicSchemaSpec, tally: _Tally, force: bool) -> list[str]:
    if not tally.broken:
        unread = f"only the oldest {tally.checked} pending events of topic {spec.topic!r}"
        return [f"{unread} were checked against its schema"] if tally.at_limit else []
    count = tally.count("pending event")
    finding = f"the schema does not fit {count} of topic {spec.topic!r}, such as {tally.example}"
    if not force:
        raise EventsPending(finding, "wait until the backlog is empty, or widen the schema")
    return [finding]
