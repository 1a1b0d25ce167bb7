"""Functions with `preload`: one parent for each revision imports the code, and forks instances."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from weakref import WeakValueDictionary

from fissile.executor.backends.protocol import Template, Workload
from fissile.executor.scaling.idle import SHORTEST_IDLE
from fissile.executor.specialization import InstanceLost, LoadFailed
from fissile.model.errors import Unavailable
from fissile.model.plans import Revision

from .backend import ProcessBackend
from .link import Child, Link

# Seconds for which a parent outlasts its instances, so that one that crashed is quickly replaced.
_LINGER = 10
_FORK_TIMEOUT = 10
_DEATH_NOTICE_TIMEOUT = 2

# Takes a workload and its address, and has it import the code.
Load = Callable[[str, str], Awaitable[None]]


class Parents:
    def __init__(self, backend: ProcessBackend) -> None:
        self._backend = backend
        self._loading: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def fork(
        self, link: Link, workload: str, template: Template, revision: Revision, load: Load
    ) -> float:
        """Makes the workload a fork. Returns how long it had to wait for the parent."""
        waited = 0.0
        # A parent may have ended just now, and then a new one is tried.
        for _ in range(2):
            began = time.monotonic()
            async with self._loading.setdefault(revision.id, asyncio.Lock()):
                parent = link.parent_of(revision.id) or await self._start(template, revision, load)
            waited += time.monotonic() - began
            if (child := link.children.get(workload)) is None:
                raise Unavailable("the instance ended before it was given the function")
            child.parent, child.forked = parent, asyncio.get_running_loop().create_future()
            link.send(fork=workload, parent=parent)
            with suppress(TimeoutError):
                if await asyncio.wait_for(child.forked, _FORK_TIMEOUT):
                    return waited
            if not child.ended.is_set():
                link.dismiss(parent)
        raise Unavailable("the process that preloaded the function could not fork; see its log")

    async def _start(self, template: Template, revision: Revision, load: Load) -> str:
        parent = secrets.token_hex(6)
        try:
            address = await self._backend.ensure(Workload(parent, template))
            link = self._backend.link_of(parent)
            assert link is not None
            child = link.children[parent]
            try:
                await load(parent, address)
            except InstanceLost:
                cause = await _cause_of_end(child)
                raise LoadFailed(f"the instance {cause} while it loaded the function") from None
        except BaseException:
            if link := self._backend.link_of(parent):
                link.dismiss(parent)
            raise
        child.preloaded = revision.id
        # An instance for one call is never idle, so the parent is idle in its place.
        linger = min(revision.idle_timeout, float("inf") if revision.once_only else _LINGER)
        link.send(keep=parent, revision=revision.id, linger=max(linger, SHORTEST_IDLE))
        return parent


async def _cause_of_end(child: Child) -> str:
    with suppress(TimeoutError):
        await asyncio.wait_for(child.ended.wait(), _DEATH_NOTICE_TIMEOUT)
    return child.cause or "hung up"
