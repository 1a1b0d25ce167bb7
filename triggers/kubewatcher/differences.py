"""Compares the cluster with the store, and records the difference with its events."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Awaitable, Iterable
from datetime import datetime
from itertools import islice

from fissile.kube.kinds import Object
from fissile.kube.watch import Change
from fissile.model.resources.filters import FieldPath
from fissile.model.resources.watch_trigger import KubernetesWatchTriggerSpec
from fissile.triggers.kubewatcher.scope import Scope, name_of, version_of
from fissile.triggers.kubewatcher.store import EVENT_TYPE, Seen, WatchStore

FORMER_VALUE = "X-Kubernetes-Former-Value"
# It travels as a header.
LARGEST_FORMER_VALUE = 32 << 10

_AT_ONCE = 64


class Differences:
    def __init__(self, spec: KubernetesWatchTriggerSpec, scope: Scope, store: WatchStore) -> None:
        self._types = spec.event_types
        self._field = FieldPath.parse(spec.changed) if spec.changed else None
        self._scope = scope
        self._store = store

    async def watched(self, changes: Iterable[Change]) -> None:
        by_name = defaultdict(list)
        for change in changes:
            if change.type != "BOOKMARK":
                by_name[name_of(change.object)].append(change)
        await _concurrently(self._in_order(name, own) for name, own in by_name.items())

    async def listed(self, bodies: Iterable[Object], version: int, since: datetime | None) -> None:
        """An object that the store lacks is reported only if it was created after `since`."""
        await _concurrently(self._listed(body, version, since) for body in bodies)

    async def unlisted(self, names: Iterable[str], version: int) -> None:
        await _concurrently(self._deleted(name, version) for name in names)

    async def _in_order(self, name: str, changes: list[Change]) -> None:
        store = self._store
        for change in changes:
            body, version = change.object, version_of(change.object)
            seen = store.present.get(name)
            # The store is ahead of its checkpoint, so a resumed watch repeats a few changes.
            if (last := seen or store.gone.get(name)) and version <= last.version:
                continue
            if change.type != "DELETED" and self._scope.selects(body):
                event = await self._modified(seen, body) if seen else self._event("ADDED")
                await store.record(name, body, version, event, gone=False)
            elif seen:
                await store.record(name, body, version, self._event("DELETED"), gone=True)

    async def _listed(self, body: Object, list_version: int, since: datetime | None) -> None:
        name, version = name_of(body), version_of(body)
        seen = self._store.present.get(name)
        if seen and seen.uid != body["metadata"].get("uid", ""):
            await self._deleted(name, list_version)
            seen = None
        if seen is None:
            is_new = since is None or _created_after(body, since)
            event = self._event("ADDED") if is_new else {}
        elif seen.version != version:
            event = await self._modified(seen, body)
        else:
            return
        await self._store.record(name, body, version, event, gone=False)

    async def _deleted(self, name: str, version: int) -> None:
        body = await self._store.body(self._store.present[name])
        # If it is the trigger that changed, nothing happened to the object.
        event = self._event("DELETED") if self._scope.selects(body) else {}
        await self._store.record(name, body, version, event, gone=True)

    async def _modified(self, seen: Seen, body: Object) -> dict[str, str]:
        event = self._event("MODIFIED")
        if not event or self._field is None:
            return event
        former = _canonical(self._field.find(await self._store.body(seen)))
        if former == _canonical(self._field.find(body)):
            return {}
        if len(former) > LARGEST_FORMER_VALUE:
            return event | {f"{FORMER_VALUE}-Omitted": str(len(former))}
        return event | {FORMER_VALUE: former}

    def _event(self, event_type: str) -> dict[str, str]:
        if event_type not in self._types:
            return {}
        return {
            "Content-Type": "application/json",
            EVENT_TYPE: event_type,
            "X-Kubernetes-Object-Type": self._scope.kind.name,
        }


def _canonical(value: object) -> str:
    """JSON in printable ASCII, which is the same for equal values."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _created_after(body: Object, moment: datetime) -> bool:
    created = body["metadata"].get("creationTimestamp")
    return bool(created) and datetime.fromisoformat(created) > moment


async def _concurrently(work: Iterable[Awaitable[None]]) -> None:
    """Some at a time. A failure is raised once the others have ended, so no write outlives it."""
    waiting = iter(work)
    while some := list(islice(waiting, _AT_ONCE)):
        for outcome in await asyncio.gather(*some, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
