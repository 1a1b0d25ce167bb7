"""Seeded faults: each kills one process, or freezes it for a while."""

import itertools
import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil

from benchmarks.chaos.saga_audit import Outage
from fissile.testing import Platform
from tests.support.nats import NatsCluster

VICTIMS = ("router", "nats", "instance", "executor", "controller")
# All of them at once, as when a container is killed. No survivor finishes what another began.
EVERYTHING = "everything"

# The longer one outlasts a lease and the acknowledgement wait.
_FREEZES = (1.0, 8.0)
_PAUSE = 1.0
# The faults get at most this many ahead of the publishers, or else wait for up to a minute.
_LEAD = 3
_LONGEST_WAIT = 60


class Faults:
    def __init__(
        self,
        platform: Platform,
        cluster: NatsCluster | None,
        seed: int,
        kills: Sequence[str],
        freezes: Sequence[str],
    ) -> None:
        self.done: Counter[str] = Counter()
        self.stop = threading.Event()
        self.outages: list[Outage] = []
        self._platform = platform
        self._cluster = cluster
        self._chance = random.Random(seed)
        self._plan = [("kill", each) for each in kills] + [("freeze", each) for each in freezes]
        self._chance.shuffle(self._plan)
        self._freezes = itertools.cycle(reversed(_FREEZES))
        self._step_began = time.monotonic()

    def progress(self) -> float:
        """Reaches 1 only after the last fault. Events flow just before each, and during it."""
        within = min(0.999, (time.monotonic() - self._step_began) / (_PAUSE * 1.5))
        return (self.done.total() + within) / len(self._plan)

    def run(self, sent: Callable[[], float]) -> None:
        """`sent` gives the share of the work that is under way, which a busy machine slows."""
        for number, (action, victim) in enumerate(self._plan):
            deadline = time.monotonic() + _LONGEST_WAIT
            while sent() < (number - _LEAD) / len(self._plan) and time.monotonic() < deadline:
                if self.stop.wait(0.05):
                    return
            if self.stop.wait(self._chance.uniform(0.5, 1) * _PAUSE):
                return
            began, seconds = time.time(), 0.0
            with suppress(psutil.NoSuchProcess):
                if victim == EVERYTHING:
                    self._kill_everything()
                elif action == "kill":
                    process, restart = self._choose(victim)
                    process.kill()
                    restart()
                else:
                    process, seconds = self._choose(victim)[0], next(self._freezes)
                    process.send_signal(signal.SIGSTOP)
                    time.sleep(seconds)
                    process.send_signal(signal.SIGCONT)
            self._platform.wait_ready()
            if self._cluster:
                self._cluster.wait_ready()
            if seconds == max(_FREEZES) or (action, victim) == ("kill", "nats"):
                self.outages.append((began, time.time()))
            self._step_began = time.monotonic()
            self.done[f"{action} {victim}"] += 1

    def _kill_everything(self) -> None:
        """Except the supervisor, which starts them again."""
        named = self._platform.pids()
        pids = {pid for name, pid in named.items() if name.startswith(VICTIMS)}
        servers = self._cluster.servers if self._cluster else []
        processes = [*map(psutil.Process, pids | {server.process.pid for server in servers})]
        for process in processes:
            process.kill()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                _wait_for_end(process)
        for server in servers:
            server.kill()
            server.start()

    def _choose(self, victim: str):
        if victim == "nats" and self._cluster:
            server = self._chance.choice(self._cluster.servers)
            return psutil.Process(server.process.pid), lambda: (server.kill(), server.start())
        while True:
            if victim == "instance":
                pids = self._platform.instance_pids()
            else:
                named = sorted(self._platform.pids().items())
                pids = [pid for name, pid in named if name.startswith(victim)]
            with suppress(psutil.NoSuchProcess, IndexError):
                process = psutil.Process(self._chance.choice(pids))
                return process, lambda: _wait_for_end(process)  # noqa: B023
            time.sleep(0.05)


def _wait_for_end(process: psutil.Process) -> None:
    while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.01)
