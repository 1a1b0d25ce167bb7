"""1,000 functions called at once from cold, also with the executor held to a fifth of a core."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from benchmarks.load import all_at_once
from benchmarks.rig import Figure, deploy_many, running_fissile

FUNCTIONS = 1000
_PERIOD = 0.1


@contextmanager
def throttled(pid: int, share: float) -> Iterator[None]:
    """Lets a process run for a share of each 100 ms, as a container's CPU limit does."""
    done = threading.Event()

    def alternate() -> None:
        while not done.wait(_PERIOD * share):
            os.kill(pid, signal.SIGSTOP)
            done.wait(_PERIOD * (1 - share))
            os.kill(pid, signal.SIGCONT)

    thread = threading.Thread(target=alternate)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def measure() -> Iterator[Figure]:
    for name, share in (
        (f"{FUNCTIONS:,} cold functions at once, s", None),
        ("  with the executor on a fifth of a core", 0.2),
    ):
        with running_fissile() as platform:
            urls = deploy_many(platform, "woken", FUNCTIONS)
            with throttled(platform.pids()["executor"], share) if share else nullcontext():
                yield Figure(name, [all_at_once(urls)])
