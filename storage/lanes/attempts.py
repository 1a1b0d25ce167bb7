"""What has gone wrong with an event so far. An event that succeeds at once has no record."""

import re

from fissile.model.record import Record

LONGEST_ANSWER = 16 << 10
_QUOTED = 400
_FRAME = re.compile(r'^  File ".*\n(?:  .*\n)*', re.MULTILINE)


class Attempts(Record):
    """Kept in the `attempts` bucket, under `attempts_key`, until the event is settled."""

    # Attempts that the function answered badly or that timed out.
    spent: int = 0
    # Times that an instance died under the event.
    crashes: int = 0
    # Failures that the bus, or another event in its batch or its instance, may have caused.
    shared: int = 0
    # Times that the function asked for a later try.
    postponed: int = 0
    # The last answer: its status (0 if there was none) and the start of its body.
    status: int = 0
    answer: bytes = b""
    # What went wrong last, in one line.
    problem: str = ""
    # Unix time before which it is not tried again.
    retry_at: float = 0
    # Once set, the event is never run again: it is on its way to the dead letters for this reason.
    verdict: str = ""

    @property
    def count(self) -> int:
        return self.spent + self.crashes + self.shared + self.postponed

    @property
    def explanation(self) -> str:
        """The problem, with a Python traceback's exception, or else the answer's last line."""
        text = self.answer.decode(errors="replace").strip()
        detail = text.rpartition("\n")[2][-_QUOTED:]
        if frames := list(_FRAME.finditer(text)):
            detail = " ".join(text[frames[-1].end() :].split())[:_QUOTED] or detail
        return self.problem if detail in self.problem else f"{self.problem}: {detail}"


def attempts_key(invocation: str, redrives: int) -> str:
    return f"{invocation}.{redrives}"
