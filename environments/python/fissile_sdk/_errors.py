"""What a function raises to say what should become of its event."""

import math

from ._durations import Duration, seconds

_LONGEST_RETRY = 7 * 86_400


class Outcome(Exception):
    """The runtime answers with `status`, `headers` and `body`, and prints no traceback."""

    def __init__(self, message: str, status: int, headers: dict[str, str]) -> None:
        super().__init__(message)
        self.status = status
        self.headers = {"Content-Type": "text/plain; charset=utf-8"} | headers
        self.body = message.encode(errors="replace")


class Reject(Outcome):
    """The event becomes a dead letter at once, with this reason. A direct caller gets 422."""

    def __init__(self, reason: object = "rejected") -> None:
        self.reason = str(reason)
        super().__init__(self.reason, 422, {"X-Fissile-Reject": "1"})


class RetryAfter(Outcome):
    """The event is tried again after this long, and no attempt is spent. A caller gets 503."""

    def __init__(self, duration: Duration, reason: str = "") -> None:
        self.seconds = seconds(duration, "RetryAfter")
        if self.seconds > _LONGEST_RETRY:
            raise ValueError("RetryAfter waits at most 7d; for longer, submit with delay=")
        headers = {
            # HTTP counts whole seconds here.
            "Retry-After": str(math.ceil(self.seconds)),
            "X-Fissile-Retry-After": f"{self.seconds:.3f}s",
        }
        super().__init__(reason or f"try again in {self.seconds:g} s", 503, headers)
