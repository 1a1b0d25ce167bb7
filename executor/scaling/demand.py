"""What routers have asked for, and which starts follow from it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from fissile.bus.events.instances import REQUEST_LIFETIME, SpecializeRequested

# For a router that repeats its requests. Shorter than any idle timeout, or the last one would
# bring back what was reaped.
_REPEATED_LIFETIME = 0.5


@dataclass(frozen=True)
class Request:
    revision: str
    wanted: int
    expires: float
    # How many more starts it may cause. A `onceOnly` instance that has served is not replaced.
    credit: int
    standing: bool = False


def lifetime(event: SpecializeRequested) -> float:
    return REQUEST_LIFETIME if event.standing else _REPEATED_LIFETIME


def starts_for(requests: Mapping[str, Request], owners: Iterable[str], shared: bool) -> list[str]:
    """The router to start each missing instance for, in the order in which to start them.

    `owners` has the router of each instance that serves or is starting. Unless instances are
    `shared`, each router needs its own.
    """
    held = Counter(owners)
    credit = {router: request.credit for router, request in requests.items()}
    starts: list[str] = []
    while short := [
        router
        for router, request in requests.items()
        if credit[router] and request.wanted > (held.total() if shared else held[router])
    ]:
        router = min(short, key=held.__getitem__)
        held[router] += 1
        credit[router] -= 1
        starts.append(router)
    return starts
