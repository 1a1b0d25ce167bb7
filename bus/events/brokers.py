"""Questions about outside brokers. Bridges answer."""

from fissile.bus.events.base import Question
from fissile.model.record import Record

# Bytes of events in one broker request, or one answer to it.
MAX_REQUEST_BYTES = 512 << 10


class Lags(Record):
    # Records that wait at the broker, by the trigger's key. Left out where it is not known.
    triggers: dict[str, int]


class LagsQueried(Question[Lags]):
    """Someone wants to know how much waits at outside brokers. Bridges answer."""

    subject = "brokers.lags"
    answer = Lags


class BrokerEvent(Record):
    body: bytes = b""
    headers: dict[str, str] = {}
    id: str = ""
    key: str = ""


class BrokerRequestProgress(Record):
    # False from the bridges that were not meant.
    mine: bool = False
    # A reading has fixed its starting point.
    begun: bool = False
    events: tuple[BrokerEvent, ...] = ()
    done: bool = False
    problem: str = ""


class ErrandRequested(Question[BrokerRequestProgress]):
    """Publishes `events` at a trigger's broker, or reads there. It is asked until it is done."""

    subject = "brokers.errand"
    answer = BrokerRequestProgress

    # The one bridge that is to do it.
    bridge: str
    trigger: str
    topic: str
    events: tuple[BrokerEvent, ...] | None = None
    from_start: bool = False
    follow: bool = False
    # It has been answered before, so a bridge that does not know it must not begin it.
    resumed: bool = False
    # How many events of a reading have arrived.
    received: int = 0
