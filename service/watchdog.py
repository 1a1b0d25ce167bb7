"""Tells a process that hangs from one that is only slow. Time and usage are passed in."""

from collections.abc import Callable

from pydantic import BaseModel, field_validator

from fissile.service.usage import Usage

# Seconds between a process's signs of life.
HEARTBEAT = 2.0
# Imports come before the first, and take this many times longer on an emulated processor.
_SLOWEST_START = 20


class WatchdogSettings(BaseModel):
    # Seconds without a heartbeat before a process is replaced: at least 6, or 0 for never.
    hang_timeout: float = 20

    @field_validator("hang_timeout")
    @classmethod
    def _spans_heartbeats(cls, seconds: float) -> float:
        if seconds and not seconds >= 3 * HEARTBEAT:
            raise ValueError(f"must be 0, or at least {3 * HEARTBEAT:g} seconds")
        return seconds


class Watchdog:
    """It counts only the silent time in which the process could have given a sign of life."""

    def __init__(self, timeout: float, now: float) -> None:
        self._timeout = timeout
        self._silence = 0.0
        self._heard_at = self._checked_at = now
        self._cpu: float | None = None
        self._started = False

    @property
    def suspects(self) -> bool:
        return 0 < self._timeout < 2 * self._silence

    def heard(self, now: float) -> None:
        self._silence, self._heard_at, self._cpu = 0.0, now, None
        self._started = True

    def hangs(self, now: float, measure: Callable[[], Usage]) -> bool:
        """To be asked at least once for each heartbeat."""
        # A longer gap means that the watcher was frozen too, or that the machine slept.
        passed, self._checked_at = min(now - self._checked_at, HEARTBEAT), now
        if not self._timeout or now - self._heard_at < 1.25 * HEARTBEAT:
            self._silence += passed
            return False
        usage, before, silence = measure(), self._cpu, self._silence
        self._cpu = usage.cpu
        if usage.runnable or usage.blocked:
            # The wait for a processor or a disk is not its fault. An endless loop is.
            passed = 0 if before is None else min(passed, max(usage.cpu - before, 0))
            if not self._started:
                passed /= _SLOWEST_START
        self._silence += passed
        # True only once, since the kill that follows takes a moment.
        return silence < self._timeout <= self._silence
