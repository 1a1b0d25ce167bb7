"""A topic that an app declares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from .. import _stage, _types
from .._durations import Duration
from .._publishing import PublishError, cancel_delayed, publish
from .arguments import json_adapter, json_schema
from .declarations import Resource, Where, blaming, derived_name
from .http import JSON

T = TypeVar("T")


class Topic(Generic[T]):
    def __init__(self, name: str, annotation: Any, where: Where) -> None:
        self.name = name
        self.annotation = annotation
        self.where = where

    def __repr__(self) -> str:
        return f"Topic({self.name!r})"

    @property
    def staged_name(self) -> str:
        """Its name on the server."""
        return _stage.topic(self.name)

    def publish(
        self,
        data: T,
        *,
        key: str | None = None,
        id: str | None = None,  # noqa: A002
        delay: Duration | None = None,
        headers: Mapping[str, str] | None = None,
        cause: str | None = None,
    ) -> None:
        """Returns once the event is stored. `key` orders events, and `id` drops repeats."""
        body: object = data
        if self.annotation is not Any or not isinstance(data, str | bytes):
            body, headers = self.encode(data), {"Content-Type": JSON, **(headers or {})}
        publish(self.name, body, key=key, id=id, delay=delay, headers=headers, cause=cause)

    def cancel(self, id: str) -> bool:  # noqa: A002
        """True if a delayed event has this id, and will now never reach the topic."""
        return cancel_delayed(self.name, id)

    def encode(self, data: T) -> bytes:
        """The event's JSON. Raises PublishError if `data` is not of the topic's type."""
        try:
            if self.annotation is Any:
                return _types.dump(data)
            adapter = _types.adapter(self.annotation)
            body = adapter.dump_json(data, by_alias=True, round_trip=True, warnings=False)
            # As a subscriber will read it, since a model can be changed after it is made.
            adapter.validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, ("data", *first["loc"])))
            raise PublishError(
                f"cannot publish to topic {self.name!r}: {field}: {first['msg']}", 422
            ) from None
        except (TypeError, ValueError) as error:
            raise PublishError(f"cannot publish to topic {self.name!r}: {error}") from None
        return body

    def resources(self, app: str) -> Iterator[Resource]:
        subject = f"topic {self.name!r}"
        with blaming(self.where, subject):
            json_adapter(self.annotation, "its data")
            schema = json_schema(self.annotation, "its data")
        if schema:
            spec = {"topic": self.staged_name, "schema": schema}
            yield Resource("TopicSchema", derived_name(app, self.name), spec, self.where)


def name_of(topic: object) -> str:
    """As it is written in the app."""
    if isinstance(topic, Topic):
        return topic.name
    if not isinstance(topic, str):
        raise TypeError(f"give what app.topic() returns, or a topic's name, not {topic!r}")
    return topic
