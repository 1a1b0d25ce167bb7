"""The calls that wait for a function: which may join, and for how long. Time is passed in."""

from collections import deque

from fissile.model.plans import Revision
from fissile.router.instances import failures
from fissile.router.instances.call import Call, Failure

MOST_WAITING = 1024
LONGEST_BUILD_WAIT = 900.0
_MOST_BROKEN_CONNECTIONS = 10


class CallQueue:
    """Below, `blocked` is why the function cannot start now, if it cannot."""

    def __init__(self) -> None:
        self.calls: deque[Call] = deque()

    def add(
        self, call: Call, revision: Revision, blocked: Failure | None, now: float
    ) -> Failure | None:
        """Returns why the call may not wait, if it may not."""
        if blocked and not _waits_for_build(call, revision):
            return blocked
        if len(self.calls) >= MOST_WAITING and not call.from_lane:
            return failures.AT_CAPACITY
        call.state = "waiting"
        call.waiting_since = now
        self.calls.append(call)
        return None

    def put_back(self, call: Call, broken: bool, now: float) -> Failure | None:
        """Makes a call that never started the first. `broken` says that its connection failed."""
        if broken:
            call.broken_connections += 1
        else:
            call.requeues += 1
        if call.broken_connections > _MOST_BROKEN_CONNECTIONS:
            return failures.UNREACHABLE
        if call.state != "withdrawn":
            call.state = "waiting"
            call.waiting_since = call.waiting_since or now
            self.calls.appendleft(call)
        return None

    def expire(
        self, revision: Revision, blocked: Failure | None, usable: int, connected: bool, now: float
    ) -> list[tuple[Call, Failure]]:
        """Removes the calls that may wait no longer. `connected` is about the bus."""
        limit, failure = revision.specialization_timeout, failures.NO_INSTANCE
        expired: list[Call] = []
        if blocked:
            limit, failure = LONGEST_BUILD_WAIT, blocked
            expired = self._remove([it for it in self.calls if not _waits_for_build(it, revision)])
        elif usable:
            failure = failures.AT_CAPACITY
        elif not connected:
            failure = failures.NO_BUS
        if self.calls and now - self.calls[0].waiting_since > limit:
            expired += self._remove([it for it in self.calls if now - it.waiting_since > limit])
        return [(call, failure) for call in expired]

    def take_all(self) -> list[Call]:
        return self._remove(list(self.calls))

    def _remove(self, calls: list[Call]) -> list[Call]:
        leaving = set(calls)
        staying = [call for call in self.calls if call not in leaving]
        self.calls.clear()
        self.calls.extend(staying)
        return calls


def _waits_for_build(call: Call, revision: Revision) -> bool:
    """A lane's events wait in their stream instead."""
    return revision.obstacle is not None and revision.obstacle.passing and not call.from_lane
