"""Publishes events from a running function."""

import json
from collections.abc import Mapping
from urllib.parse import quote

from . import _durations, _session, _stage


class PublishError(_session.SessionError):
    """The event is not known to be stored."""


def publish(
    topic: str,
    data: object,
    *,
    key: str | None = None,
    id: str | None = None,  # noqa: A002
    headers: Mapping[str, str] | None = None,
    cause: str | None = None,
    delay: _durations.Duration | None = None,
) -> None:
    """Publish one event to a topic that the function declares, and return once it is stored.

    `data` is text, bytes or any JSON value. `key` orders events, `id` drops repeats, and `cause`
    names the item of a batch that led to this event. With `delay`, it reaches the topic that
    much later.
    """
    body, content_type = _encode(data)
    fields = {"Content-Type": content_type}
    for name, value in (headers or {}).items():
        fields["Content-Type" if name.lower() == "content-type" else name] = value
    for name, given in (("Fissile-Key", key), ("Fissile-Id", id), ("Fissile-Cause", cause)):
        if given is not None:
            fields[name] = given
    if delay is not None:
        fields["Fissile-Delay"] = _durations.text(delay, "delay")

    try:
        response = _session.request("POST", f"/{_segment(topic)}", body, fields)
    except _session.SessionError as error:
        raise PublishError(f"cannot publish to topic {topic!r}: {error}") from error
    if response.status != 202:
        raise PublishError(f"cannot publish to topic {topic!r}: {response.text}", response.status)


def cancel_delayed(topic: str, id: str) -> bool:  # noqa: A002
    """True if the topic has a delayed event with this id, which will now never reach it."""
    what = f"cannot cancel {id!r:.80} of topic {topic!r}"
    path = f"/-/delayed/{_segment(topic)}/{quote(str(id).strip(), safe='')}"
    try:
        response = _session.request("DELETE", path)
    except _session.SessionError as error:
        raise PublishError(f"{what}: {error}") from error
    if response.status != 200:
        raise PublishError(f"{what}: {response.text}", response.status)
    return bool(json.loads(response.body)["cancelled"])


def _segment(topic: str) -> str:
    if not isinstance(topic, str):
        raise TypeError(
            f"give a topic's name, not {topic!r:.80}; "
            "what app.topic() returns has its own publish() and cancel()"
        )
    return quote(_stage.topic(topic), safe="")


def _encode(data: object) -> tuple[bytes, str]:
    if isinstance(data, str):
        return data.encode(), "text/plain; charset=utf-8"
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data), "application/octet-stream"
    # Imported here, since it brings inspect, which `import fissile_sdk` does without.
    from . import _types

    try:
        return _types.dump(data), "application/json"
    except TypeError as error:
        raise PublishError(f"data must be text, bytes or a JSON value: {error}") from error
