"""W3C trace context."""

import random
import re
from collections.abc import Mapping
from typing import NamedTuple

from fissile.model.names import token

HEADERS = ("traceparent", "tracestate", "baggage")

_TRACEPARENT = re.compile(
    r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?"
)
_PARENT_LINE = re.compile(rb"\r\ntraceparent:([^\r]*)", re.IGNORECASE)
_CONTEXT_LINES = re.compile(rb"\r\ntrace(?:parent|state):[^\r]*", re.IGNORECASE)


class Span(NamedTuple):
    trace_id: str
    id: str
    sampled: bool
    parent_id: str = ""

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.id}-{self.sampled:02x}"


def parse(traceparent: str) -> Span | None:
    found = _TRACEPARENT.fullmatch(traceparent.strip())
    # Only a later version may have more fields.
    if found is None or (found[1] == "00" and found[5]):
        return None
    return Span(found[2], found[3], bool(int(found[4], 16) & 1))


def in_headers(headers: Mapping[str, str]) -> Span | None:
    values = [value for name, value in headers.items() if name.lower() == "traceparent"]
    return parse(values[0]) if len(values) == 1 else None


def in_head(head: bytes) -> Span | None:
    values = _PARENT_LINE.findall(head)
    return parse(values[0].decode("latin-1")) if len(values) == 1 else None


def begin(parent: Span | None, sampled: bool, invocation: str = "") -> Span:
    """A child of `parent`. Without one, the attempts at one `invocation` share a new trace."""
    span_id = f"{random.getrandbits(64) or 1:016x}"
    if parent:
        return Span(parent.trace_id, span_id, parent.sampled, parent.id)
    trace_id = token(invocation, size=16) if invocation else f"{random.getrandbits(128):032x}"
    return Span(trace_id, span_id, sampled)


def derived(parent: Span | None, *seed: str) -> Span:
    """Like `begin`, but the same for the same seed. A new trace follows from its first part."""
    if parent:
        return Span(parent.trace_id, token(*seed), parent.sampled, parent.id)
    return Span(token(seed[0], size=16), token(*seed), True)


def facts(own: Span | None, inherited: Span | None) -> dict[str, object]:
    """The fields of an invocation's record."""
    if own is None:
        return {"trace_id": inherited.trace_id} if inherited else {}
    ids = {"trace_id": own.trace_id, "span_id": own.id, "parent_span_id": own.parent_id}
    return {**ids, "sampled": own.sampled}


def head_with(span: Span, head: bytes) -> bytes:
    stale = _PARENT_LINE if span.parent_id else _CONTEXT_LINES
    return b"%btraceparent: %b\r\n" % (stale.sub(b"", head), span.traceparent.encode())


def headers_with(span: Span | None, headers: dict[str, str]) -> dict[str, str]:
    if span is None:
        return headers
    stale = HEADERS[:1] if span.parent_id else HEADERS[:2]
    kept = {name: value for name, value in headers.items() if name.lower() not in stale}
    return kept | {"traceparent": span.traceparent}
