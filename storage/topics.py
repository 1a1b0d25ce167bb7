"""Built-in topics. Each is one stream, and topic `a.b` is the subject `topics.a.b`."""

import os
import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from pydantic import Field, ValidationError

from fissile.bus.bus import Bus
from fissile.bus.events.resources import TopicsChanged
from fissile.bus.jetstream import SECOND, Json
from fissile.bus.writer import Receipt
from fissile.model import defaults
from fissile.model.envelope import Envelope
from fissile.model.errors import Full, Invalid, NotFound, Unavailable
from fissile.model.names import check_topic, token
from fissile.model.plans import DISK_PRESSURE_KEY, DiskPressure
from fissile.model.record import Record
from fissile.storage.blobs import BlobStoreFull
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.consumers import first_unsettled
from fissile.storage.lanes.parked import ParkedEvents
from fissile.storage.schedule import Key, Schedule

if TYPE_CHECKING:
    from fissile.storage.topic_readers import TopicReaders

STREAM_PREFIX = "topic-"
_PREFIX = "topics."
# The kind under which delayed events are scheduled. Their group is their topic.
DELAYED_EVENT = "event"
# As a stream's largest message, it refuses new events. Any other limit would drop stored ones.
_CLOSED = 1


class TopicSettings(Record):
    # Seconds for which settled events stay, to be read or replayed.
    retention: float = Field(defaults.TOPIC_RETENTION, ge=0)
    # Bytes, not counting bodies that are in blobs.
    size: int = Field(defaults.TOPIC_SIZE, ge=1024)
    # None takes the installation's.
    replicas: int | None = Field(None, ge=1, le=5)
    # Seconds for which an event's id is remembered.
    duplicate_window: float = Field(defaults.TOPIC_DUPLICATE_WINDOW, ge=1)
    # A CloudEvent's source and id are its id, and its `partitionkey` is its key.
    cloudevents: bool = False


class Topic(Record):
    name: str
    settings: TopicSettings
    events: int
    bytes: int
    first_sequence: int
    last_sequence: int
    # When the oldest event was stored, if there is one.
    oldest: float | None
    # It takes no events, because the bus's disk is nearly full.
    closed: bool = False
    # Events that are gone from its middle or end. Trimming takes only the oldest, so it is damage.
    missing: int = 0


def topic_subject(topic: str) -> str:
    return _PREFIX + topic


def topic_of(subject: str) -> str:
    return subject.removeprefix(_PREFIX)


@lru_cache(maxsize=4096)
def topic_stream(topic: str) -> str:
    # A stream's name is a folder's too: no dots, and case must not matter.
    return f"{STREAM_PREFIX}{re.sub(r'[^a-z0-9]', '-', topic[:40].lower())}-{token(topic)}"


