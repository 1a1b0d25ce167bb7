"""Events between routers and the executor. Routers find instances in the `instances` bucket."""

from fissile.bus.events.base import Event, Question
from fissile.model.record import Record

# A router that has died cannot withdraw its requests, so they lapse after this many seconds.
REQUEST_LIFETIME = 60.0


class SpecializeRequested(Event):
    """Calls wait at a router, which wants `wanted` instances of the revision in all.

    It stays stored until the router sends another number, or 0 to withdraw it. For `onceOnly`
    functions an instance serves only the router that asked for it, and `wanted` counts that
    router's instances.
    """

    subject = "instance.requested"
    to = ("executor",)

    function: str
    version: str = ""
    revision: str
    router: str
    wanted: int
    # False from the routers of release 0.1, which repeat a request and never withdraw it.
    standing: bool = False

    @property
    def key(self) -> tuple[str, ...]:
        return self.subject, self.router, self.namespace, self.function, self.version


class SpecializeFailed(Event):
    """The function could not be loaded, and will not be tried for `retry_after` seconds.

    It is also the answer to each request made during that time.
    """

    subject = "instance.refused"
    to = ("controller",)
    to_each = ("router",)

    function: str
    version: str = ""
    revision: str
    # One line, for statuses.
    message: str
    # The traceback, for the function's owner alone.
    detail: str = ""
    retry_after: float

    @property
    def key(self) -> tuple[str, ...]:
        return _load_key(self.namespace, self.function, self.revision)


class InstanceReady(Event):
    """An instance has loaded its function and is recorded as ready."""

    subject = "instance.ready"
    to = ("controller",)

    function: str
    revision: str
    instance: str

    @property
    def key(self) -> tuple[str, ...]:
        return _load_key(self.namespace, self.function, self.revision)


def _load_key(namespace: str, function: str, revision: str) -> tuple[str, ...]:
    """Of a revision's loads, good or bad, only the latest matters to its status."""
    return "load", namespace, function, revision


class InstanceAbandoned(Event):
    """A router will not use this instance again, and has no other call in it.

    The executor ends it at once. A "fenced" one may have calls, and is drained first.
    """

    subject = "instance.abandoned"
    to = ("executor",)

    instance: str
    # "timeout", "unreachable", "fenced", or "used" for `onceOnly`.
    reason: str


class StillBusy(Record):
    instances: tuple[str, ...]


class InstanceDraining(Question[StillBusy]):
    """These instances are to end. Routers start no more calls there, and name the busy ones."""

    subject = "instance.draining"
    answer = StillBusy

    instances: tuple[str, ...]


class InstanceGone(Event):
    """An instance has ended, and its record is deleted."""

    subject = "instance.gone"

    function: str
    revision: str
    instance: str
    reason: str


class MemoryUsed(Record):
    # Bytes by instance, with its child processes. Pods are left out.
    instances: dict[str, int] = {}


class MemoryRequested(Question[MemoryUsed]):
    """Someone wants to see how much memory instances use. The executor answers."""

    subject = "instance.memory"
    answer = MemoryUsed


class Tapped(Event):
    """The instances that a router used since its last tap, or uses now.

    It is sent twice a second while there are any.
    """

    subject = "instance.tapped"
    periodic = True

    router: str
    instances: tuple[str, ...]
