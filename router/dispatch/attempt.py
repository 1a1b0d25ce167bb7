"""One attempt at an event, or at a batch of them: the call that a lane makes."""

import io
import logging
from abc import ABC, abstractmethod
from collections import Counter
from itertools import zip_longest

from fissile.bus.jetstream import Json
from fissile.model.envelope import LARGEST_EVENT, Envelope, one_line
from fissile.model.names import token
from fissile.model.plans import Lane
from fissile.model.runs import ACTIVATION_MARK
from fissile.router.budget import SMALL, Budget
from fissile.router.dispatch.batches import batch_body, split_answer
from fissile.router.dispatch.delivery import NO_ATTEMPTS, Answer, Delivery
from fissile.router.dispatch.verdicts import is_refusal, postponement
from fissile.router.instances.call import HOP_BY_HOP, TRUSTED_PREFIXES, Call, Failure, Headers
from fissile.router.instances.pool import Pool
from fissile.router.instances.publish_session import Origin
from fissile.router.instances.publishing import CORRELATION, request_headers, with_correlation
from fissile.storage.telemetry import context

log = logging.getLogger(__name__)

ROUTER_FAILED = Failure(
    500, "router", "internal_error", "the router failed on it; its log says why", started=True
)
TOO_LARGE = Failure(
    502,
    "router",
    "response_too_large",
    f"the answer is over {LARGEST_EVENT >> 20} MiB",
    started=True,
)

# Of a failed answer. The end of a traceback says more than its start.
_QUOTED = 400
_NOT_FOR_FUNCTIONS = {name.decode() for name in HOP_BY_HOP} | {"content-length", "expect", "host"}
_TRUSTED = (*map(bytes.decode, TRUSTED_PREFIXES), "x-fission-request-id")


class Owner(ABC):
    budget: Budget

    @abstractmethod
    def may_send(self, deliveries: list[Delivery]) -> bool: ...

    @abstractmethod
    def on_sent(self, attempt: "Attempt") -> None: ...

    @abstractmethod
    def on_answers(self, attempt: "Attempt", answers: list[Answer]) -> None: ...

    @abstractmethod
    def on_failure(self, attempt: "Attempt", failure: Failure) -> None: ...


class Requests:
    """Writes a lane's requests. What is the same for every event is prepared once."""

    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        fixed = {"Host": "fissile"} | lane.headers
        content_type = fixed.pop("Content-Type", "")
        self._start = f"{lane.method} {lane.path} HTTP/1.1\r\n{_lines(fixed)}"
        self._content_type = _lines({"Content-Type": content_type} if content_type else {})

    def head(self, delivery: Delivery, size: int) -> bytes:
        envelope = delivery.envelope
        invocation = delivery.invocation
        accepted = envelope.first[1] if envelope.first else delivery.stored_at
        if envelope.delay:
            accepted = envelope.due - envelope.delay
        facts = (
            f"X-Fission-Invocation-Id: {invocation}\r\n"
            f"X-Fission-Invocation-Attempt: {delivery.attempt}\r\n"
            f"X-Fission-Invocation-Depth: {envelope.depth}\r\n"
            f"X-Fissile-Accepted-At: {int(accepted)}\r\nContent-Length: {size}\r\n"
        )
        if envelope.request:
            return (envelope.request + facts).encode("latin-1")
        text = f"{self._start}{facts}X-Fission-Request-ID: {invocation}\r\n"
        content_type = self._content_type
        correlation = f"{CORRELATION}: {one_line(envelope.id) or invocation}\r\n"
        for name, value in envelope.headers.items():
            # A WSGI server reads `_` as `-`.
            lower = name.lower().replace("_", "-")
            if lower == "content-type":
                content_type = ""
            elif lower == "x-correlation-id":
                correlation = ""
            elif lower in _NOT_FOR_FUNCTIONS or lower.startswith(_TRUSTED):
                continue
            text += f"{name}: {value}\r\n"
        if envelope.key:
            text += f"X-Fissile-Event-Key: {one_line(envelope.key)}\r\n"
        if envelope.id:
            text += f"X-Fissile-Event-Id: {one_line(envelope.id)}\r\n"
        return (text + content_type + correlation).encode()

    def batch_head(self, count: int, size: int) -> bytes:
        return (
            f"{self._start}Content-Type: application/json\r\nContent-Length: {size}\r\n"
            f"X-Fissile-Batch-Size: {count}\r\n"
        ).encode()


