"""One role's pods and their Deployments: a live copy of them, and writes that name their owner."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from fissile.kube.client import Kube, Selection
from fissile.kube.informer import Informer, Key, key_of, version_of
from fissile.kube.kinds import AUTOSCALERS, CONFIG_MAPS, DEPLOYMENTS, PODS, Kind, Object
from fissile.kube.pods import health, labels
from fissile.kube.pods.labels import label
from fissile.kube.pods.settings import PodSettings
from fissile.model.errors import Conflict, NotFound
from fissile.service.tasks import together

log = logging.getLogger(__name__)

# Takes the kind, the object as it was last seen, and whether it is gone.
Listener = Callable[[Kind, Object, bool], None]

_LONGEST_LAG = 2


class PodCache:
    def __init__(self, kube: Kube, settings: PodSettings, role: labels.Role) -> None:
        self.kube = kube
        self.settings = settings
        self.role = role
        self.listeners: list[Listener] = []
        self._groups: dict[Key, dict[str, Object]] = {}
        self._owners: dict[str, Object] = {}
        self._changed = asyncio.Event()
        selector = f"{labels.MANAGED_BY}=fissile,{labels.ROLE}={role}"
        kinds = (PODS, DEPLOYMENTS, AUTOSCALERS) if role == "function" else (PODS, DEPLOYMENTS)
        self._informers = {
            (kind, pod_namespace): self._informer(Selection(kind, pod_namespace, selector))
            for kind in kinds
            for pod_namespace in settings.pod_namespaces(role).values()
        }

    async def run(self) -> None:
        await together({f"pod-cache.{it.selection}": it.run() for it in self._informers.values()})

    async def loaded(self) -> None:
        for informer in self._informers.values():
            await informer.loaded.wait()

    def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        return self._informers[kind, namespace].get(namespace, name)

    def every(self, kind: Kind, state: labels.State) -> list[Object]:
        informers = (it for it in self._informers.values() if it.selection.kind == kind)
        found = (each for informer in informers for each in informer.items.values())
        return [each for each in found if label(each, labels.STATE) == state]

    def pods(self, namespace: str, group: str) -> list[Object]:
        """Those that belong to the Deployment, the first seen first."""
        return list(self._groups.get((namespace, group), {}).values())

    def start_failure(self, pod: Object) -> health.StartFailure | None:
        return health.start_failure(pod, time.time(), self.settings.scheduling_patience)

    async def wait_for_change(self, timeout: float) -> None:
        """Returns when anything has changed, or after `timeout`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._changed.wait()

    async def owners(self, namespace: str) -> list[Object]:
        name = self.settings.owner
        if name and namespace not in self._owners:
            try:
                self._owners[namespace] = await self.kube.get(CONFIG_MAPS, namespace, name)
            except NotFound:
                raise NotFound(
                    f"the ConfigMap {namespace}/{name}, which owns Fissile's pods, is missing; "
                    "run `helm upgrade` to bring it back"
                ) from None
        return [reference(self._owners[namespace])] if name else []

    async def put(
        self, kind: Kind, namespace: str, body: Object, *fields: str, owner: Object | None = None
    ) -> Object:
        """Creates the object, or else replaces its labels and these fields, such as `spec/a`."""
        owners = [reference(owner)] if owner else await self.owners(namespace)
        body = body | {"metadata": body["metadata"] | {"ownerReferences": owners}}
        try:
            written = await self.kube.create(kind, namespace, body)
        except Conflict:
            paths = ("metadata/labels", "metadata/ownerReferences", *fields)
            steps = [{"op": "add", "path": f"/{path}", "value": _at(body, path)} for path in paths]
            written = await self.kube.patch(kind, namespace, body["metadata"]["name"], steps)
        await self.catch_up(kind, written)
        return written

    async def catch_up(self, kind: Kind, written: Object) -> None:
        """Waits for the cache to show a write, so that the next decision does not repeat it."""
        namespace, name = key_of(written)
        deadline = time.monotonic() + _LONGEST_LAG
        while (kind, namespace) in self._informers and time.monotonic() < deadline:
            known = self.get(kind, namespace, name)
            if known and int(version_of(known)) >= int(version_of(written)):
                return
            await self.wait_for_change(_LONGEST_LAG)

    async def delete(self, kind: Kind, found: Object, grace: int | None = None) -> None:
        with suppress(Conflict):
            uid = found["metadata"]["uid"]
            await self.kube.delete(kind, *key_of(found), uid=uid, grace_seconds=grace)

    def _informer(self, selection: Selection) -> Informer:
        informer = Informer(self.kube, selection)
        informer.listeners.append(lambda old, new: self._on_change(selection.kind, old, new))
        return informer

    def _on_change(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        found = new or old
        assert found is not None
        namespace, name = key_of(found)
        if kind == PODS:
            group = (namespace, label(found, labels.GROUP))
            members = self._groups.setdefault(group, {})
            if new and label(new, labels.STATE) != "claimed":
                members[name] = new
            else:
                members.pop(name, None)
            if not members:
                del self._groups[group]
        elif new is None:
            # It may have gone with its owner, whose successor has another uid.
            self._owners.pop(namespace, None)
        self._changed.set()
        self._changed = asyncio.Event()
        for listener in self.listeners:
            listener(kind, found, new is None)


def reference(owner: Object) -> Object:
    names = {field: owner["metadata"][field] for field in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **names}


def _at(body: Object, path: str) -> object:
    for step in path.split("/"):
        body = body[step]
    return body
