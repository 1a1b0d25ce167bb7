"""What the router keeps about one call whose function may publish events."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from fissile.model.envelope import Envelope
from fissile.model.errors import Unavailable
from fissile.model.plans import Revision
from fissile.model.state import Event
from fissile.router.budget import Reservation
from fissile.router.instances.activation import Activation
from fissile.router.instances.state_changes import ChangeCounts

# Seconds after which a request that needs only the bus counts as held up.
_SLOW = 1.0


@dataclass(slots=True)
class Origin:
    """What an event that a function publishes descends from."""

    invocation: str
    # The same on every attempt, so that a repeat gives its events the same ids.
    id_prefix: str
    headers: dict[str, str]
    depth: int = 0
    trail: list[str] | None = None
    # The calls that wait for this one, outermost first: each one's revision key and session.
    callers: tuple[tuple[str, str], ...] = ()
    # Of a call that a run has made.
    ticket: str = ""
    # Whose changes of state these are. None for a whole batch, which a retry may split.
    event: Event | None = None

    @property
    def steps(self) -> int:
        """Its depth, counted from the last function that has a limit of its own."""
        return len(self.trail) - 1 if self.trail else self.depth


@dataclass(slots=True)
class PublishSession:
    token: str
    revision: Revision
    # Or what makes them: each call of an app has a session, and most never use it.
    _origins: dict[str, Origin] | Callable[[], dict[str, Origin]]
    # A lane stores its call's events once the attempt has counted: cause, topic and event.
    held: list[tuple[str, str, Envelope]] | None
    held_bytes: int = 0
    reservation: Reservation | None = None
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    # How many calls, starts and signals it has sent, by cause and recipient.
    submitted: dict[str, int] = field(default_factory=dict)
    opened: float = field(default_factory=monotonic)
    # For a workflow's function: its run, and a session for each of its latest steps.
    activation: Activation | None = None
    steps: "dict[str, PublishSession] | None" = None
    state_changes: ChangeCounts | None = None
    # When each of its open requests to the bus began, and whether an earlier one was held up.
    _asking: list[float] | None = None
    _held_up: bool = False

    @property
    def origins(self) -> dict[str, Origin]:
        if callable(self._origins):
            self._origins = self._origins()
        return self._origins

    @property
    def was_held_up(self) -> bool:
        """Whether the bus has failed it or kept it waiting."""
        return self._held_up or bool(self._asking and monotonic() - self._asking[0] > _SLOW)

    def asks_bus(self) -> float:
        self._asking = self._asking or []
        self._asking.append(began := monotonic())
        return began

    def bus_answered(self, began: float, status: int) -> None:
        assert self._asking
        self._held_up = self.was_held_up or status == Unavailable.status
        self._asking.remove(began)

    def published(self, cause: str) -> dict[str, int]:
        return {topic: count for (named, topic), count in self.counts.items() if named == cause}