class Topics:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._jetstream = bus.jetstream
        self.envelopes = EnvelopeStore(bus)
        self._schedule = Schedule(bus)
        self._ensured: set[str] = set()

    async def ensure(self, name: str, settings: TopicSettings | None = None) -> bool:
        """Whether the topic had to be made. One that exists keeps its settings."""
        config = {
            "name": topic_stream(check_topic(name)),
            "subjects": [topic_subject(name)],
            "discard": "new",
        }
        created = await self._jetstream.ensure_stream(config | _config(settings or TopicSettings()))
        self._ensured.add(name)
        if created:
            self._bus.emit(TopicsChanged(topic=name))
        return created

    async def configure(self, name: str, settings: TopicSettings) -> None:
        topic = await self.info(name)
        # The server would make room by dropping the oldest events, settled or not.
        if topic.bytes > settings.size:
            raise Full(f"topic {name!r} holds {topic.bytes} bytes; choose a size above that")
        await self._jetstream.change_stream(topic_stream(name), _config(settings))
        self._bus.emit(TopicsChanged(topic=name))

    async def set_closed(self, name: str, closed: bool) -> None:
        """A closed topic refuses every publisher, plain NATS clients too."""
        changes = {"max_msg_size": _CLOSED if closed else -1}
        await self._jetstream.change_stream(topic_stream(name), changes)

    async def info(self, name: str) -> Topic:
        try:
            return _describe(await self._jetstream.stream(topic_stream(check_topic(name))))
        except NotFound:
            raise NotFound(f"no topic {name!r}; see `fissile topic list`") from None

    async def all(self, pattern: str = ">") -> list[Topic]:
        streams = await self._jetstream.streams(topic_subject(pattern))
        return sorted(topics_among(streams), key=lambda topic: topic.name)

    async def delete(self, name: str) -> None:
        await self.info(name)
        self._ensured.discard(name)
        # Their release would make the topic again.
        await self._schedule.clear(DELAYED_EVENT, name)
        # A later topic of this name has the same consumers, and other events at these sequences.
        for consumer in await self._jetstream.consumers(topic_stream(name)):
            await ParkedEvents(self._bus, consumer["name"]).remove()
        await self._jetstream.call(f"STREAM.DELETE.{topic_stream(name)}")
        self._bus.emit(TopicsChanged(topic=name))

    async def publish(self, name: str, envelope: Envelope) -> Receipt:
        """Returns once the event is stored. One that is not due yet gets sequence 0."""
        if not envelope.due or envelope.due <= time.time():
            return await self.append(name, envelope)
        if name not in self._ensured:
            await self.ensure(name)
        # No topic is smaller.
        if len(envelope.body) >= 1024:
            await self._refuse_if_too_small(name, envelope)
        key = Key(DELAYED_EVENT, name, envelope.id or os.urandom(16).hex())
        stream, subject = topic_stream(name), topic_subject(name)
        receipt = await self._schedule.put(key, envelope.due, stream, subject, envelope, once=True)
        return Receipt(0, receipt.duplicate)

    async def cancel(self, name: str, event_id: str) -> bool:
        """True if a delayed event has this id, and will now never reach the topic."""
        return await self._schedule.cancel(Key(DELAYED_EVENT, name, event_id))

    async def append(self, name: str, envelope: Envelope) -> Receipt:
        """Stores the event now. Makes the topic, or room in it, if need be."""
        # While someone subscribes to its subject, a missing stream shows only as silence.
        if name not in self._ensured:
            await self.ensure(name)
        try:
            return await self._send(name, envelope)
        except NotFound:
            await self.ensure(name)
        except Invalid:
            await self._refuse_if_closed(name)
        try:
            return await self._send(name, envelope)
        except NotFound as error:
            raise Unavailable(f"the bus is not available: topic {name!r} has no server") from error

    async def make_room(self, name: str) -> bool:
        """Trims the older half of the topic, as far as it is settled. Whether that freed any."""
        topic = await self.info(name)
        return await self.trim(topic, (topic.first_sequence + topic.last_sequence) // 2 + 1)

    async def expire(self, topic: Topic, now: float) -> None:
        """Trims what is past retention, as far as it is settled."""
        cutoff = now - topic.settings.retention
        if topic.oldest is not None and topic.oldest < cutoff:
            moment = datetime.fromtimestamp(cutoff, UTC).isoformat()
            kept = await self.first_since(topic.name, moment)
            await self.trim(topic, kept or topic.last_sequence + 1)

    async def first_since(self, name: str, moment: str) -> int | None:
        return await self._bus.reader.first_since(topic_stream(name), topic_subject(name), moment)

    async def trim(self, topic: Topic, before: int) -> bool:
        """Removes the events below a sequence that are owed to nobody. Whether there were any."""
        stream, last = topic_stream(topic.name), topic.last_sequence
        if not topic.events:
            return False
        consumers = await self._jetstream.consumers(stream)
        durable = {each["name"]: each for each in consumers if each["config"].get("durable_name")}
        before = min(before, last + 1, *map(first_unsettled, durable.values()))
        if before <= topic.first_sequence:
            return False
        # A replay drops parked events, and delivers them from the topic again.
        for name in durable:
            before = min(before, await ParkedEvents(self._bus, name).floor() or before)
        # A new trigger, a replay or a wildcard may be waiting for its consumer to be made.
        for cursor in await self._readers.cursors(topic.name):
            if cursor.consumer not in durable:
                now_last = await self._jetstream.last_sequence(stream)
                before = min(before, cursor.start if cursor.start <= now_last + 1 else 1)
        # An old server empties the stream for a purge below 2 or past the end, and takes along
        # whatever arrives meanwhile. So the last event is deleted by itself.
        if min(before, last) > max(topic.first_sequence, 1):
            await self._jetstream.call(f"STREAM.PURGE.{stream}", {"seq": min(before, last)})
        if before > last:
            await self._jetstream.delete_message(stream, last)
        return before > topic.first_sequence

    @cached_property
    def _readers(self) -> "TopicReaders":
        # It imports resource models, which a router seldom needs.
        from fissile.storage.topic_readers import TopicReaders

        return TopicReaders(self._bus)

    async def _send(self, name: str, envelope: Envelope) -> Receipt:
        freed = True
        while True:
            try:
                return await self.envelopes.send(topic_stream(name), topic_subject(name), envelope)
            except Unavailable:
                self._ensured.discard(name)
                raise
            except Full as error:
                # The janitor makes room in the blob store, from the oldest events of any topic.
                if isinstance(error, BlobStoreFull):
                    raise
                await self._refuse_if_too_small(name, envelope)
                if not freed:
                    raise _still_full(name, envelope, error) from error
                # One more try even if not, because someone else may just have trimmed.
                freed = await self.make_room(name)

    async def _refuse_if_too_small(self, name: str, envelope: Envelope) -> None:
        size = len(envelope.body)
        if (await self.info(name)).settings.size <= size <= self.envelopes.largest_inline:
            raise Full(
                f"topic {name!r} is smaller than this event of {size} bytes; {_enlarge(name)}"
            )

    async def _refuse_if_closed(self, name: str) -> None:
        if (await self.info(name)).closed:
            pressure = await self._bus.plans.get(DISK_PRESSURE_KEY, DiskPressure)
            raise Full(pressure.message if pressure else "the bus's disk is nearly full")


def _enlarge(name: str) -> str:
    return f"enlarge it with `fissile topic update {name} --size SIZE`"


def _still_full(name: str, envelope: Envelope, refusal: Full) -> Full:
    if "maximum bytes" not in str(refusal):
        return Full(str(refusal))
    if name in (envelope.trail or ()):
        return Full(
            f"topic {name!r} is full, and cannot drain because its events lead to more events in "
            f"it; {_enlarge(name)}"
        )
    return Full(
        f"topic {name!r} is full of events that its triggers have not settled; let them catch up, "
        f"or {_enlarge(name)}"
    )


def topics_among(streams: list[Json]) -> list[Topic]:
    ours = (stream for stream in streams if stream["config"]["name"].startswith(STREAM_PREFIX))
    return [_describe(stream) for stream in ours]


def _config(settings: TopicSettings) -> Json:
    config: Json = {
        # Old servers have no other place for settings of ours.
        "description": settings.model_dump_json(),
        "max_bytes": settings.size,
        "duplicate_window": int(settings.duplicate_window * SECOND),
    }
    return config | ({"num_replicas": settings.replicas} if settings.replicas else {})


@lru_cache(maxsize=256)
def _settings(description: str, size: int, replicas: int) -> TopicSettings:
    """Most topics have the same, and the janitor reads each topic's at every sweep."""
    settings = TopicSettings()
    with suppress(ValidationError):
        settings = TopicSettings.model_validate_json(description)
    return settings.model_copy(update={"size": size, "replicas": replicas})


def _describe(stream: Json) -> Topic:
    config, state = stream["config"], stream["state"]
    return Topic(
        name=topic_of(config["subjects"][0]),
        settings=_settings(
            config.get("description", ""), config["max_bytes"], config["num_replicas"]
        ),
        events=state["messages"],
        bytes=state["bytes"],
        first_sequence=state["first_seq"],
        last_sequence=state["last_seq"],
        oldest=datetime.fromisoformat(state["first_ts"]).timestamp() if state["messages"] else None,
        closed=config.get("max_msg_size") == _CLOSED,
        missing=state.get("num_deleted", 0),
    )
