"""An event that a router has fetched, and a function's answer to it."""

from dataclasses import replace

from fissile.bus import layout
from fissile.bus.jetstream import Json
from fissile.model.envelope import DEEPEST_CHAIN, Envelope
from fissile.model.names import token
from fissile.model.plans import Lane
from fissile.model.runs import Ticket
from fissile.model.state import Event
from fissile.router.budget import LANES, Budget, Purpose, Reservation
from fissile.router.dispatch.lines import LineOf, Position
from fissile.router.instances.call import Headers
from fissile.storage.lanes.attempts import Attempts, attempts_key
from fissile.storage.lanes.consumers import redrive_consumer
from fissile.storage.lanes.parked import STREAM_PREFIX as PARKED_PREFIX
from fissile.storage.telemetry.context import Span

NO_ATTEMPTS = Attempts()

# Events from a lane's second source are older than all others, and sort first.
REDRIVEN, MAIN = 0, 1


class Delivery:
    # The stream from which a dropped body can be read again.
    stream: str = ""
    # For its large body and answer.
    reservations: dict[Purpose, Reservation] | None = None
    # Whether the server still expects this router to acknowledge it.
    claimed: bool = True
    # Of its latest attempt here, while spans are exported.
    span: Span | None = None
    # In a lane that has a line for each key.
    line: "Line | None" = None
    # False once a later event of its key has been parked.
    parkable: bool = True
    # For a step's call: another router may have it too, and record the step while it waits here.
    contested: bool = False

    def __init__(
        self,
        position: Position,
        reply: str,
        envelope: Envelope,
        invocation: str,
        due: float,
        stored_at: float,
        attempts: Attempts | None,
        unloaded: bool,
        parked: int = 0,
    ) -> None:
        self.position = position
        # The subject that takes its acknowledgement. A parked event has none.
        self.reply = reply
        self.envelope = envelope
        # The same on every attempt.
        self.invocation = invocation
        # Unix time from which its age counts.
        self.due = due
        # Unix time at which its stream stored it; for a parked event, the first stream.
        self.stored_at = stored_at
        # None until the record of earlier attempts has been read.
        self.attempts = attempts
        # Its body is not in memory: it is a blob, or was dropped while the parked event waited.
        self.unloaded = unloaded
        # Its sequence in the stream of parked events, if it was read from there.
        self.parked = parked

    @classmethod
    def from_parked(cls, position: Position, envelope: Envelope, sequence: int) -> "Delivery":
        envelope.id = envelope.first_id
        accepted = envelope.first[1] if envelope.first else envelope.due
        unloaded = envelope.blob != ""
        invocation, due = envelope.invocation, envelope.due
        return cls(
            position, "", envelope, invocation, due, accepted, None, unloaded, parked=sequence
        )

    def moved(self, body: bytes) -> Envelope:
        """As another stream is to hold it, with all that its own stream says about it."""
        it = self.envelope
        return replace(
            it,
            body=body,
            id="",
            first_id=it.id,
            first=self.first,
            invocation=self.invocation,
            due=self.due,
            blob="",
            size=0,
        )

    def drop_body(self, stream: str) -> None:
        envelope = self.envelope
        envelope.size, envelope.body = len(envelope.body), b""
        self.unloaded, self.stream = True, stream

    @property
    def run(self) -> str:
        """Tells a redrive apart from the first time through."""
        return attempts_key(self.invocation, self.envelope.redrives)

    @property
    def attempt(self) -> int:
        """The number of the present attempt, from 1."""
        return self.attempts.count + 1 if self.attempts else 1

    def past_limit(self, lane: Lane) -> int:
        """By how many steps its chain is longer than the lane's function allows, from 0."""
        envelope = self.envelope
        if lane.max_depth:
            return envelope.depth - lane.max_depth
        return (len(envelope.trail) if envelope.trail else envelope.depth) - DEEPEST_CHAIN

    def is_looping(self, lane: Lane) -> bool:
        # One step more is allowed, so that a function on the error topic hears of the loop.
        steps = self.past_limit(lane)
        return steps >= 0 and steps != 1

    @property
    def first(self) -> tuple[int, float]:
        """Its sequence and time when it was first accepted. A redrive stores it anew."""
        if first := self.envelope.first:
            return int(first[0]), first[1]
        return 0 if self.envelope.redrives else self.position[1], self.stored_at

    @property
    def reserved(self) -> list[Reservation]:
        return list(self.reservations.values()) if self.reservations else []

    def reserve(self, budget: Budget, purpose: Purpose) -> Reservation:
        self.reservations = self.reservations or {}
        return self.reservations.setdefault(purpose, Reservation(budget, LANES, purpose))

    def unreserve(self) -> None:
        for reservation in self.reserved:
            reservation.release()
        self.reservations = None

    def facts(self, lane: Lane) -> Json:
        """What every record of it says."""
        envelope = self.envelope
        # A redriven event's topic may have been made anew since.
        sequence = self.first[0] if lane.topic and not envelope.redrives else 0
        return {
            "id": self.invocation,
            "topic": lane.topic,
            "sequence": sequence,
            "event_id": envelope.id,
            "cause": envelope.cause,
            "attempt": self.attempt,
            "redrives": envelope.redrives,
        }

    def event(self, lane: Lane) -> Event:
        invocation, envelope = self.invocation, self.envelope
        stream = lane.source.stream if self.position[0] == MAIN else layout.WORK
        consumer = lane.source.consumer if self.position[0] == MAIN else redrive_consumer(lane.id)
        # Only an id that comes from the message's sequence and time ties all runs to that time.
        timed = not envelope.invocation
        place = stream, consumer, self.position[1]
        if self.parked:
            place = PARKED_PREFIX + consumer, consumer, self.parked
        event = Event(invocation, invocation, *place, self.first[1], timed)
        if envelope.ticket:
            ticket = Ticket.model_validate_json(envelope.ticket)
            event.run = f"{ticket.namespace}:{ticket.run}"
            # A run that tries a step again makes a new call.
            event.scope = token(ticket.run_id, ticket.step, size=16) if ticket.step else invocation
        return event

    def trail(self, lane: Lane) -> list[str]:
        here = lane.topic or f"{lane.kind} {lane.trigger}"
        # A function with its own limit starts the count anew for those that follow it.
        if not self.envelope.depth or lane.max_depth:
            return [here]
        # A workflow's run hands on only how many steps came before.
        unknown = ["..."] * min(self.envelope.depth, 2 * DEEPEST_CHAIN)
        return [*(self.envelope.trail or unknown), here]


Line = LineOf[Delivery]


class Answer:
    # What the function published meanwhile, with each event's topic.
    published: list[tuple[str, Envelope]] | None = None

    def __init__(
        self, status: int, headers: Headers | None = None, body: bytes = b"", shared: bool = False
    ) -> None:
        self.status = status
        self.headers = headers or []
        self.body = body
        # Its failure may not be this event's own: it is a whole batch's, or the bus held the call.
        self.shared = shared

    def header(self, lower_name: bytes) -> str:
        for name, value in self.headers:
            if name.lower() == lower_name:
                return value.decode(errors="replace")
        return ""
