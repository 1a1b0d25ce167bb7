"""What an outcome looks like to others: a response, an error event, a dead letter, a report."""

import base64

import orjson

from fissile.model.cloudevents import identity_if_valid, is_structured
from fissile.model.envelope import Envelope, one_line, users_headers
from fissile.model.plans import Lane
from fissile.router.dispatch.delivery import Answer, Delivery
from fissile.router.instances.publishing import request_headers, with_correlation
from fissile.storage.lanes.attempts import Attempts
from fissile.storage.lanes.dead_letters import DeadLetter
from fissile.storage.telemetry import context

# In a report to an async call's destination, as in Fission.
_LARGEST_PAYLOAD = 64 << 10
_LONGEST_FACT = 1024
_ERROR = "X-Fission-Error-"
_ABOUT_THE_ANSWER = (b"date", b"server")
_ATTRIBUTE = "ce-"
_ABOUT_THE_EVENT = ("content-", _ERROR.lower(), _ATTRIBUTE)


def response(delivery: Delivery, lane: Lane, answer: Answer) -> Envelope:
    """It has the event's headers, and over them the function's."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in answer.headers:
        if raw_name.lower() not in _ABOUT_THE_ANSWER:
            name, value = raw_name.decode(errors="replace"), raw_value.decode(errors="replace")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    headers = users_headers(headers)
    if delivery.envelope.headers:
        given = {name.lower() for name in headers}
        for name, value in delivery.envelope.headers.items():
            lower = name.lower()
            if lower not in given and (
                not lower.startswith(_ABOUT_THE_EVENT)
                or (lower.startswith(_ATTRIBUTE) and not _is_whole_cloudevent(answer, given))
            ):
                headers[name] = value
    return _caused_by(delivery, lane, "response", answer.body, headers)


def _is_whole_cloudevent(answer: Answer, header_names: set[str]) -> bool:
    return {"ce-specversion", "ce-id"} <= header_names or (
        "content-type" in header_names and is_structured(answer.header(b"content-type"))
    )


def take_own_identity(event: Envelope, delivery: Delivery, answer: Answer) -> None:
    """Gives a response the id and key that the function gave it as a CloudEvent.

    With its cause's id, given or inherited, it would be dropped as a duplicate of that cause, or
    of another trigger's response to it.
    """
    own, cause = identity_if_valid(event), delivery.envelope
    structured = is_structured(answer.header(b"content-type"))
    if (
        own.id
        and (structured or answer.header(b"ce-id"))
        and own.id not in (cause.id, identity_if_valid(cause).id)
    ):
        event.id = own.id
    if own.key and (structured or answer.header(b"ce-partitionkey")):
        event.key = own.key


def error_event(delivery: Delivery, lane: Lane, letter: DeadLetter, body: bytes) -> Envelope:
    headers = delivery.envelope.headers | error_headers(letter)
    return _caused_by(delivery, lane, "error", body, headers)


def error_headers(letter: DeadLetter) -> dict[str, str]:
    facts = {
        "Reason": letter.reason,
        "Message": letter.message,
        "Status": str(letter.status),
        "Attempts": str(letter.attempts),
        # The end of a traceback says more than its start.
        "Answer": letter.answer.decode(errors="replace").strip()[-_LONGEST_FACT:],
        "Function": letter.function,
        "Trigger": letter.trigger,
        "Topic": letter.topic,
        "Invocation": letter.id,
    }
    return {_ERROR + name: one_line(value[:_LONGEST_FACT]) for name, value in facts.items()}


def dead_letter(
    delivery: Delivery, lane: Lane, attempts: Attempts, size: int, now: float
) -> DeadLetter:
    envelope = delivery.envelope
    sequence, accepted = delivery.first
    return DeadLetter(
        id=delivery.invocation,
        namespace=lane.namespace,
        function=lane.target.name,
        alias=lane.target.alias,
        version=lane.target.version,
        kind=lane.kind,
        trigger=lane.trigger,
        topic=lane.topic,
        sequence=sequence,
        accepted=accepted,
        reason=attempts.verdict,
        message=attempts.problem,
        attempts=attempts.count,
        status=attempts.status,
        answer=attempts.answer,
        died=now,
        redrives=envelope.redrives,
        event_id=envelope.id,
        key=envelope.key,
        headers=envelope.headers,
        request=envelope.request,
        route=envelope.route,
        cause=envelope.cause,
        size=size,
    )


def destination_report(
    delivery: Delivery, lane: Lane, condition: str, attempts: int, answer: Answer
) -> Envelope:
    """Fission's report of an async call's outcome."""
    envelope = delivery.envelope
    report: dict[str, object] = {
        "version": "1.0",
        "requestContext": {
            "invocationId": delivery.invocation,
            "functionRef": f"{lane.namespace}/{lane.target.name}",
            "condition": condition,
            "attempts": attempts,
            "depth": envelope.depth,
        },
        "responseContext": {
            "statusCode": answer.status,
            "truncated": len(answer.body) > _LARGEST_PAYLOAD,
        },
        "responsePayload": base64.b64encode(answer.body[:_LARGEST_PAYLOAD]).decode(),
    }
    if envelope.blob or len(envelope.body) > _LARGEST_PAYLOAD:
        report["requestPayloadOmitted"] = True
    else:
        report["requestPayload"] = base64.b64encode(envelope.body).decode()
    given = request_headers(envelope.request).items()
    headers = {name: value for name, value in given if name.lower() in context.HEADERS}
    headers["Content-Type"] = "application/json"
    return _caused_by(delivery, lane, condition, orjson.dumps(report), headers)


def _caused_by(
    delivery: Delivery, lane: Lane, purpose: str, body: bytes, headers: dict[str, str]
) -> Envelope:
    event = delivery.envelope
    return Envelope(
        body,
        with_correlation(
            context.headers_with(delivery.span, headers), one_line(event.id) or delivery.invocation
        ),
        id=f"{delivery.run}.{purpose}",
        key=event.key,
        cause=delivery.invocation,
        depth=event.depth + 1,
        trail=delivery.trail(lane),
    )
