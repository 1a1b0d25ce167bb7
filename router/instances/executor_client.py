"""All that a router tells the executor: which instances it wants, uses and has abandoned."""

import asyncio
from collections.abc import Callable

from fissile.bus.bus import Bus
from fissile.bus.events.instances import (
    REQUEST_LIFETIME,
    InstanceAbandoned,
    SpecializeRequested,
    Tapped,
)
from fissile.model.plans import Revision
from fissile.router.instances.upstream import Upstream

# A load that wavers lowers or withdraws its request no more often than this.
_LOWER_AFTER = 0.1
_TAP_INTERVAL = 0.5


class InstanceRequest:
    """One pool's request for instances. The bus keeps it, so only changes are sent."""

    def __init__(self, bus: Bus) -> None:
        self.wanted = 0
        self._bus = bus
        self._revision: Revision | None = None
        self._sent_at = 0.0
        self._used_up = False

    def want(self, revision: Revision, wanted: int, now: float) -> None:
        """`wanted` counts the instances in all, and is 0 if the pool needs no more."""
        age = now - self._sent_at
        if (
            wanted > self.wanted
            or (wanted < self.wanted and age > _LOWER_AFTER)
            or (wanted and (self._used_up or age > REQUEST_LIFETIME / 2))
        ):
            self._revision, self._sent_at = revision, now
            self._send(wanted)

    def instance_lost(self) -> None:
        """The executor may count the request as met, so the next `want` is sent as a new one."""
        self._used_up = True

    def withdraw(self) -> None:
        if self.wanted:
            self._send(0)

    def _send(self, wanted: int) -> None:
        revision = self._revision
        assert revision is not None
        self.wanted, self._used_up = wanted, False
        self._bus.emit(
            SpecializeRequested(
                namespace=revision.namespace,
                function=revision.name,
                version=revision.version,
                revision=revision.id,
                router=self._bus.name,
                wanted=wanted,
                standing=True,
            )
        )


class ExecutorClient:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        # Those used since the last tap, and those still busy.
        self._used: set[Upstream] = set()
        self._any_used = asyncio.Event()

    def tap(self, upstream: Upstream) -> None:
        """Notes a use for the next `Tapped`, which keeps the instance from being ended as idle."""
        if not self._used:
            self._any_used.set()
        self._used.add(upstream)

    def call_left(self, upstream: Upstream) -> None:
        """For a retired instance, and for the end of a WebSocket."""
        self.tap(upstream)
        self._report_if_abandoned(upstream)

    def busy_instances(self) -> set[str]:
        return {upstream.instance.id for upstream in self._used if upstream.busy}

    async def run(self, before_tap: Callable[[], None]) -> None:
        while True:
            await self._any_used.wait()
            before_tap()
            await asyncio.sleep(_TAP_INTERVAL)
            self.report()

    def report(self) -> None:
        used = tuple({upstream.instance.id for upstream in self._used})
        self._bus.emit(Tapped(router=self._bus.name, instances=used))
        for upstream in self._used:
            self._report_if_abandoned(upstream)
        self._used = {upstream for upstream in self._used if upstream.busy}
        if not self._used:
            self._any_used.clear()

    def _report_if_abandoned(self, upstream: Upstream) -> None:
        if upstream.abandoned and not upstream.busy and not upstream.reported:
            upstream.reported = True
            instance = upstream.instance
            self._bus.emit(
                InstanceAbandoned(
                    namespace=instance.namespace, instance=instance.id, reason=upstream.abandoned
                )
            )
