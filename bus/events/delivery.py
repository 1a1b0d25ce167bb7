"""Events about lanes and what they deliver."""

from fissile.bus.events.base import Event, Question
from fissile.model.record import Record


class LaneActivity(Record):
    in_flight: int = 0
    # Failed attempts since this router took up the lane.
    failures: int = 0
    # Why nothing moves, when that is so.
    waiting: str = ""
    # That cause will not pass by itself.
    stalled: bool = False
    # One router at a time serves the lane, and it is not this one.
    standby: bool = False
    # The limit on all of its calls for which events wait now, in words.
    limit: str = ""


class LaneActivities(Record):
    # By the lane's key. A lane with nothing to report is left out.
    lanes: dict[str, LaneActivity]


class LanesQueried(Question[LaneActivities]):
    """Someone wants to know what the lanes are doing. Routers answer."""

    subject = "lanes.queried"
    answer = LaneActivities


class DeadLettered(Event):
    """An event was given up on, and is stored as a dead letter."""

    subject = "delivery.dead"

    function: str
    trigger: str
    invocation: str
    reason: str
