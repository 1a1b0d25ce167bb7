"""The envelope: an event as every trigger stores it, and as every lane reads it.

On the wire it is an ordinary NATS message with the user's body and headers, so any client can
publish or read one. What the platform must be able to trust travels in one signed header.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter

import orjson

from fissile.model.errors import Invalid
from fissile.model.signer import Signer

LARGEST_EVENT = 128 << 20
DEEPEST_CHAIN = 32

ID = "Nats-Msg-Id"
KEY = "Fissile-Key"
FACTS = "Fissile-Facts"

_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9a-zA-Z]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_RESERVED = ("nats-", "fissile-")
_FACTS = (
    "cause",
    "depth",
    "trail",
    "due",
    "delay",
    "blob",
    "size",
    "request",
    "invocation",
    "redrives",
    "order",
    "first_id",
    "first",
    "ticket",
    "route",
    "parked",
)
_facts_of = attrgetter(*_FACTS)
_VALUE = itemgetter(1)
# JSON has only lists.
_TUPLES = ("first", "parked")


@dataclass(slots=True)
class Envelope:
    body: bytes = b""
    # The user's own, trace context included.
    headers: dict[str, str] = field(default_factory=dict)
    # A stream stores an id once within its duplicate window.
    id: str = ""
    # On an ordered lane, events with the same key run one after another.
    key: str = ""

    # The invocation that made this event, how many came before it, and through which topics.
    cause: str = ""
    depth: int = 0
    trail: list[str] | None = None
    # Not to be run before this Unix time.
    due: float = 0
    # For how many seconds its sender put it off.
    delay: float = 0
    # Where the body is instead, when it is too large for one message, and how large it is.
    blob: str = ""
    size: int = 0
    # For a call made over HTTP: its request line and headers, as Latin-1, without the length.
    request: str = ""
    # Set when the invocation's id was promised to someone. Otherwise the lane derives one.
    invocation: str = ""
    redrives: int = 0
    # Orders it in place of `key`, as a Kafka record's partition does.
    order: str = ""
    # A redriven or moved event is stored under a new id. This is the one from its publisher.
    first_id: str = ""
    # And these are the sequence and the Unix time with which it was first accepted.
    first: tuple[int, float] | None = None
    # For a call that a workflow's run makes: its `Ticket`, as JSON. The run gets the outcome.
    ticket: str = ""
    # The route that took an async call, if that has flow control of its own.
    route: str = ""
    # Only on the wire: see `storage/lanes/parked.py`.
    parked: tuple[int, int, str] | None = None

    def pack(self, subject: str, signer: Signer) -> dict[str, str]:
        """The message's headers."""
        headers = self.headers.copy()
        if self.id:
            headers[ID] = self.id
        if self.key:
            headers[KEY] = self.key
        facts = dict(filter(_VALUE, zip(_FACTS, _facts_of(self), strict=True)))
        if facts:
            headers[FACTS] = signer.signed(subject, orjson.dumps(facts).decode())
        return headers

    @classmethod
    def unpack(
        cls, subject: str, headers: Mapping[str, str] | None, body: bytes, signer: Signer
    ) -> "Envelope":
        """Never fails: facts that the platform did not sign for this subject are ignored."""
        if not headers:
            return cls(body)
        envelope = cls(body, users_headers(headers), headers.get(ID, ""), headers.get(KEY, ""))
        if FACTS in headers and (text := signer.verified(subject, headers[FACTS])):
            for name, value in orjson.loads(text).items():
                if name in _FACTS:
                    setattr(envelope, name, tuple(value) if name in _TUPLES else value)
        return envelope


def users_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Without the bus's and our own, and safe to write into a NATS message or an HTTP request."""
    return {
        name: one_line(value)
        for name, value in headers.items()
        if not name.lower().startswith(_RESERVED) and _HEADER_NAME.fullmatch(name)
    }


def one_line(text: str) -> str:
    return text if text.isprintable() else _CONTROL.sub(" ", text)


def check_header(name: str, value: str) -> None:
    """Refuses what `users_headers` would drop or change, for a publisher who can be told."""
    if not _HEADER_NAME.fullmatch(name):
        raise Invalid(f"invalid header name {name[:80]!r}: use letters, digits and '-'")
    if name.lower().startswith(_RESERVED):
        raise Invalid(f"header {name!r} is reserved: choose a name without Nats- or Fissile-")
    check_line(value, f"header {name!r}")


def check_line(text: str, what: str) -> None:
    if _CONTROL.search(text):
        raise Invalid(f"{what} holds a line break or control character: remove or encode it")
