"""A call and its answer, for handlers that need more than their typed arguments."""

from __future__ import annotations

import json
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qs

from .. import _stage, _types

JSON = "application/json"
TEXT = "text/plain; charset=utf-8"
BYTES = "application/octet-stream"

# Runs a coroutine on the instance's event loop, and returns its result.
Run = Callable[[Awaitable[Any]], Any]
Stream = Iterator[bytes | str] | AsyncIterable[bytes | str]


class Headers(Mapping[str, str]):
    """Names are in any case. A header that is repeated has its values joined by commas."""

    def __init__(self, pairs: Iterable[tuple[bytes, bytes]]) -> None:
        values: dict[bytes, bytes] = {}
        for name, value in pairs:
            name = name.lower()
            values[name] = b"%b, %b" % (values[name], value) if name in values else value
        self._values = values

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower().encode()].decode(errors="replace")

    def __iter__(self) -> Iterator[str]:
        return (name.decode(errors="replace") for name in self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Headers({dict(self)!r})"


class Request:
    """The call as it came. A handler gets it through a parameter of this type."""

    def __init__(
        self,
        method: str = "POST",
        url: str = "/",
        headers: Mapping[str, str] | Iterable[tuple[bytes, bytes]] = (),
        body: bytes = b"",
    ) -> None:
        self.method = method
        self.body = body
        self._url = url
        self._headers = headers

    @cached_property
    def headers(self) -> Headers:
        given = self._headers
        if isinstance(given, Mapping):
            return Headers((name.encode(), value.encode()) for name, value in given.items())
        return Headers(given)

    @property
    def url(self) -> str:
        """The path and query that the client asked for, still encoded."""
        return self.headers.get("x-fission-full-url", self._url)

    @property
    def path(self) -> str:
        return self.url.partition("?")[0]

    @cached_property
    def query(self) -> dict[str, list[str]]:
        """Every value of each parameter."""
        return parse_qs(self._url.partition("?")[2], keep_blank_values=True)

    @property
    def client(self) -> str:
        """The address that the router got the call from."""
        return self.headers.get("x-forwarded-for", "").rpartition(",")[2].strip()

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.body)


class Response:
    """`content` is text, bytes, an iterator of those to stream, or anything with a JSON form."""

    __slots__ = ("body", "content_type", "headers", "status")

    def __init__(
        self,
        content: object = None,
        status: int = 200,
        headers: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        content_type: str = "",
    ) -> None:
        self.status = status
        self.headers = list(headers.items() if isinstance(headers, Mapping) else headers)
        self.body: bytes | Stream
        if isinstance(content, bytes):
            self.body, usual = content, BYTES
        elif content is None:
            self.body, usual = b"", ""
        elif isinstance(content, str):
            self.body, usual = content.encode(), TEXT
        elif isinstance(content, Iterator | AsyncIterable):
            self.body, usual = content, TEXT
        else:
            self.body, usual = _types.dump(content), JSON
        self.content_type = content_type or usual

    def all_headers(self) -> list[tuple[str, str]]:
        if not self.content_type or any(name.lower() == "content-type" for name, _ in self.headers):
            return self.headers
        return [("Content-Type", self.content_type), *self.headers]

    def json(self) -> Any:
        if not isinstance(self.body, bytes):
            raise TypeError("this response is a stream")
        return json.loads(self.body)

    def __repr__(self) -> str:
        return f"Response({self.body!r}, {self.status})"


class HTTPError(Exception):
    """Ends the call with this status, and `{"detail": ...}` as its body."""

    def __init__(
        self, status: int, detail: object = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = HTTPStatus(status).phrase if detail is None else detail
        self.headers = headers or {}

    def response(self) -> Response:
        return Response({"detail": self.detail}, self.status, self.headers)


@dataclass(frozen=True)
class Event:
    """What is known of an event beside its data. A handler gets it by a parameter of this type."""

    # The same on every attempt, so it can make a side effect idempotent.
    id: str = ""
    attempt: int = 1
    key: str = ""
    topic: str = ""
    # Of a watch: ADDED, MODIFIED or DELETED.
    type: str = ""
    # Of a timer: when the tick was due, in RFC 3339.
    scheduled: str = ""

    @classmethod
    def of(cls, request: Request) -> Event:
        header = request.headers.get
        return cls(
            header("x-fission-invocation-id", ""),
            int(header("x-fission-invocation-attempt", "1")),
            header("x-fissile-event-key", ""),
            header("x-fission-mqtrigger-topic", "").removeprefix(_stage.topic("")),
            header("x-kubernetes-event-type", ""),
            header("x-fission-timer-scheduled", ""),
        )


class Source:
    """In `Annotated[TYPE, ...]`, says where a route's argument comes from."""

    place = ""

    def __init__(self, name: str = "", /) -> None:
        self.name = name


class Query(Source):
    """A query parameter, by the argument's name unless one is given. A list takes every value."""

    place = "query"


class Header(Source):
    """A header, by the argument's name with `-` for `_` unless one is given."""

    place = "header"


class Body(Source):
    """The JSON body, or with several such arguments one field of it."""

    place = "body"
