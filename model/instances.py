"""What runs: the records in the `instances` bucket, which only the executor writes."""

from typing import Any, Literal

from fissile.model.record import Record

# Part of the cause of an instance's end, on every back end.
OUT_OF_MEMORY = "out of memory"
# A function's condition, which is false once an instance of its revision has ended so.
WITHIN_MEMORY = "WithinMemory"
# Seconds that a kubelet is given to say why a container has ended.
KUBELET_DELAY = 5.0


class Instance(Record):
    id: str
    namespace: str
    environment: str
    # Routers use an instance only while it is ready.
    state: Literal["generic", "starting", "ready", "draining"]
    # `unix:/path` or `host:port`.
    address: str = ""
    # `namespace/name`, on Kubernetes.
    pod: str = ""
    # The runtime announces each call before it starts it, and declines one that comes too late.
    announces: bool = False
    function: str = ""
    version: str = ""
    revision: str = ""
    # The name of the router that asked for it, if one did.
    requested_by: str = ""
    created: float = 0
    # How long it took from being given its function to being ready.
    start_seconds: float = 0
    # What the executor needs to adopt it.
    workload: dict[str, Any] = {}

    @property
    def key(self) -> str:
        return f"{self.namespace}.{self.id}"
