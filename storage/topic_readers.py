"""Which triggers read a topic, so that its events are kept even before their consumers exist."""

from typing import NamedTuple

from fissile.bus.bus import Bus
from fissile.model.names import token, topic_matches
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.storage.lanes.consumers import consumer_name


def reads(trigger: MessageQueueTrigger, topic: str) -> bool:
    """A wildcard never matches the trigger's own response or error topic."""
    spec = trigger.spec
    return topic_matches(spec.topic, topic) and spec.built_in and topic not in spec.outputs.values()


class Cursor(NamedTuple):
    """Where a trigger's lane reads a topic."""

    lane_id: str
    consumer: str
    start: int


def cursor_of(trigger: MessageQueueTrigger, topic: str) -> Cursor:
    lane_id, status = token(trigger.metadata.uid, topic), trigger.status
    return Cursor(
        lane_id, consumer_name(lane_id, status.replays), status.start_sequences.get(topic, 1)
    )


class TopicReaders:
    def __init__(self, bus: Bus) -> None:
        self._resources = bus.resources
        self._version = -1
        self._triggers: list[MessageQueueTrigger] = []

    async def cursors(self, topic: str) -> list[Cursor]:
        """By the triggers as they are stored now."""
        version = await self._resources.last_version()
        if version != self._version:
            model = MessageQueueTrigger
            found = await self._resources.load(f"{model.plural}.>", model)
            self._version, self._triggers = version, list(found.values())
        return [cursor_of(each, topic) for each in self._triggers if reads(each, topic)]
