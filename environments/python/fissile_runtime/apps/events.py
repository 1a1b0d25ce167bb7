"""The topic events that a call delivers, one or a batch."""

import base64
import json
from dataclasses import dataclass

from ..connection import Call
from ..wsgi import open_body

_NOT_THE_EVENTS = (b"host", b"content-length", b"x-fission-", b"x-fissile-")


@dataclass
class Event:
    id: str
    attempt: int
    key: str
    headers: dict[str, str]
    body: bytes


def topic_of(call: Call) -> str:
    """Empty unless a message queue trigger made the call."""
    return call.header(b"x-fission-mqtrigger-topic").decode()


def is_batch(call: Call) -> bool:
    return bool(call.header(b"x-fissile-batch-size"))


def events_of(call: Call) -> list[Event]:
    body = open_body(call).read()
    if is_batch(call):
        return [
            Event(
                item["id"],
                item["attempt"],
                item["key"],
                item["headers"],
                item["data"].encode() if "data" in item else base64.b64decode(item["data_base64"]),
            )
            for item in json.loads(body)
        ]
    headers = {
        name.decode(): value.decode(errors="replace")
        for name, value in call.headers
        if not name.lower().startswith(_NOT_THE_EVENTS)
    }
    return [
        Event(
            call.header(b"x-fission-invocation-id").decode(),
            int(call.header(b"x-fission-invocation-attempt") or 1),
            call.header(b"x-fissile-event-key").decode(),
            headers,
            body,
        )
    ]
