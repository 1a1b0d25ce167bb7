"""Fan-out: while a call runs, its function may publish to the topics that it declares."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from fissile.bus.bus import Bus
from fissile.bus.writer import Receipt, headers_size
from fissile.model.cloudevents import identity_of
from fissile.model.delays import parse_delay
from fissile.model.envelope import Envelope, users_headers
from fissile.model.errors import Forbidden, Full, Invalid, NotFound
from fissile.model.names import check_topic, topic_matches
from fissile.model.names import token as hashed
from fissile.model.plans import DISK_PRESSURE_KEY, DiskPressure, Plan, Revision, reads_cloudevents
from fissile.model.schemas.topics import TopicSchemas
from fissile.router.budget import SMALL, Budget, Reservation
from fissile.router.instances.call import HOP_BY_HOP, Call, Headers, request_id_in
from fissile.router.instances.publish_session import Origin, PublishSession
from fissile.storage.topics import Topics

CORRELATION = "X-Correlation-Id"

# What a lane's call publishes past this size is stored at once; sooner if the budget is short.
MOST_HELD = 32 << 20
# Sessions of a workflow's steps that are kept, of which many may run at once.
_MOST_STEPS = 2048
_LARGEST_HEADERS = 32 << 10

INHERITED = ("x-correlation-id", "traceparent", "tracestate", "baggage")
# These describe a request, not the event that it carries.
TRANSPORT = HOP_BY_HOP | {
    b"accept",
    b"accept-encoding",
    b"content-length",
    b"expect",
    b"host",
    b"user-agent",
}


class PublishSessions:
    def __init__(self, bus: Bus, plans: Mapping[str, Plan], budget: Budget) -> None:
        # Where this router listens for functions' events.
        self.url = ""
        self.schemas = TopicSchemas()
        self._topics = Topics(bus)
        self._plans = plans
        self._budget = budget
        self._open: dict[str, PublishSession] = {}

    def open(self, call: Call, revision: Revision) -> bytes:
        """Returns the header line that tells the function where to publish."""
        token = os.urandom(16).hex()
        origins = call.origins()
        session = PublishSession(
            token, revision, origins or _direct_origins(call), [] if origins else None
        )
        self._open[token] = call.publish_session = session
        return f"X-Fissile-Publish-Url: {self.url}/{token}\r\n".encode()

    def close(self, session: PublishSession) -> None:
        self._open.pop(session.token, None)
        if session.reservation:
            session.reservation.release()

    def find(self, token: str) -> PublishSession:
        token, in_workflow, step = token.partition("~")
        session = self._open.get(token)
        if session is None:
            raise NotFound("the call has ended; do this before the function returns")
        return _of_step(session, step) if in_workflow else session

    async def publish(
        self, session: PublishSession, topic: str, headers: Headers, body: bytes
    ) -> Receipt:
        """An event that is held for its lane has sequence 0."""
        _check_declared(session.revision, topic)
        self.schemas.check(topic, body)
        cause, envelope = _envelope(
            session, topic, headers, body, reads_cloudevents(self._plans, topic)
        )
        if session.held is None:
            pressure = self._plans.get(DISK_PRESSURE_KEY)
            if isinstance(pressure, DiskPressure):
                raise Full(pressure.message)
            return await self._topics.publish(topic, envelope)
        session.held.append((cause, topic, envelope))
        session.held_bytes += len(body) + 1024
        if session.held_bytes > MOST_HELD or (
            session.held_bytes > SMALL and not self._reserve(session)
        ):
            await self._store_held(session, session.held.copy())
        return Receipt(0, duplicate=False)

    async def cancel(self, session: PublishSession, topic: str, event_id: str) -> bool:
        """Whether a delayed event was cancelled. Unlike publishing, this takes effect at once."""
        _check_declared(session.revision, topic)
        held = session.held or []
        own = [it for it in held if it[2].due and (it[1], it[2].id) == (topic, event_id)]
        for item in own:
            held.remove(item)
        return await self._topics.cancel(topic, event_id) or bool(own)

    def _reserve(self, session: PublishSession) -> bool:
        session.reservation = session.reservation or Reservation(self._budget)
        return session.reservation.try_grow(session.held_bytes)

    async def _store_held(
        self, session: PublishSession, events: list[tuple[str, str, Envelope]]
    ) -> None:
        """Each stays held until it is stored. Storing one twice is harmless."""
        for _, topic, envelope in events:
            await self._topics.publish(topic, envelope)
        stored = {id(envelope) for _, _, envelope in events}
        session.held = [item for item in session.held or () if id(item[2]) not in stored]
        session.held_bytes = sum(len(item[2].body) + 1024 for item in session.held)


def _check_declared(revision: Revision, topic: str) -> None:
    check_topic(topic)
    if not any(topic_matches(pattern, topic) for pattern in revision.publishes):
        where = f"only to {', '.join(revision.publishes)}" if revision.publishes else "to no topic"
        raise Forbidden(
            f"function {revision.name!r} may publish {where}; add `--publishes {topic}`"
        )


def _of_step(session: PublishSession, step: str) -> PublishSession:
    """`step` is its key, a dot and its attempt. What it sends has the same ids in every attempt."""
    if session.activation is None or not step:
        raise Forbidden("a workflow may do this only inside a step; wrap it in step.run")
    steps = session.steps = session.steps or {}
    if step not in steps:
        if len(steps) >= _MOST_STEPS:
            del steps[next(iter(steps))]
        prefix = hashed(session.activation.ticket.run_id, step.partition(".")[0], size=16)
        origin = replace(session.origins[""], id_prefix=prefix, ticket="")
        origin.event = origin.event and replace(origin.event, scope=prefix)
        # Nothing is held, because a recorded step never runs again.
        steps[step] = PublishSession(session.token, session.revision, {"": origin}, None)
        steps[step].opened = session.activation.progressed
    return steps[step]


def _envelope(
    session: PublishSession, topic: str, headers: Headers, body: bytes, cloudevents: bool
) -> tuple[str, Envelope]:
    given = {
        name.decode("latin-1"): value.decode(errors="replace")
        for name, value in headers
        if name.lower() not in TRANSPORT
    }
    if headers_size(given) > _LARGEST_HEADERS:
        raise Invalid(f"an event's headers hold at most {_LARGEST_HEADERS >> 10} KiB")
    lower = {name.lower(): value for name, value in given.items()}
    cause = lower.get("fissile-cause", "")
    origin = session.origins.get(cause)
    if origin is None:
        raise Invalid(f"the cause {cause[:80]!r} is not the id of an event in this call")
    inherited = {
        name: value
        for name, value in origin.headers.items()
        if name.lower() in INHERITED and name.lower() not in lower
    }
    own_id, own_key = identity_of(given, body) if cloudevents else ("", "")
    delay = parse_delay(lower["fissile-delay"]) if "fissile-delay" in lower else 0
    session.counts[cause, topic] += 1
    return cause, Envelope(
        body,
        inherited | users_headers(given),
        id=lower.get("fissile-id")
        or own_id
        or f"{origin.id_prefix}.{session.counts[cause, topic]}",
        key=lower.get("fissile-key") or own_key,
        cause=origin.invocation,
        depth=origin.depth + 1,
        trail=origin.trail,
        due=time.time() + delay if delay else 0,
        delay=delay,
    )


def _direct_origins(call: Call) -> dict[str, Origin] | Callable[[], dict[str, Origin]]:
    """For a direct HTTP call, which is never repeated."""
    own = call.own_origin()
    # Not the call itself, which holds the session: a cycle would wait for the collector.
    return {"": own} if own else partial(_origins_in, call.head)


def _origins_in(head: bytes) -> dict[str, Origin]:
    # A caller may choose the request's id, and must not decide which events count as repeats.
    unique = os.urandom(16).hex()
    headers = with_correlation(request_headers(head.decode(errors="replace")), unique)
    return {"": Origin(request_id_in(head) or unique, unique, headers)}


def request_headers(head: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in head.split("\r\n")[1:] if line)
    return users_headers({name: value.strip() for name, _, value in pairs})


def with_correlation(headers: dict[str, str], fallback: str) -> dict[str, str]:
    """The first event of a chain gives its id to all that follow."""
    if CORRELATION in headers or "x-correlation-id" in map(str.lower, headers):
        return headers
    return headers | {CORRELATION: fallback}
