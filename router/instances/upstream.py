"""An instance as one router sees it."""

from collections import deque
from collections.abc import Sequence
from typing import Protocol

from fissile.model.instances import Instance
from fissile.model.plans import Revision
from fissile.router.instances.call import Call


class UpstreamSlot(Protocol):
    calls: deque[Call | None]

    def retire(self) -> None: ...


class Upstream:
    def __init__(self, instance: Instance, revision: Revision) -> None:
        self.instance = instance
        self.revision = revision
        self.is_local = instance.address.startswith("unix:")
        # Requeueing a sent call needs a shared clock, and bytes that arrive as they are written.
        self.supports_pipelining = instance.announces and self.is_local
        self.slots: Sequence[UpstreamSlot] = ()
        # Its WebSockets, open or opening.
        self.sockets: set[object] = set()
        # No more calls start here.
        self.retired = False
        # Why the executor should end it, once this router's calls have left it.
        self.abandoned = ""
        # The executor has been told that.
        self.reported = False

    @property
    def busy(self) -> bool:
        return bool(self.sockets) or any(any(slot.calls) for slot in self.slots)
