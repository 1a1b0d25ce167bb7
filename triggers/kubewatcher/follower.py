"""Keeps one trigger's store in sync with the cluster. After any failure it starts from the bus."""

import asyncio
import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain

from fissile.kube.client import Kube
from fissile.kube.errors import Expired
from fissile.model.errors import Conflict, FissileError, Forbidden
from fissile.model.resources.watch_trigger import KubernetesWatchTrigger
from fissile.service.backoff import Backoff
from fissile.triggers.kubewatcher.cluster import Cluster
from fissile.triggers.kubewatcher.differences import Differences
from fissile.triggers.kubewatcher.scope import Scope, name_of, parse_version, version_of
from fissile.triggers.kubewatcher.store import WatchStore

log = logging.getLogger(__name__)

_CHECKPOINT_EVERY = 1.0
_HEALTHY_AFTER = 10.0
_PAGE = 250
# How the API server says where its history now begins.
_OLDEST = re.compile(r"too old resource version: \d+ \((\d+)\)")


class Follower:
    def __init__(
        self,
        trigger: KubernetesWatchTrigger,
        cluster: Cluster,
        store: WatchStore,
        on_change: Callable[[], None],
    ) -> None:
        self.trigger = trigger
        # Set once the watch has started, or `problem` says why it has not.
        self.tried = asyncio.Event()
        self.problem = ""
        self._cluster = cluster
        self._store = store
        self._on_change = on_change
        self._created = datetime.now(UTC)
        self._caught_up_to = 0

    async def run(self) -> None:
        backoff = Backoff(first=0.25, longest=10, jitter=0.25)
        while True:
            started, failure = time.monotonic(), None
            try:
                await self._follow()
            except Exception as error:
                self._failed(failure := error)
            if time.monotonic() - started > _HEALTHY_AFTER:
                backoff.reset()
            await backoff.sleep(failure)

    async def _follow(self) -> None:
        """Returns when it has had to list again."""
        scope = await self._cluster.scope_of(self.trigger)
        kube, store = await self._cluster.connect(), self._store
        # The server judges our selectors and rights here, for the shared watch carries neither.
        query = scope.selection.query | {"limit": "1"}
        latest = await kube.call("GET", scope.kind.path(scope.shared.namespace), query=query)
        await store.load()
        self._check_server(kube)
        # A cluster is behind our checkpoint when it was restored from a backup.
        if (
            store.checkpoint.scope != scope.signature
            or version_of(latest) < store.checkpoint.version
        ):
            await self._list(kube, scope)
        try:
            await self._watch(kube, scope)
        except Expired as error:
            log.info("%s lists again, as its resource version has expired", self.trigger.key)
            self._check_server(kube)
            await self._catch_up(kube, scope, error)

    async def _watch(self, kube: Kube, scope: Scope) -> None:
        store = self._store
        differences = Differences(self.trigger.spec, scope, store)
        version, due = store.checkpoint.version, 0.0
        with self._cluster.watches.subscribe(
            kube, scope.shared, version, self._report
        ) as subscription:
            while True:
                unsaved = version != store.checkpoint.version
                changes = await subscription.take(due - time.monotonic() if unsaved else None)
                if changes:
                    self._check_server(kube)
                    await differences.watched(changes)
                    version = parse_version(changes[-1].version)
                if time.monotonic() >= due:
                    await store.save(version=version)
                    due = time.monotonic() + _CHECKPOINT_EVERY

    async def _catch_up(self, kube: Kube, scope: Scope, error: Expired) -> None:
        """Lists as of the oldest version that can be watched from, to miss as little as can be.

        A restarted API server has only the history since its start.
        """
        store = self._store
        oldest = _OLDEST.search(str(error))
        # On a busy kind, that version expires in its turn before it has been listed.
        if oldest and store.checkpoint.version != self._caught_up_to:
            known = (seen.version for seen in chain(store.present.values(), store.gone.values()))
            self._caught_up_to = max(int(oldest[1]), max(known, default=0))
            with suppress(Expired):
                await self._list(kube, scope, at=str(self._caught_up_to))
                return
        await self._list(kube, scope)

    async def _list(self, kube: Kube, scope: Scope, at: str = "") -> None:
        store, trigger = self._store, self.trigger
        since = None
        if store.checkpoint.scope != scope.signature:
            if trigger.spec.start == "now":
                is_first = not store.checkpoint.version
                since = (is_first and trigger.metadata.creation_timestamp) or self._created
            await store.save(scope="", server=kube.server)
        differences = Differences(trigger.spec, scope, store)
        unlisted, version = set(store.present), 0
        async for page in kube.pages(scope.selection, _PAGE, at=at):
            version = parse_version(page.version)
            unlisted.difference_update(map(name_of, page.items))
            await differences.listed(page.items, version, since)
        await differences.unlisted(unlisted, version)
        await store.save(scope=scope.signature, version=version, listed=True)

    def _check_server(self, kube: Kube) -> None:
        """Compared with another cluster, every object would seem to have been deleted."""
        if (followed := self._store.checkpoint.server) not in ("", kube.server):
            raise FissileError(
                f"this watch follows {followed}, and the cluster is now {kube.server}; go back to "
                "that one, or delete the watch and create it again"
            )

    def _failed(self, error: Exception) -> None:
        if isinstance(error, Forbidden):
            fix = "grant list and watch on it, as the chart's kubewatcher.rules does"
            self._report(FissileError(f"{error}; {fix}"))
        elif not isinstance(error, FissileError):
            log.error("%s failed", self.trigger.key, exc_info=error)
            self._report(FissileError(f"{type(error).__name__}; see the kubewatcher's log"))
        elif not isinstance(error, Conflict | Expired):
            self._report(error)

    def _report(self, error: FissileError | None) -> None:
        problem = str(error or "")
        if problem and not self.problem:
            log.warning("%s waits: %s", self.trigger.key, problem)
        if problem != self.problem or not self.tried.is_set():
            self.problem = problem
            self.tried.set()
            self._on_change()
