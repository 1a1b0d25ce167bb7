"""Bounds the bytes of events, answers and async bodies that one router worker holds."""

import asyncio
from collections.abc import Callable
from typing import Literal

DEFAULT_SIZE = 256 << 20
# A body up to this size is not counted, so that small work goes on whatever large work holds.
SMALL = 64 << 10

# How full each user may make the budget. Lanes can wait, so they stop first. A function that
# publishes is already running, so it is refused last.
LANES, CALLERS, FUNCTIONS = 0.5, 0.75, 1.0

Purpose = Literal["body", "answer"]


class Budget:
    """One body and one answer at a time may go beyond it, so that waiting cannot deadlock.

    They take turns apart, because a loaded body may wait for an instance that is answering.
    """

    def __init__(self, size: int = DEFAULT_SIZE) -> None:
        self.size = size
        # Without what the overdrafts hold.
        self.used = 0
        self.overdrafts: dict[Purpose, Reservation] = {}
        # Oldest first: the size that each wants, and whom to tell.
        self.waiting: dict[Reservation, tuple[int, Callable[[], None]]] = {}

    def has_room(self, size: int, share: float) -> bool:
        return self.used + size <= self.size * share

    def serve_waiting(self) -> None:
        for reservation, (size, on_granted) in list(self.waiting.items()):
            if reservation.grow_or_overdraw(size):
                del self.waiting[reservation]
                asyncio.get_running_loop().call_soon(on_granted)


class Reservation:
    def __init__(self, budget: Budget, share: float = LANES, purpose: Purpose = "body") -> None:
        self._purpose = purpose
        self.size = 0
        self._budget = budget
        self._share = share

    @property
    def is_overdraft(self) -> bool:
        return self._budget.overdrafts.get(self._purpose) is self

    def resize(self, size: int) -> None:
        """For bytes that are here already, so it cannot fail."""
        shrinks = size < self.size
        if not self.is_overdraft:
            self._budget.used += size - self.size
        self.size = size
        if shrinks and self._budget.waiting:
            self._budget.serve_waiting()

    def try_grow(self, size: int) -> bool:
        if not (self.is_overdraft or self._budget.has_room(size - self.size, self._share)):
            return False
        self.resize(size)
        return True

    def grow_or_overdraw(self, size: int) -> bool:
        if self.try_grow(size):
            return True
        if self._purpose in self._budget.overdrafts:
            return False
        self._budget.used -= self.size
        self._budget.overdrafts[self._purpose], self.size = self, size
        return True

    def request(self, size: int, on_granted: Callable[[], None]) -> bool:
        """Whether it has grown to `size` now. If not, `on_granted` is called when it has."""
        if self not in self._budget.waiting and self.grow_or_overdraw(size):
            return True
        self._budget.waiting[self] = (size, on_granted)
        return False

    async def grow(self, size: int) -> None:
        granted = asyncio.Event()
        if not self.request(size, granted.set):
            await granted.wait()

    def release(self) -> None:
        self._budget.waiting.pop(self, None)
        if self.is_overdraft:
            del self._budget.overdrafts[self._purpose]
            self.size = 0
            self._budget.serve_waiting()
        else:
            self.resize(0)
