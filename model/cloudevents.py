"""The id and the key that a CloudEvent's attributes give it, in binary or structured mode."""

import json
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, unquote

from fissile.model.envelope import Envelope, one_line
from fissile.model.errors import Invalid

LONGEST_ATTRIBUTE = 1024

_STRUCTURED = "application/cloudevents"
# All of a URI's characters but `%`. A space is not among them, so it can part source from id.
_UNESCAPED = "!#$&'()*+,/:;=?@[]"


class Identity(NamedTuple):
    """Both are empty for an event that is no CloudEvent."""

    id: str = ""
    key: str = ""


def is_structured(content_type: str) -> bool:
    return content_type.lower().startswith(_STRUCTURED)


def identity_of(headers: Mapping[str, str], body: bytes) -> Identity:
    """Raises `Invalid` for a CloudEvent that cannot be told from others."""
    lower = {name.lower(): value for name, value in headers.items()}
    attributes: Mapping[str, object]
    if is_structured(content_type := lower.get("content-type", "")):
        attributes = _parse(content_type, body)
    elif "ce-specversion" in lower or "ce-id" in lower:
        attributes = {
            name[3:]: unquote(value, errors="surrogateescape")
            for name, value in lower.items()
            if name.startswith("ce-")
        }
    else:
        return Identity()
    source, event_id, key = (_text(attributes, name) for name in ("source", "id", "partitionkey"))
    if not (source and event_id):
        raise Invalid(f"the CloudEvent has no {'id' if source else 'source'}; give it one")
    parts = (quote(part, _UNESCAPED, errors="surrogatepass") for part in (source, event_id))
    return Identity(" ".join(parts), one_line(key).strip())


def identity_if_valid(envelope: Envelope) -> Identity:
    """For an event whose publisher can no longer be told what is wrong with it."""
    try:
        return identity_of(envelope.headers, envelope.body)
    except Invalid:
        return Identity()


def identify(envelope: Envelope) -> None:
    """Fills in the id and the key, unless the publisher gave them."""
    found = identity_of(envelope.headers, envelope.body)
    envelope.id, envelope.key = envelope.id or found.id, envelope.key or found.key


def _parse(content_type: str, body: bytes) -> Mapping[str, object]:
    if content_type.partition(";")[0].strip().lower() != f"{_STRUCTURED}+json":
        raise Invalid(
            f"{content_type[:80]!r} is not supported; publish each CloudEvent by itself, "
            f"in binary mode or as {_STRUCTURED}+json"
        )
    try:
        attributes = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"a structured CloudEvent must be JSON: {error}") from None
    if not isinstance(attributes, dict):
        raise Invalid("a structured CloudEvent must be a JSON object")
    return attributes


def _text(attributes: Mapping[str, object], name: str) -> str:
    value = attributes.get(name)
    if value is None:
        return ""
    # The SDKs let a number through.
    if not isinstance(value, str | int) or len(str(value)) > LONGEST_ATTRIBUTE:
        raise Invalid(f"a CloudEvent's {name} is text of up to {LONGEST_ATTRIBUTE} characters")
    return str(value)
