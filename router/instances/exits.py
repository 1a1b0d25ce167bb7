"""Tells a call that broke whether its instance ran out of memory, which the executor knows."""

import asyncio
from collections.abc import Callable

from fissile.bus.events.instances import InstanceGone
from fissile.model.instances import KUBELET_DELAY, OUT_OF_MEMORY, Instance
from fissile.router.instances import failures
from fissile.router.instances.call import Failure

# The instance may only have dropped the connection, or the executor may be away.
_LONGEST_WAIT = 3.0
_REMEMBERED = 256


class Exits:
    def __init__(self) -> None:
        # By instance. The executor's word may come before the connection is seen to break.
        self._known: dict[str, Failure] = {}
        self._waiting: dict[str, list[Callable[[Failure], None]]] = {}

    def explain(self, instance: Instance, then: Callable[[Failure], None]) -> None:
        if failure := self._known.get(instance.id):
            then(failure)
            return
        self._waiting.setdefault(instance.id, []).append(then)
        wait = _LONGEST_WAIT + KUBELET_DELAY * bool(instance.pod)
        asyncio.get_running_loop().call_later(wait, self._tell, instance.id, failures.BROKEN)

    async def on_gone(self, event: InstanceGone) -> None:
        failure = failures.BROKEN
        if OUT_OF_MEMORY in event.reason:
            failure = failures.function_error(f"the instance {event.reason.removeprefix('it ')}")
        self._known[event.instance] = failure
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]
        self._tell(event.instance, failure)

    def _tell(self, instance: str, failure: Failure) -> None:
        for then in self._waiting.pop(instance, ()):
            then(failure)
