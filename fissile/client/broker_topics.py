"""The topics at a trigger's outside broker, reached with that trigger's settings."""

from collections.abc import Iterator
from contextlib import contextmanager

from fissile.client.documents import Json
from fissile.client.topics import Reading, Start
from fissile.client.transport import Body, Headers, Transport
from fissile.model.names import check_name


class BrokerTopics:
    def __init__(self, transport: Transport, namespace: str, trigger: str) -> None:
        self._transport = transport
        self._namespace = namespace
        self._path = f"/v2/triggers/messagequeue/{check_name(trigger)}/events"

    def publish(
        self,
        name: str,
        body: Body,
        *,
        headers: Headers = (),
        key: str | None = None,
        event_id: str | None = None,
        lines: bool = False,
    ) -> Json:
        query = {"header": [":".join(header) for header in headers], "key": key, "id": event_id}
        place = {"namespace": self._namespace, "topic": name, "lines": lines}
        with self._transport.open("POST", self._path, query | place, body, timeout=None) as answer:
            return dict(answer.json())

    @contextmanager
    def read(
        self,
        name: str,
        *,
        start: Start | None = None,
        count: int | None = None,
        follow: bool = False,
        timeout: float | None = None,
    ) -> Iterator[Reading]:
        query = {"namespace": self._namespace, "topic": name, "from": start, "count": count}
        limit = {"follow": follow, "timeout": f"{timeout:f}s" if follow and timeout else None}
        with self._transport.open("GET", self._path, query | limit) as answer:
            yield Reading(0, answer.objects())
