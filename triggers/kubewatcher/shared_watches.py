"""One watch on the API server for each kind and namespace, however many triggers read it."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress

from fissile.kube.client import Kube, Selection
from fissile.kube.errors import Expired
from fissile.kube.watch import Change, Report, watch
from fissile.model.errors import Unavailable
from fissile.service.tasks import stop_all
from fissile.triggers.kubewatcher.scope import parse_version

_MOST_WAITING = 64


class Subscription:
    """The changes after one version, in order."""

    def __init__(self, version: int, report: Report) -> None:
        self.version = version
        self.report = report
        self.has_room = asyncio.Event()
        self.has_room.set()
        self._waiting: list[Change] = []
        self._error: Exception | None = None
        self._arrived = asyncio.Event()

    async def take(self, timeout: float | None) -> list[Change]:
        """What has come, or nothing after `timeout` seconds. Raises what ended the watch."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._arrived.wait()
        taken, self._waiting = self._waiting, []
        self.has_room.set()
        if not self._error:
            self._arrived.clear()
        elif not taken:
            raise self._error
        return taken

    def offer(self, change: Change, version: int) -> None:
        if version > self.version:
            self.version = version
            self._waiting.append(change)
            self._arrived.set()
            if len(self._waiting) >= _MOST_WAITING:
                self.has_room.clear()

    def fail(self, error: Exception) -> None:
        self._error = error
        self._arrived.set()


class _SharedWatch:
    """Runs from its earliest subscriber's version. The others skip what they have had."""

    def __init__(self, kube: Kube, selection: Selection) -> None:
        self.subscriptions: set[Subscription] = set()
        self.position = 0
        self._kube = kube
        self._selection = selection
        self._has_reported = False
        self._problem: Unavailable | None = None

    def add(self, subscription: Subscription) -> None:
        self.subscriptions.add(subscription)
        if self._has_reported:
            subscription.report(self._problem)

    async def run(self) -> None:
        while self.subscriptions:
            self.position = min(each.version for each in self.subscriptions)
            try:
                await self._distribute()
            except Exception as error:
                for each in list(self.subscriptions):
                    if each.version <= self.position or not isinstance(error, Expired):
                        self.subscriptions.remove(each)
                        each.fail(error)

    async def _distribute(self) -> None:
        changes = watch(self._kube, self._selection, str(self.position), self._report)
        async with aclosing(changes):
            async for change in changes:
                self.position = parse_version(change.version)
                for each in self.subscriptions:
                    each.offer(change, self.position)
                for each in list(self.subscriptions):
                    await each.has_room.wait()

    def _report(self, problem: Unavailable | None) -> None:
        self._has_reported, self._problem = True, problem
        for each in self.subscriptions:
            each.report(problem)


class SharedWatches:
    def __init__(self) -> None:
        self._watches: dict[Selection, tuple[_SharedWatch, asyncio.Task[None]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    @contextmanager
    def subscribe(
        self, kube: Kube, selection: Selection, version: int, report: Report
    ) -> Iterator[Subscription]:
        subscription = Subscription(version, report)
        shared, task = self._watches.get(selection, (None, None))
        if shared and task and not task.done() and version >= shared.position:
            shared.add(subscription)
        else:
            self._start(kube, selection, {subscription, *(shared.subscriptions if shared else ())})
        try:
            yield subscription
        finally:
            subscription.has_room.set()
            if selection in self._watches:
                shared, task = self._watches[selection]
                shared.subscriptions.discard(subscription)
                if not shared.subscriptions:
                    task.cancel()
                    del self._watches[selection]

    async def close(self) -> None:
        await stop_all(list(self._tasks))

    def _start(self, kube: Kube, selection: Selection, subscriptions: set[Subscription]) -> None:
        if selection in self._watches:
            self._watches[selection][1].cancel()
        shared = _SharedWatch(kube, selection)
        shared.subscriptions = subscriptions
        task = asyncio.create_task(shared.run(), name=f"kubewatcher.{selection}")
        self._watches[selection] = (shared, task)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
