"""A queue of keys that need work. A key waits in it once, however often it is added."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from weakref import WeakValueDictionary

from fissile.model.errors import Conflict, FissileError, Unavailable
from fissile.service.backoff import Backoff

log = logging.getLogger(__name__)

Handler = Callable[[str], Awaitable[object]]


class WorkQueue:
    """Most users need `add` and `run`. The rest is for those that batch or order the work."""

    def __init__(
        self,
        purpose: str,
        *,
        batch_size: int = 32,
        first_pause: float = 0.05,
        longest_pause: float = 5.0,
    ) -> None:
        """`purpose` completes the log line "could not ... KEY"."""
        self._purpose = purpose
        self._batch_size = batch_size
        self._backoff = partial(Backoff, first_pause, longest_pause)
        # Oldest first.
        self._keys: dict[str, None] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        # The backoff and the last logged error of each key that is failing.
        self._failures: dict[str, tuple[Backoff, str]] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._wake = asyncio.Event()
        # Set once all that was added before `run` has been tried, or an outage got in the way.
        self.caught_up = asyncio.Event()

    @property
    def empty(self) -> bool:
        """Whether no key is due now."""
        return not self._keys

    def add(self, *keys: str) -> None:
        self._keys.update(dict.fromkeys(keys))
        self._wake.set()

    def add_later(self, key: str, seconds: float) -> None:
        """Of several such calls for a key, the earliest time counts."""
        loop, timer = asyncio.get_running_loop(), self._timers.get(key)
        if timer and timer.when() <= loop.time() + seconds:
            return
        if timer:
            timer.cancel()
        self._timers[key] = loop.call_later(seconds, self._due, key)

    def hurry(self) -> None:
        """Makes every delayed key due now."""
        self.add(*self._timers)

    def remove(self, key: str) -> bool:
        """Whether the key was waiting, for now or for later."""
        waiting = key in self._keys or key in self._timers
        self._keys.pop(key, None)
        if timer := self._timers.pop(key, None):
            timer.cancel()
        return waiting

    async def run(self, handle: Handler) -> None:
        """Handles keys as they come, for ever."""
        await self.run_batches(partial(self.process_all, handle=handle))

    async def run_batches(self, work: Callable[[list[str]], Awaitable[None]]) -> None:
        async def step() -> None:
            with self.batch() as keys:
                await work(keys)

        await self.run_steps(step)

    async def run_steps(self, step: Callable[[], Awaitable[None]]) -> None:
        """Calls `step`, which takes a `batch`, while keys are due. Its failure pauses them all."""
        backoff = self._backoff(jitter=0.5)
        try:
            while True:
                while self.empty:
                    self.caught_up.set()
                    self._wake.clear()
                    await self._wake.wait()
                try:
                    await step()
                    backoff.reset()
                except FissileError as error:
                    level = logging.DEBUG if isinstance(error, Unavailable) else logging.WARNING
                    log.log(level, "could not %s what changed: %s", self._purpose, error)
                    self.caught_up.set()
                    await backoff.sleep(error)
        finally:
            for timer in self._timers.values():
                timer.cancel()
            self._timers.clear()

    @contextmanager
    def batch(self) -> Iterator[list[str]]:
        """Takes the oldest keys, and puts them back if the block fails or is cancelled."""
        keys = list(islice(self._keys, self._batch_size))
        for key in keys:
            del self._keys[key]
        try:
            yield keys
        except BaseException:
            self.add(*keys)
            raise

    async def process(self, key: str, handle: Handler) -> None:
        """Handles a key now, after any other handling of it. A failure is raised, and retried."""
        async with self._locks.setdefault(key, asyncio.Lock()):
            try:
                await handle(key)
            except Exception as error:
                self._retry(key, error)
                raise
            self._failures.pop(key, None)

    async def process_all(self, keys: Iterable[str], handle: Handler) -> None:
        """Side by side. It raises only for an outage, so that one bad key holds up no other."""
        attempts = [self.process(key, handle) for key in keys]
        for outcome in await asyncio.gather(*attempts, return_exceptions=True):
            if isinstance(outcome, Unavailable):
                raise outcome

    def _retry(self, key: str, error: Exception) -> None:
        backoff, logged = self._failures.get(key) or (self._backoff(), None)
        if logged != str(error) and not isinstance(error, Conflict | Unavailable):
            unexpected = not isinstance(error, FissileError)
            log.warning("could not %s %s: %s", self._purpose, key, error, exc_info=unexpected)
        self._failures[key] = (backoff, str(error))
        self.add_later(key, backoff.next())

    def _due(self, key: str) -> None:
        del self._timers[key]
        self.add(key)
