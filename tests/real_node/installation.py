"""The chart on the real node, whose processor is emulated and slow."""

import time

from tests.kubernetes.installed.support import KINDS
from tests.support.kubernetes.installation import NAMESPACES, Installation

PATIENCE = 1200
# Probes at the chart's own rates would keep the guest busy, and time out when the machine is.
SELDOM = [
    f"probes.{kind}.{timing}={seconds}"
    for kind, period in {"startup": 10, "readiness": 20, "liveness": 120}.items()
    for timing, seconds in {"periodSeconds": period, "timeoutSeconds": 60}.items()
]
SLOW = f"--specializationtimeout={PATIENCE}", f"--fntimeout={PATIENCE}"
# No test here needs these.
FEWER = [f"{name}.replicas=0" for name in ("bridge", "kubewatcher")]


class OnNode(Installation):
    patience = PATIENCE

    def __init__(self, node, folder):
        super().__init__(node, folder)
        self.host = "127.0.0.1"
        self.api_port, self.router_port = node.ports["api"], node.ports["router"]

    def install(self, *values):
        self.cluster.add_volume()
        return super().install(f"router.publicUrl={self.router}", *values)

    def is_installed(self):
        return not self.cluster.helm(
            "status", "--namespace=fission", "fissile", check=False
        ).returncode

    def add_environment(self, language, *flags):
        """With no warm pool, whose next pod would take the processor from the test."""
        self.cli(
            "env",
            "create",
            f"--name={language}",
            f"--image=fission/{language}-env",
            "--poolsize=0",
            *flags,
        )

    def deploy(self, name, code, *flags):
        super().deploy(name, code, *SLOW, *flags)

    def clear(self):
        self.cluster.kubectl("delete", "--namespace=default", "--all", ",".join(KINDS))
        patiently(lambda: not any(map(self.pods, NAMESPACES[1:])))


def patiently(condition):
    """Like `eventually`, but it asks too seldom to slow the node."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {PATIENCE} s"
        time.sleep(2)
    return value
