"""Which lanes a message queue trigger on built-in topics needs."""

from fissile.model.names import has_wildcard
from fissile.model.plans import Lane, Source
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.storage.topic_readers import cursor_of, reads
from fissile.storage.topics import Topics, topic_stream, topic_subject
from fissile.triggers.delivery import queue_lane
from fissile.triggers.lanes import TriggerKind


class TopicKind(TriggerKind[MessageQueueTrigger]):
    model = MessageQueueTrigger
    lane_kind = "topic"
    conditions = ("BindingReady",)
    ready_reason = "Subscribed"
    failed_reason = "SubscribeFailed"

    def __init__(self, topics: Topics) -> None:
        self._topics = topics

    def owns(self, trigger: MessageQueueTrigger) -> bool:
        return "topic" in trigger.owners

    async def lanes(self, trigger: MessageQueueTrigger) -> list[Lane]:
        spec = trigger.spec
        for output in spec.outputs.values():
            await self._topics.ensure(output)
        if not has_wildcard(spec.topic):
            await self._topics.ensure(spec.topic)
            found = [await self._topics.info(spec.topic)]
        else:
            found = [it for it in await self._topics.all(spec.topic) if reads(trigger, it.name)]
        return [
            topic_lane(trigger, it.name).model_copy(update={"cloudevents": it.settings.cloudevents})
            for it in found
        ]


def topic_lane(trigger: MessageQueueTrigger, topic: str) -> Lane:
    lane_id, consumer, start = cursor_of(trigger, topic)
    source = Source(
        stream=topic_stream(topic), subject=topic_subject(topic), consumer=consumer, start=start
    )
    return queue_lane("topic", trigger, topic, lane_id, source)
