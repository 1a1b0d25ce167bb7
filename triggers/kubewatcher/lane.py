"""A watch trigger's lane."""

from fissile.bus import layout
from fissile.model.names import token
from fissile.model.plans import Lane, Source
from fissile.model.resources.watch_trigger import KubernetesWatchTrigger
from fissile.storage.lanes.consumers import consumer_name
from fissile.triggers.delivery import plain_lane


def watch_lane(trigger: KubernetesWatchTrigger) -> Lane:
    spec, lane_id = trigger.spec, token(trigger.metadata.uid)
    source = Source(
        stream=layout.WATCHES, subject=events_subject(lane_id), consumer=consumer_name(lane_id)
    )
    return plain_lane("watch", trigger, spec, lane_id, source).model_copy(
        update={"ordered": not spec.overlaps_keys, "filter": spec.filter, "flow": spec.flow}
    )


def events_subject(lane_id: str) -> str:
    return f"fissile.watches.{lane_id}"
