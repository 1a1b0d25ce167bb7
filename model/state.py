"""Keyed state: its limits and errors, and what a row of changes does to one key."""

import json
import math
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from fissile.model.errors import FissileError, Invalid, NotFound, TooLarge

# Among an instance's volumes. No namespace starts with a dot, so no secret is placed there.
STATE_TOKEN = "secrets/.state/token"

LONGEST_KEY = 256
LONGEST_SCOPE = 1024
LARGEST_PAGE = 1000
# One message of the bus holds a value together with its receipts.
LARGEST_VALUE = 960 << 10
# Longer text is no number that `add` works with.
LONGEST_NUMBER = 64


class StateError(FissileError):
    """One that Fission's API has a code of its own for."""

    code: ClassVar[str]


class VersionConflict(StateError):
    status = 412
    code = "version_conflict"


class TooManyKeys(StateError):
    status = 429
    code = "quota_keys"


class NotANumber(StateError):
    status = 409
    code = "not_a_number"


class EventSettled(StateError):
    status = 409
    code = "event_settled"


@dataclass(slots=True)
class Event:
    """The event that a call handles, and the message that keeps it pending."""

    # What its changes are applied once for: its invocation, a run's step, or a call that it makes.
    scope: str
    invocation: str
    stream: str
    consumer: str
    sequence: int
    # Unix time at which it was first stored.
    accepted: float
    # Whether every run of it has that very time. An async call may be stored twice.
    timed: bool
    # For a step: its run, as NAMESPACE:NAME.
    run: str = ""


@dataclass(slots=True)
class Receipt:
    """Proof that a change has been applied, and what came of it."""

    id: str
    # What may still repeat the change; see `storage/state/receipts.py`.
    holder: str
    value: bytes
    version: int = 0


@dataclass(slots=True)
class Entry:
    """The last message of a key."""

    # Its sequence. 0 if there is none.
    version: int = 0
    # None in a deletion's marker, and in a reservation.
    value: bytes | None = None
    # Unix time. 0 is never.
    expires: float = 0.0
    # It holds a place within `maxKeys` for a value that is on its way.
    reserved: bool = False
    # No event that was accepted after this time has changed the key...
    newest: float = 0.0
    # ...unless it changed an entry that has been removed since.
    partial: bool = True
    # Of the changes that made it. They are stored on their own before it is replaced.
    receipts: list[Receipt] = field(default_factory=list)

    def value_at(self, now: float) -> bytes | None:
        return None if 0 < self.expires <= now else self.value

    def may_have_seen(self, event: Event) -> bool:
        """False is proof that the event has not changed the key, and costs no request."""
        return self.partial or not event.timed or event.accepted <= self.newest


@dataclass(slots=True)
class Outcome:
    value: bytes
    # 0 for the version that is about to be written.
    version: int = 0
    # An earlier run of the event made the change.
    repeat: bool = False


@dataclass(slots=True)
class Change:
    kind: Literal["set", "add", "delete"]
    # The new value, or the number to add.
    value: bytes = b""
    # Only at this version. 0 is while the key is absent.
    expect: int | None = None
    # Seconds. 0 is for ever, and None leaves the key's expiry as it is.
    ttl: float | None = 0.0
    max_keys: int = 0
    # With an id, it is applied once. A later change with that id gets the first outcome.
    id: str = ""
    event: Event | None = None
    holder: str = ""
    # Whether a repeat is to be told the value, which only `add` and `update` need.
    returns_value: bool = False


def check_key(key: str) -> str:
    try:
        size = len(key.encode())
    except UnicodeEncodeError:
        raise Invalid("a key must be UTF-8 text") from None
    if not 0 < size <= LONGEST_KEY:
        raise Invalid(f"a key has 1 to {LONGEST_KEY} bytes, and this one has {size}")
    return key


def check_value(value: bytes, max_value_bytes: int) -> bytes:
    if len(value) > (most := min(max_value_bytes, LARGEST_VALUE)):
        fix = "raise --state-max-value-bytes" if most < LARGEST_VALUE else "split it"
        raise TooLarge(f"the value has {len(value)} bytes, and may have {most}; {fix}")
    return value


def no_key(key: str) -> NotFound:
    return NotFound(f"no key {key!r}")


def number(text: bytes) -> int | float | None:
    """None unless it is a JSON number."""
    if len(text) > LONGEST_NUMBER:
        return None
    if text.isdigit():
        return int(text)
    try:
        found = json.loads(text)
    except ValueError:
        return None
    return found if type(found) in (int, float) and math.isfinite(found) else None


def apply(
    entry: Entry, changes: list[Change], earlier: dict[str, Receipt], room: bool, now: float
) -> tuple[Entry | None, list[Outcome | FissileError]]:
    """The entry to write in place of `entry`, if any, and what comes of each change then.

    `earlier` has the receipts of those that were applied before, and `room` says whether the
    key may be created.
    """
    value = entry.value_at(now)
    version: int | None = 0 if value is None else entry.version
    expires = 0.0 if value is None else entry.expires
    newest, changed = entry.newest, False
    receipts: dict[str, Receipt] = {}
    outcomes: list[Outcome | FissileError] = []
    for change in changes:
        if receipt := earlier.get(change.id) or receipts.get(change.id):
            outcomes.append(Outcome(receipt.value, receipt.version, repeat=True))
            continue
        try:
            after = _changed(value, version, change, room)
        except StateError as error:
            outcomes.append(error)
            continue
        outcomes.append(Outcome(after or b""))
        # A deletion that found nothing needs its receipt too, or its repeat would delete more.
        if after is None and value is None and not change.id:
            continue
        changed, value, version = True, after, 0 if after is None else None
        if after is None:
            expires = 0.0
        elif change.ttl is not None:
            expires = change.ttl and now + change.ttl
        if change.id:
            kept = after if after and change.returns_value else b""
            receipts[change.id] = Receipt(change.id, change.holder, kept)
            newest = max(newest, change.event.accepted if change.event else 0.0)
    if not changed:
        return None, outcomes
    expires = now if value is None else expires
    return Entry(0, value, expires, False, newest, entry.partial, [*receipts.values()]), outcomes


def _changed(value: bytes | None, version: int | None, change: Change, room: bool) -> bytes | None:
    if change.expect is not None and change.expect != version:
        found = "absent" if value is None else "at another version"
        raise VersionConflict(f"the key is {found}; read it again")
    if change.kind == "delete":
        return None
    if value is None and not room:
        raise TooManyKeys(
            f"the keyspace has its {change.max_keys} keys; delete some, or raise --state-max-keys"
        )
    if change.kind == "set":
        return change.value
    old = 0 if value is None else number(value)
    if old is None:
        raise NotANumber("the key's value is not a number; set it to one, or delete it")
    total = repr(old + (number(change.value) or 0)).encode()
    if number(total) is None:
        raise NotANumber(f"the sum is infinite, or has over {LONGEST_NUMBER} digits")
    return total
