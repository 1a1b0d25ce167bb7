"""Holds one instance's output to a rate, and says in that output how much it dropped.

It works on whole reads, so a flood costs little more than counting its newlines.
"""

from fissile.storage.logs.marks import MARK, SEPARATOR

# Bytes a second.
DEFAULT_RATE = 256 << 10
BURST_SECONDS = 8

# What a line costs besides its text, so that a flood of empty lines is a flood too.
_LINE_COST = 64
# Once over the limit, everything is dropped for this long: so one notice a second at most.
_CLOSED_SECONDS = 1.0


class Limiter:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._allowance = float(rate * BURST_SECONDS)
        self._counted_at = 0.0
        # While it drops: the time at which `notice` is due.
        self.reopens: float | None = None
        self._line_open = False
        self._dropping_line = False
        self._lines = 0
        self._mark = b""
        self._cause = ""

    def admit(self, data: bytes, now: float, *, room: bool = True) -> bytes:
        """What may pass of `data`. Without `room` for it further on, nothing does."""
        earned = max(now - self._counted_at, 0) * self._rate
        self._allowance = min(self._allowance + earned, self._rate * BURST_SECONDS)
        self._counted_at = max(now, self._counted_at)
        passed = self.notice() if room and self.reopens is not None and now >= self.reopens else b""
        if self.reopens is None:
            data = self._without_dropped_line(data)
            size = self._afford(data) if room else 0
            if self._line_open and data[:1] == b"\n":
                size = max(size, 1)
            if size:
                self._line_open = data[size - 1] != ord("\n")
            passed, data = passed + data[:size], data[size:]
            if data:
                passed += self._close(now, room)
        if data:
            self._drop(data)
        return passed

    def notice(self) -> bytes:
        """Ends the dropping, if there is any, with a line that says what it cost."""
        if self.reopens is None:
            return b""
        mark, lines = self._mark, self._lines
        self.reopens, self._mark, self._lines = None, b"", 0
        text = dropped_text(lines, self._cause).encode()
        return b"%b[%b dropped=%d] %b\n" % (SEPARATOR, mark, lines, text)

    def _afford(self, data: bytes) -> int:
        """Spends the allowance on as many whole lines as it covers, and returns their size."""
        size, cost = len(data), len(data) + _LINE_COST * data.count(b"\n")
        if cost > self._allowance:
            size = cost = 0
            while end := data.find(b"\n", size) + 1:
                if (more := cost + end - size + _LINE_COST) > self._allowance:
                    break
                size, cost = end, more
        self._allowance -= cost
        return size

    def _close(self, now: float, room: bool) -> bytes:
        self.reopens = now + _CLOSED_SECONDS
        self._cause = (
            f"this instance printed more than {self._rate / 1024:g} KiB a second; "
            "print less, or raise FISSILE_LOG_RATE"
            if room
            else "the executor was not there to take them"
        )
        was_open, self._line_open = self._line_open, False
        return b"\n" if was_open else b""

    def _drop(self, data: bytes) -> None:
        self._lines += data.count(b"\n", 0, -1) + (not self._dropping_line)
        self._dropping_line = not data.endswith(b"\n")
        if not self._mark and (found := MARK.search(data)):
            self._mark = found[1].partition(b" dropped=")[0]

    def _without_dropped_line(self, data: bytes) -> bytes:
        if not self._dropping_line:
            return data
        rest, newline, _ = data.partition(b"\n")
        if (mark := rest.find(SEPARATOR)) >= 0:
            self._dropping_line = False
            return data[mark:]
        self._dropping_line = not newline
        return data[len(rest) + 1 :]


def dropped_text(lines: int, cause: str) -> str:
    return f"[fissile dropped {lines} {'line' if lines == 1 else 'lines'}: {cause}]"
