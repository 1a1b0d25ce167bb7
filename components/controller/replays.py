"""Where a built-in message queue trigger starts to read each of its topics."""

from dataclasses import dataclass
from datetime import UTC, datetime

from fissile.bus.bus import Bus
from fissile.components.controller.catalog import WILDCARD_LINK
from fissile.components.controller.planning.conditions import with_status
from fissile.components.controller.store import Store, not_found
from fissile.model.errors import Conflict, Invalid, NotFound
from fissile.model.names import has_wildcard
from fissile.model.plans import Lane
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.storage.lanes.consumers import Lanes, consumer_name
from fissile.storage.topics import Topic, Topics


@dataclass(frozen=True)
class Replay:
    trigger: MessageQueueTrigger
    warnings: list[str]


class StartingPoints:
    def __init__(self, bus: Bus, store: Store) -> None:
        self._store = store
        self._topics = Topics(bus)
        self._lanes = Lanes(bus)

    async def fix(self, trigger: MessageQueueTrigger, old: object) -> MessageQueueTrigger:
        """Records where its topics end now, if it is new to them."""
        spec = trigger.spec
        before = (
            old.spec.topic if isinstance(old, MessageQueueTrigger) and old.spec.built_in else ""
        )
        if not spec.built_in or before == spec.topic:
            return trigger
        topics = await self._matching(spec.topic) if spec.start == "now" else []
        starts = {topic.name: topic.last_sequence + 1 for topic in topics}
        return with_status(trigger, start_sequences=starts)

    async def replay(self, trigger: MessageQueueTrigger, start: int | datetime) -> Replay:
        if not trigger.spec.built_in:
            raise Invalid(f"trigger {trigger.name!r} reads no built-in topic, so it cannot replay")
        lanes = await self._lanes.of_trigger("topic", trigger.namespace, trigger.name)
        starts: dict[str, int] = {}
        warnings: list[str] = []
        for topic in await self._matching(trigger.spec.topic):
            wanted = await self._sequence_at(topic, start)
            latest = await self._first_unsettled(trigger, topic, lanes)
            starts[topic.name] = max(min(wanted, latest), topic.first_sequence, 1)
            if starts[topic.name] != wanted:
                cause = (
                    "so that no event that is still to be delivered is skipped"
                    if starts[topic.name] < wanted
                    else "which is the oldest that it still holds"
                )
                warnings.append(
                    f"topic {topic.name!r} is replayed from sequence {starts[topic.name]}, not "
                    f"{wanted}, {cause}"
                )

        def record(stored: MessageQueueTrigger) -> MessageQueueTrigger:
            same = (stored.metadata.uid, stored.spec.topic, stored.status.replays)
            if same != (trigger.metadata.uid, trigger.spec.topic, trigger.status.replays):
                raise Conflict(f"trigger {trigger.name!r} changed meanwhile; try again")
            return with_status(stored, start_sequences=starts, replays=stored.status.replays + 1)

        kind = MessageQueueTrigger
        if replayed := await self._store.amend(kind, trigger.namespace, trigger.name, record):
            return Replay(replayed, warnings)
        raise not_found(kind, trigger.namespace, trigger.name)

    async def forget(self, topic: str) -> None:
        """A later topic of this name counts from 1 again, and wildcards must read all of it."""

        def without(trigger: MessageQueueTrigger) -> MessageQueueTrigger:
            starts = trigger.status.start_sequences
            kept = {name: start for name, start in starts.items() if name != topic}
            return with_status(trigger, start_sequences=kept)

        for found in self._store.catalog.users(WILDCARD_LINK, MessageQueueTrigger):
            if topic in found.status.start_sequences:
                await self._store.amend(MessageQueueTrigger, found.namespace, found.name, without)

    async def _matching(self, pattern: str) -> list[Topic]:
        if has_wildcard(pattern):
            return await self._topics.all(pattern)
        try:
            return [await self._topics.info(pattern)]
        except NotFound:
            return []

    async def _sequence_at(self, topic: Topic, start: int | datetime) -> int:
        if isinstance(start, int):
            return start
        first = await self._topics.first_since(topic.name, start.astimezone(UTC).isoformat())
        return first or topic.last_sequence + 1

    async def _first_unsettled(
        self, trigger: MessageQueueTrigger, topic: Topic, lanes: list[Lane]
    ) -> int:
        for lane in lanes:
            # A lane that has not followed the last replay yet knows nothing of it.
            current = lane.source.consumer == consumer_name(lane.id, trigger.status.replays)
            if lane.topic == topic.name and current:
                return (await self._lanes.progress(lane)).first_unsettled
        return trigger.status.start_sequences.get(topic.name, 1)
