"""Several events in one call: the request's body, and each event's share of the answer."""

import base64
from typing import Any

import orjson

from fissile.router.dispatch.delivery import Answer, Delivery
from fissile.router.instances.call import Headers

_TEXT: Headers = [(b"Content-Type", b"text/plain; charset=utf-8")]
_JSON: Headers = [(b"Content-Type", b"application/json")]
_TOO_DEEP = b"a response in a batch may nest 254 deep; give a deeper one as a string of JSON"
_EXPECTED = (
    'answer a batch with nothing, a list with one response for each event, or {"failed": [id, ...],'
    ' "responses": {id: response}}'
)


def batch_body(deliveries: list[Delivery], bodies: list[bytes]) -> bytes:
    return orjson.dumps([_item(*pair) for pair in zip(deliveries, bodies, strict=True)])


def _item(delivery: Delivery, body: bytes) -> dict[str, Any]:
    envelope = delivery.envelope
    item: dict[str, Any] = {
        "id": delivery.invocation,
        "attempt": delivery.attempt,
        "key": envelope.key,
        "headers": envelope.headers,
        "accepted_at": envelope.first[1] if envelope.first else delivery.stored_at,
    }
    try:
        item["data"] = body.decode()
    except UnicodeDecodeError:
        item["data_base64"] = base64.b64encode(body).decode()
    return item


def split_answer(answer: Answer, ids: list[str]) -> list[Answer]:
    """One answer for each id. A failure that names no event of the batch fails them all."""
    shared = len(ids) > 1
    if not 200 <= answer.status < 300:
        return [Answer(answer.status, answer.headers, answer.body, shared=shared) for _ in ids]
    try:
        reply = orjson.loads(answer.body)
    except orjson.JSONDecodeError:
        reply = None
    if isinstance(reply, list) and len(reply) == len(ids):
        return [_response(value) for value in reply]
    if not (isinstance(reply, dict) and reply.keys() & {"failed", "responses"}):
        # Any other body is the response to the batch as a whole, and goes out with its first event.
        return [answer, *(Answer(204) for _ in ids[1:])]
    try:
        answers = {key: _response(value) for key, value in (reply.get("responses") or {}).items()}
        answers |= dict(_failure(entry) for entry in reply.get("failed") or ())
        if unknown := answers.keys() - set(ids):
            raise ValueError(f"{next(iter(unknown))!r} is not the id of an event in the batch")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        return [Answer(500, _TEXT, f"{error}; {_EXPECTED}".encode(), shared=shared) for _ in ids]
    return [answers.get(key) or Answer(204) for key in ids]


def _response(value: Any) -> Answer:
    if value is None:
        return Answer(204)
    if isinstance(value, str):
        return Answer(200, _TEXT, value.encode())
    try:
        return Answer(200, _JSON, orjson.dumps(value))
    except orjson.JSONEncodeError:
        return Answer(500, _TEXT, _TOO_DEEP)


def _failure(entry: Any) -> tuple[str, Answer]:
    if isinstance(entry, str):
        return entry, Answer(500)
    later = entry.get("retry_after")
    status = int(entry.get("status", 500 if later is None else 503))
    if not 400 <= status < 600:
        raise ValueError(f"a failed event's status is 400 to 599, not {status}")
    headers = list(_TEXT)
    if later is not None:
        headers.append((b"X-Fissile-Retry-After", b"%.3fs" % float(later)))
    elif entry.get("error"):
        headers.append((b"X-Fissile-Reject", b"1"))
    return entry["id"], Answer(status, headers, str(entry.get("error", "")).encode())
