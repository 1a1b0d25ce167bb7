"""The part of a lane that follows from the fields which all triggers share."""

from fissile.model.plans import Lane, LaneKind, Retry, Source
from fissile.model.resources.base import Resource
from fissile.model.resources.delivery import Delivery
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.model.targets import target_of
from fissile.storage.lanes.bridges import bridge_stream


def plain_lane(
    kind: LaneKind, trigger: Resource, spec: Delivery, lane_id: str, source: Source
) -> Lane:
    return Lane(
        namespace=trigger.namespace,
        kind=kind,
        trigger=trigger.name,
        id=lane_id,
        source=source,
        target=target_of(trigger.namespace, spec.function_ref, spec.run_id),
        retry=Retry(
            attempts=spec.attempts,
            base=spec.backoff_base_seconds,
            cap=spec.backoff_cap_seconds,
            max_age=spec.max_age_seconds,
        ),
        response_topic=spec.outputs.get("respTopic", ""),
        error_topic=spec.outputs.get("errorTopic", ""),
        paused=spec.paused,
    )


def queue_lane(
    kind: LaneKind, trigger: MessageQueueTrigger, topic: str, lane_id: str, source: Source
) -> Lane:
    spec = trigger.spec
    outside = spec.outside_outputs
    return plain_lane(kind, trigger, spec, lane_id, source).model_copy(
        update={
            "topic": topic,
            "headers": {
                "Content-Type": spec.content_type,
                "X-Fission-MQTrigger-Topic": topic,
                "X-Fission-MQTrigger-RespTopic": spec.resp_topic,
                "X-Fission-MQTrigger-ErrorTopic": spec.error_topic,
            },
            "response_outbox": bridge_stream(trigger, "respTopic")
            if "respTopic" in outside
            else None,
            "error_outbox": bridge_stream(trigger, "errorTopic")
            if "errorTopic" in outside
            else None,
            "filter": spec.filter,
            "ordered": bool(spec.ordered),
            "max_concurrency": spec.max_concurrency,
            "rate": spec.rate,
            "flow": spec.flow,
            "batch_size": spec.batch_size if spec.batch_size > 1 else None,
            "batch_window": spec.batch_window_seconds,
        }
    )
