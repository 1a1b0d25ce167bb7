"""Splits an instance's output into lines, by the marks that say which call printed what.

A mark holds until the next newline or mark. docs/reference/runtimes.md describes the format.
"""

import re
from typing import NamedTuple

SEPARATOR = b"\x1e"
# The first "] " ends a mark, even if the function's own text goes on as a mark would.
MARK = re.compile(
    rb"\x1e\[([!-~]{0,192}(?!(?<=\]) )"
    rb"(?: attempt=\d{1,9})?(?: trace=[0-9a-f]{32})?(?: dropped=\d{1,15})?)\] "
)
LONGEST_LINE = 16 << 10

_LONGEST_MARK = 300
# Nearly every line is whole, and has one mark or none.
_SIMPLE_LINE = re.compile(
    r"(?:\x1e\[([!-~]{0,192})(?: attempt=([0-9]{1,9}))?(?: trace=([0-9a-f]{32}))?\] )?([^\x1e]*)"
)


class Printed(NamedTuple):
    request_id: str
    attempt: int
    trace_id: str
    text: str
    dropped: int


class Splitter:
    def __init__(self) -> None:
        self._mark = b""
        # What may turn out to be the start of a mark.
        self._held = b""
        # By mark: when its unfinished line began, and the text so far.
        self._unfinished: dict[bytes, tuple[float, bytes]] = {}

    @property
    def waiting(self) -> bool:
        return bool(self._unfinished or self._held)

    def feed(self, data: bytes, now: float) -> list[Printed]:
        lines: list[Printed] = []
        *ended, rest = (self._held + data).split(b"\n")
        for segment in ended:
            if not (self._mark or self._unfinished) and len(segment) <= LONGEST_LINE:
                decoded = segment.removesuffix(b"\r").decode(errors="backslashreplace")
                if simple := _SIMPLE_LINE.fullmatch(decoded):
                    request_id, attempt, trace_id, said = simple.groups("")
                    lines.append(Printed(request_id, int(attempt or 0), trace_id, said, 0))
                    continue
            self._take(segment, now, lines)
            _, text = self._unfinished.pop(self._mark, (now, b""))
            lines.append(_printed(self._mark, text.removesuffix(b"\r")))
            self._mark = b""
        cut = rest.rfind(SEPARATOR, -_LONGEST_MARK)
        if cut < 0 or MARK.match(rest, cut):
            cut = len(rest)
        self._take(rest[:cut], now, lines)
        self._held = rest[cut:]
        return lines

    def give_up(self, begun_before: float) -> list[Printed]:
        """The lines that have waited too long for their newline."""
        lines: list[Printed] = []
        self._take(self._held, 0, lines)
        self._held = b""
        for mark, (begun, text) in list(self._unfinished.items()):
            if begun < begun_before:
                del self._unfinished[mark]
                lines.append(_printed(mark, text))
        return lines

    def _take(self, segment: bytes, now: float, lines: list[Printed]) -> None:
        first, *marked = MARK.split(segment)
        self._extend(first, now, lines)
        for mark, text in zip(marked[::2], marked[1::2], strict=True):
            self._mark = mark
            self._extend(text, now, lines)

    def _extend(self, more: bytes, now: float, lines: list[Printed]) -> None:
        if not more:
            return
        begun, text = self._unfinished.get(self._mark, (now, b""))
        text += more
        while len(text) > LONGEST_LINE:
            cut = _character_start(text, LONGEST_LINE)
            lines.append(_printed(self._mark, text[:cut]))
            text = text[cut:]
        self._unfinished[self._mark] = begun, text


def _character_start(text: bytes, near: int) -> int:
    return next((at for at in range(near, near - 4, -1) if text[at] & 0xC0 != 0x80), near)


def _printed(mark: bytes, text: bytes) -> Printed:
    request_id, *pairs = mark.decode().split(" ")
    facts = dict(pair.split("=") for pair in pairs)
    return Printed(
        request_id,
        int(facts.get("attempt", 0)),
        facts.get("trace", ""),
        text.decode(errors="backslashreplace"),
        int(facts.get("dropped", 0)),
    )
