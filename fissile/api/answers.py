"""What the client returns."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self

from fissile.client.documents import Json, payload_of


@dataclass(frozen=True)
class _Message:
    body: bytes
    # By lower-case name.
    headers: Mapping[str, str]

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Response(_Message):
    """A function's answer, or the platform's if the function gave none."""

    status: int

    @property
    def ok(self) -> bool:
        return self.status < 400


@dataclass(frozen=True)
class Event(_Message):
    sequence: int
    time: datetime
    key: str | None
    id: str | None

    @classmethod
    def of(cls, found: Json) -> Self:
        time = datetime.fromisoformat(found["time"])
        place = (found["sequence"], time, found.get("key"), found.get("id"))
        return cls(payload_of(found), _headers(found), *place)


@dataclass(frozen=True)
class Receipt:
    """An event is stored. With `duplicate`, it was stored before under the same id."""

    sequence: int
    duplicate: bool
    # A delayed event has sequence 0, and an id by which to cancel it.
    id: str | None = None


@dataclass(frozen=True)
class Result:
    """Where an async call stands. `reason` says why it failed."""

    id: str
    state: Literal["pending", "succeeded", "failed", "cancelled"]
    attempts: int
    reason: str
    # The last answer, if there was one.
    response: Response | None
    # Set while it waits for its delay.
    due: datetime | None = None

    @classmethod
    def of(cls, found: Json) -> Self:
        status = found.get("status")
        response = Response(payload_of(found), _headers(found), status) if status else None
        attempts, reason = found.get("attempts") or 0, found.get("reason") or ""
        due = datetime.fromtimestamp(found["due"], UTC) if found.get("due") else None
        return cls(found["id"], found["state"], attempts, reason, response, due)


@dataclass(frozen=True)
class Change:
    kind: str
    namespace: str
    name: str
    # `created`, `updated`, `unchanged` or `deleted`.
    result: str


def _headers(found: Json) -> dict[str, str]:
    """A result has them as pairs, of which several may share a name."""
    given = found.get("headers") or {}
    headers: dict[str, str] = {}
    for name, value in given.items() if isinstance(given, dict) else given:
        earlier = headers.get(name.lower())
        headers[name.lower()] = value if earlier is None else f"{earlier}, {value}"
    return headers
