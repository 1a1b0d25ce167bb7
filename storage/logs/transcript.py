"""Turns what one instance prints into lines of its function's log."""

from fissile.bus.jetstream import SECOND
from fissile.storage.logs.lines import Line, Origin
from fissile.storage.logs.marks import Printed, Splitter

# Seconds for which a line waits for its newline.
PARTIAL_LINE_WAIT = 0.5


class Transcript:
    """No two of its lines have the same time, so a time also says where to go on from."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.splitter = Splitter()
        self._latest = 0

    def add(self, data: bytes, time_ns: int) -> list[Line]:
        self._latest = max(self._latest, time_ns - 1)
        return self._lines(self.splitter.feed(data, time_ns / SECOND))

    def give_up(self, begun_before: float = float("inf")) -> list[Line]:
        return self._lines(self.splitter.give_up(begun_before))

    def _lines(self, printed: list[Printed]) -> list[Line]:
        first, self._latest = self._latest + 1, self._latest + len(printed)
        return [Line._make((at, *self.origin, *one)) for at, one in enumerate(printed, first)]
