"""A broker's message as an envelope, and back. Pure."""

import base64
from contextlib import suppress

from fissile.model.envelope import Envelope, one_line, users_headers
from fissile.triggers.brokers.protocol import Message

_FACT = "X-Broker-"
_LOWER_FACT = _FACT.lower()
_BINARY_KEY = "Key-Base64"
_TOMBSTONE = "Tombstone"
# In characters. It leaves room for what a response and an error event add.
_LARGEST_HEADERS = 24 << 10
_MAX_HEADERS = 90
_LONGEST_KEY = 1024


def to_envelope(message: Message) -> Envelope:
    """Never fails: a record that could not be stored would hold up all behind it."""
    headers = {_FACT + name: one_line(value) for name, value in message.facts.items()}
    if message.body is None:
        headers[_FACT + _TOMBSTONE] = "true"
    key, room, dropped = "", _LARGEST_HEADERS, 0
    if message.key is not None:
        key = (len(message.key) <= _LONGEST_KEY and _text(message.key)) or ""
        if not key or key != key.strip():
            key, encoded = "", _base64(message.key)
            if len(encoded) <= room:
                headers[_FACT + _BINARY_KEY] = encoded
                room -= len(encoded)
            else:
                dropped += 1
    if message.headers:
        own: dict[str, str] = {}
        for name, value in message.headers:
            raw = value.encode(errors="replace") if isinstance(value, str) else value
            text = _text(raw)
            if text is None:
                name, text = f"{name}-Base64", _base64(raw)
            size = len(name) + len(text.encode())
            if size > room or len(own) >= _MAX_HEADERS or name.lower().startswith(_LOWER_FACT):
                dropped += 1
            else:
                room -= size + 4
                own[name] = f"{own[name]}, {text}" if name in own else text
        legal = users_headers(own)
        dropped += len(own) - len(legal)
        headers |= legal
    if dropped:
        headers[f"{_FACT}Headers-Dropped"] = str(dropped)
    return Envelope(
        message.body or b"", headers, one_line(message.id), key, order=message.order[:_LONGEST_KEY]
    )


def to_message(envelope: Envelope) -> Message:
    body = envelope.body
    headers, facts = [], {}
    for name, value in envelope.headers.items():
        if name.startswith(_FACT):
            facts[name[len(_FACT) :]] = value
        # The adapter gives the message its own.
        elif name != "X-Fissile-Event-Id":
            headers.append((name, value))
    key = envelope.key.encode() or None
    if _BINARY_KEY in facts:
        with suppress(ValueError):
            key = base64.b64decode(facts[_BINARY_KEY])
    is_tombstone = not body and facts.get(_TOMBSTONE) == "true"
    return Message(None if is_tombstone else body, envelope.id, key, headers, facts)


def _text(raw: bytes) -> str | None:
    """None if a header cannot carry it unchanged."""
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        return None
    return text if text.isprintable() else None


def _base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode()
