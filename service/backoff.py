"""Exponential backoff."""

import asyncio
import random
from dataclasses import dataclass

from fissile.model.errors import Unavailable


def doubled(first: float, longest: float, times: int) -> float:
    return min(first * 2.0 ** min(times, 64), longest)


@dataclass
class Backoff:
    """Pauses that double from `first` to `longest` seconds while failures go on."""

    first: float = 0.1
    longest: float = 5.0
    # Up to this share of a pause is left out at random, so that clients do not retry together.
    jitter: float = 0.0
    # How many failures in a row cost no pause.
    free: int = 0
    failures: int = 0
    _until: float = 0.0

    def reset(self) -> None:
        self.failures, self._until = 0, 0.0

    def next(self) -> float:
        """Counts a failure, and returns the pause that follows it."""
        self.failures += 1
        if self.failures <= self.free:
            return 0.0
        pause = doubled(self.first, self.longest, self.failures - self.free - 1)
        return pause * (1 - self.jitter * random.random())

    async def sleep(self, error: Exception | None = None) -> None:
        """Waits out the next pause, or longer if the error asks for that."""
        asked = error.retry_after if isinstance(error, Unavailable) else 0
        await asyncio.sleep(max(asked, self.next()))

    def failed(self, now: float) -> None:
        """For a caller that does not sleep, but asks for `remaining`."""
        # Attempts that started together fail together, and that is one failure.
        if now < self._until:
            return
        if now > self._until + 10 * self.longest:
            self.reset()
        self._until = now + self.next()

    def remaining(self, now: float) -> float:
        return max(self._until - now, 0.0)