class Attempt(Call):
    from_lane = True
    # The answer's Content-Length.
    _length: int | None = None
    # A large answer is gathered here, because joining its chunks would hold it twice.
    _large: io.BytesIO | None = None
    # How much of it the budget has been asked for.
    _reserved = 0

    def __init__(
        self,
        owner: Owner,
        pool: Pool,
        requests: Requests,
        deliveries: list[Delivery],
        bodies: list[bytes],
    ) -> None:
        self.deliveries = deliveries
        self._owner = owner
        self._pool = pool
        self._lane = self.via = lane = requests.lane
        self._answers: list[Answer] = []
        self._answer = Answer(0)
        self._chunks: list[bytes] = []
        self._size = 0
        if lane.batch_size:
            self.statuses = [0] * len(deliveries)
            self.body = batch_body(deliveries, bodies)
            self.head = requests.batch_head(len(deliveries), len(self.body))
        else:
            self.body = bodies[0]
            self.needs_session = deliveries[0].envelope.ticket.endswith(ACTIVATION_MARK)
            self.head = requests.head(deliveries[0], len(self.body))
        self.method = self.head[: self.head.find(b" ")]
        self.is_head = self.method == b"HEAD"
        for delivery in deliveries:
            # Retries are always recorded, so that a trace shows how a failure ended.
            if delivery.attempts is not NO_ATTEMPTS or delivery.envelope.redrives:
                self.always_record = True
        # An async call's answer goes back to a public caller, unless a run has made it.
        self.debug = lane.kind != "async" or bool(deliveries[0].envelope.ticket)

    def still_wanted(self) -> bool:
        for delivery in self.deliveries:
            if not delivery.claimed or delivery.attempts is None:
                return False
        return self._owner.may_send(self.deliveries)

    def on_sent(self) -> None:
        self._owner.on_sent(self)

    @property
    def may_be_blameless(self) -> bool:
        """Whether another event, another call or the bus may be why it failed."""
        if self.publish_session and self.publish_session.was_held_up:
            return True
        concurrent = self._pool.revision.calls_per_instance > 1
        return len(self.deliveries) > 1 or (concurrent and not self.alone)

    def origins(self) -> dict[str, Origin]:
        origins = {each.invocation: origin_of(each, self._lane) for each in self.deliveries}
        first = origins[self.deliveries[0].invocation]
        origins[""] = Origin(
            first.invocation,
            token(*[each.run for each in self.deliveries], size=16),
            first.headers,
            first.depth,
            first.trail,
            ticket=first.ticket,
            event=first.event if len(self.deliveries) == 1 else None,
        )
        return origins

    def join_trace(self, sampled: bool) -> None:
        for delivery in self.deliveries:
            delivery.span = span = context.begin(_parent(delivery), sampled, delivery.invocation)
            self.always_record |= span.sampled
        if not self._lane.batch_size:
            self.head = context.head_with(span, self.head)

    def facts(self, began: float) -> list[Json]:
        found = []
        for delivery, answer in zip_longest(self.deliveries, self._answers):
            facts = delivery.facts(self._lane) | context.facts(delivery.span, _parent(delivery))
            facts["queued"] = round(max(began - delivery.due, 0.0), 6)
            if delivery.envelope.delay:
                facts |= {"due": delivery.envelope.due, "delay": delivery.envelope.delay}
            if delivery.envelope.request:
                facts |= {"path": self.path, "request_id": self.request_id}
            found.append(facts | self._outcome(answer) if answer else facts)
        return found

    def _outcome(self, answer: Answer) -> Json:
        succeeded, lane = 200 <= answer.status < 300, self._lane
        published: Counter[str] = Counter()
        if succeeded or is_refusal(answer.status):
            published.update(topic for topic, _ in answer.published or ())
        if succeeded and lane.response_topic and answer.status != 204:
            published[lane.response_topic] += 1
        message = "" if succeeded else answer.body[-_QUOTED:].decode(errors="replace").strip()
        facts = {"status": answer.status, "message": message, "published": dict(published)}
        return facts if succeeded else facts | {"postponed": postponement(answer)}

    def on_head(self, status: int, reason: bytes, headers: Headers, length: int | None) -> None:
        self._answer.status = status
        self._answer.headers = headers
        self._length = length

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._size += len(chunk)
        if self._size > SMALL:
            self._large = self._large or io.BytesIO()
            self._large.writelines(self._chunks)
            self._chunks.clear()
            if self._size > self._reserved:
                self._make_room()

    def _make_room(self) -> None:
        """Stops reading the answer until the budget has room for more of it."""
        if (self._length or self._size) > LARGEST_EVENT:
            self._pool.withdraw(self, TOO_LARGE)
            self.on_failure(TOO_LARGE)
            return
        self._reserved = self._length or min(self._size * 3 // 2, LARGEST_EVENT)
        reservation = self.deliveries[0].reserve(self._owner.budget, "answer")
        if not reservation.request(self._reserved, self._resume) and self.transport:
            self.transport.pause_answer()

    def _resume(self) -> None:
        if self.transport:
            self.transport.resume_answer()

    def on_end(self) -> None:
        answer = self._answer
        try:
            answer.body = self._large.getvalue() if self._large else b"".join(self._chunks)
            self._chunks.clear()
            answers = [answer]
            if self._lane.batch_size:
                answers = split_answer(answer, [each.invocation for each in self.deliveries])
                self.statuses = [each.status for each in answers]
            self._answers = answers
            if session := self.publish_session:
                if session.held:
                    self._share_published(session.held, answers)
                for each in answers:
                    each.shared |= each.status >= 500 and session.was_held_up
        except Exception:
            log.exception("could not read the answer to %s", self.deliveries[0].invocation)
            self.on_failure(ROUTER_FAILED)
        else:
            self._owner.on_answers(self, answers)

    def on_failure(self, failure: Failure) -> None:
        self._chunks.clear()
        self._large = None
        self._owner.on_failure(self, failure)

    def _share_published(
        self, held: list[tuple[str, str, Envelope]], answers: list[Answer]
    ) -> None:
        by_cause = {each.invocation: a for each, a in zip(self.deliveries, answers, strict=True)}
        # What names no cause goes out with any event that succeeded.
        by_cause[""] = min(answers, key=lambda answer: answer.status)
        for cause, topic, envelope in held:
            answer = by_cause[cause]
            if answer.published is None:
                answer.published = []
            answer.published.append((topic, envelope))


def origin_of(delivery: Delivery, lane: Lane) -> Origin:
    envelope = delivery.envelope
    headers = request_headers(envelope.request) if envelope.request else envelope.headers
    headers = context.headers_with(delivery.span, headers)
    return Origin(
        delivery.invocation,
        f"{delivery.run}.out",
        with_correlation(headers, one_line(envelope.id) or delivery.invocation),
        envelope.depth,
        delivery.trail(lane),
        ticket=envelope.ticket,
        event=delivery.event(lane),
    )


def _parent(delivery: Delivery) -> context.Span | None:
    envelope = delivery.envelope
    if envelope.request:
        return context.in_head(envelope.request.encode("latin-1"))
    return context.in_headers(envelope.headers)


def _lines(headers: dict[str, str]) -> str:
    return "".join(f"{name}: {one_line(value)}\r\n" for name, value in headers.items())
