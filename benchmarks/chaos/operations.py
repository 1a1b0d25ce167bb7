"""An operator who updates, pauses and replays while the faults go on."""

import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from subprocess import TimeoutExpired

from fissile.client import Client
from fissile.model.errors import FissileError
from fissile.testing import Platform

_TRIGGER = "MessageQueueTrigger"
_LONGEST_OUTAGE = 300


class Operator:
    def __init__(self, platform: Platform, seed: int) -> None:
        self.done: Counter[str] = Counter()
        self.stop = threading.Event()
        self._platform = platform
        self._client = Client(platform.api, platform.token)
        self._chance = random.Random(f"{seed} operator")

    def run(self) -> None:
        """Each action is done at least once, even if outages delay it past the last fault."""
        for action in itertools.cycle((self.replay, self.update, self.pause, self.reconfigure)):
            if self.stop.wait(self._chance.uniform(0.5, 1.5)) and self.done[action.__name__]:
                return
            action()
            self.done[action.__name__] += 1

    def update(self) -> None:
        """A new revision, so every instance is replaced."""
        variables = ("--env-var", f"JOURNAL={self._platform.folder / 'journal'}")
        variables += ("--env-var", f"RELEASE={self.done['update']}")
        _persist(lambda: self._platform.cli("fn", "update", "--name", "chaos", *variables))

    def pause(self) -> None:
        trigger = self._chance.choice(("plain", "ordered", "batched"))
        self._patch(trigger, paused=True)
        self.stop.wait(0.5)
        self._patch(trigger, paused=False)

    def reconfigure(self) -> None:
        """A limit moves the trigger from all routers to one, and its removal moves it back."""
        self._patch("plain", maxConcurrency=None if self.done["reconfigure"] % 2 else 16)
        self._patch("batched", batchSize=self._chance.choice((5, 10, 20)))

    def replay(self) -> None:
        _persist(lambda: self._client.replay("replayed", "5s"))

    def _patch(self, trigger: str, **spec: object) -> None:
        _persist(lambda: self._client.patch(_TRIGGER, trigger, {"spec": spec}))


def _persist(command: Callable[[], object]) -> None:
    """The controller and the bus are among the victims."""
    deadline = time.monotonic() + _LONGEST_OUTAGE
    while True:
        try:
            command()
            return
        except (FissileError, AssertionError, TimeoutExpired):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
