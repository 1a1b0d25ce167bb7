"""Holds a pod's `preStop` hook until routers have left the pod.

A kubelet ignores a shorter grace period while a hook runs, so a sleep could not be cut short.
"""

import threading
import time

from fissile.kube.pods.contract import PRE_STOP_SECONDS


class Drain:
    def __init__(self) -> None:
        self._drained = threading.Event()

    def wait(self) -> None:
        # The pod's Service needs this long to drop it, whatever the routers say.
        time.sleep(PRE_STOP_SECONDS)
        self._drained.wait()

    def finish(self) -> None:
        self._drained.set()
