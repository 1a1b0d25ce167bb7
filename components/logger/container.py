"""Turns the entries of one container's log files into lines of its function's log."""

import re
from datetime import datetime
from functools import lru_cache

from fissile.bus.jetstream import SECOND
from fissile.storage.logs.limiter import Limiter
from fissile.storage.logs.lines import Line, Origin
from fissile.storage.logs.transcript import PARTIAL_LINE_WAIT, Transcript

# As CRI runtimes write it: time, stream, and F for the end of a line or P for a part of one.
_ENTRY = re.compile(
    rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[-+]\d\d:\d\d) (stdout|stderr) "
    rb"([FP])\S* ?"
)
_LONGEST_JOINED = 1 << 20


class ContainerLog:
    """Entries are limited by their own times, so catching up is not taken for a flood."""

    def __init__(self, origin: Origin, rate: int, stored_until: int) -> None:
        """Lines up to the time `stored_until` are on the bus from an earlier logger."""
        # Whether any entry has had the expected form.
        self.understood = False
        self._transcript = Transcript(origin)
        self._limiter = Limiter(rate)
        self._stored_until = stored_until
        # By stream, since the other's entries may come between the parts of a line.
        self._parts: dict[bytes, bytes] = {}

    def add(self, entries: list[bytes]) -> list[Line]:
        lines: list[Line] = []
        for entry in entries:
            found = _ENTRY.match(entry)
            seconds = _seconds(found[1] + found[3]) if found else None
            if found is None or seconds is None:
                continue
            self.understood = True
            time_ns = seconds * SECOND + int((found[2] or b"").ljust(9, b"0"))
            text = self._parts.pop(found[4], b"") + entry[found.end() :]
            if found[5] == b"P" and len(text) < _LONGEST_JOINED:
                self._parts[found[4]] = text
            elif time_ns > self._stored_until:
                lines += self._admit(text + b"\n", time_ns)
        return lines

    def note(self, text: str, time_ns: int) -> list[Line]:
        """A line of our own, which no flood may crowd out."""
        if time_ns <= self._stored_until:
            return []
        return self._transcript.give_up() + self._transcript.add(f"{text}\n".encode(), time_ns)

    def idle(self, time_ns: int) -> list[Line]:
        """What is due although nothing more was printed."""
        return self._admit(b"", time_ns) + self._transcript.give_up(
            time_ns / SECOND - PARTIAL_LINE_WAIT
        )

    def end(self, time_ns: int) -> list[Line]:
        rest = self._limiter.notice() + b"".join(text + b"\n" for text in self._parts.values())
        return self._transcript.add(rest, time_ns) + self._transcript.give_up()

    def _admit(self, data: bytes, time_ns: int) -> list[Line]:
        passed = self._limiter.admit(data, time_ns / SECOND)
        return self._transcript.add(passed, time_ns) if passed else []


@lru_cache(maxsize=64)
def _seconds(moment: bytes) -> int | None:
    try:
        seconds = int(datetime.fromisoformat(moment.decode()).timestamp())
    except ValueError:
        return None
    return seconds if 0 <= seconds < 2**63 // SECOND else None
