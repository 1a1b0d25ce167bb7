"""Topics, which belong to the whole installation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from fissile.client.documents import Json
from fissile.client.transport import ANSWER_TIMEOUT, WRITE_TIMEOUT, Body, Headers, Transport
from fissile.model.names import check_topic

Start = Literal["start", "now"] | int


class Reading(NamedTuple):
    # Where the topic ended when the reading began.
    last_sequence: int
    events: Iterator[Json]


class Topics:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def all(self) -> list[Json]:
        return list(self._transport.call("GET", "/v2/topics"))

    def get(self, name: str) -> Json:
        return dict(self._transport.call("GET", _path(name)))

    def create(self, name: str, **settings: object) -> Json:
        """With `retention`, `size`, `replicas`, `duplicate_window`, `cloudevents` or `schema`."""
        document = {"name": check_topic(name), **settings}
        return dict(self._transport.call("POST", "/v2/topics", document=document))

    def update(self, name: str, *, force: bool = False, **settings: object) -> Json:
        query = {"force": True} if force else {}
        answer = self._transport.call("PATCH", _path(name), query, settings, timeout=WRITE_TIMEOUT)
        return dict(answer)

    def delete(self, name: str, *, force: bool = False) -> None:
        self._transport.call("DELETE", _path(name), {"force": True} if force else {})

    def publish(
        self,
        name: str,
        body: Body,
        *,
        headers: Headers = (),
        key: str | None = None,
        event_id: str | None = None,
        lines: bool = False,
        delay: float = 0,
    ) -> Json:
        """Returns once the event is stored. With `lines`, each line of the body is an event."""
        query = {"header": [":".join(header) for header in headers], "key": key, "id": event_id}
        query["delay"] = f"{delay:f}s" if delay else None
        path = f"{_path(name)}/{'lines' if lines else 'events'}"
        timeout = None if lines else ANSWER_TIMEOUT
        with self._transport.open("POST", path, query, body, timeout=timeout) as answer:
            return dict(answer.json())

    @contextmanager
    def read(
        self,
        name: str,
        *,
        start: Start | None = None,
        last: int | None = None,
        count: int | None = None,
        follow: bool = False,
        timeout: float | None = None,
    ) -> Iterator[Reading]:
        """On entry the starting point is fixed, so an event published from then on is seen."""
        query = {"from": start, "last": last, "count": count, "follow": follow}
        limit = {"timeout": f"{timeout:f}s" if follow and timeout else None}
        with self._transport.open("GET", f"{_path(name)}/events", query | limit) as answer:
            yield Reading(int(answer.header("X-Fissile-Last-Sequence") or 0), answer.objects())


def _path(name: str) -> str:
    return f"/v2/topics/{check_topic(name)}"
