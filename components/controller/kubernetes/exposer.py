"""Keeps an Ingress or an HTTPRoute for each route that asks for one, and for no other."""

from datetime import UTC, datetime

from fissile.components.controller.kubernetes import gateways
from fissile.components.controller.kubernetes.cluster import Cluster
from fissile.components.controller.kubernetes.gateways import ROUTE_NAME, ROUTE_NAMESPACE, Backend
from fissile.components.controller.kubernetes.translation import split_key
from fissile.components.controller.planning import conditions
from fissile.components.controller.planning.conditions import EXPOSED
from fissile.components.controller.store import Store
from fissile.kube.client import Selection
from fissile.kube.informer import Informer
from fissile.kube.kinds import HTTP_ROUTES, INGRESSES, Kind, Object
from fissile.model.errors import Forbidden, Invalid, NotFound
from fissile.model.resources.base import Condition
from fissile.model.resources.http_trigger import HTTPTrigger
from fissile.service.work_queue import WorkQueue

_AFTER_REFUSAL = 5.0


class Exposer:
    def __init__(self, store: Store, cluster: Cluster, backend: Backend) -> None:
        self._store = store
        self._cluster = cluster
        self._kube = cluster.kube
        self._backend = backend
        self._work = WorkQueue("expose")
        # What we last applied, and how the object looked then.
        self._applied: dict[str, object] = {}
        labels = f"{ROUTE_NAME},{ROUTE_NAMESPACE}"
        self.informers = {
            kind: Informer(self._kube, Selection(kind, self._kube.namespace, labels), optional=True)
            for kind in (INGRESSES, HTTP_ROUTES)
        }
        for informer in self.informers.values():
            informer.listeners.append(self._object_changed)
        store.listeners.append(lambda key, *_: self._route_changed(key))
        cluster.listeners.append(self._route_changed)

    async def run(self) -> None:
        await self._work.run(self._expose)

    def _route_changed(self, key: str) -> None:
        if key.startswith(f"{HTTPTrigger.plural}."):
            self._work.add(key)

    def _object_changed(self, old: Object | None, new: Object | None) -> None:
        if found := new or old:
            labels = found["metadata"]["labels"]
            self._work.add(HTTPTrigger.key_for(labels[ROUTE_NAMESPACE], labels[ROUTE_NAME]))

    async def _expose(self, key: str) -> None:
        _, namespace, name = split_key(key)
        trigger = self._store.catalog.get(HTTPTrigger, namespace, name)
        if trigger is None and not self._cluster.is_known(key):
            self._work.add_later(key, _AFTER_REFUSAL)
            return
        if trigger is None and self._cluster.cached(key):
            # The bus is being filled again.
            return
        wanted = gateways.exposure_of(trigger, self._backend) if trigger else None
        outcome = await self._apply(key, *wanted) if wanted else None
        own_name = gateways.object_name(namespace, name)
        for kind, informer in self.informers.items():
            if informer.get(self._kube.namespace, own_name) and not (wanted and wanted[0] == kind):
                await self._kube.delete(kind, self._kube.namespace, own_name)
        if not wanted:
            self._applied.pop(key, None)
        if trigger and _gist(trigger.status.condition(EXPOSED)) != _gist(outcome):
            await self._store.amend(HTTPTrigger, namespace, name, lambda it: _with(it, outcome))

    async def _apply(self, key: str, kind: Kind, body: Object) -> Condition:
        namespace, name = self._kube.namespace, body["metadata"]["name"]
        live = self.informers[kind].get(namespace, name)
        try:
            if live is None or self._applied.get(key) != (body, _mark(live)):
                self._applied[key] = (body, _mark(await self._kube.apply(kind, namespace, body)))
        except (Forbidden, Invalid, NotFound) as error:
            self._work.add_later(key, _AFTER_REFUSAL)
            absent = isinstance(error, NotFound) and kind == HTTP_ROUTES
            cause = "the cluster has no such kind; install the Gateway API" if absent else error
            message = f"its {kind.name} could not be made: {cause}"
            return conditions.condition(EXPOSED, False, f"{kind.name}Refused", message)
        return conditions.condition(EXPOSED, True, f"{kind.name}Created", f"{namespace}/{name}")


def _mark(found: Object) -> object:
    return [found["metadata"].get(name) for name in ("uid", "generation", "annotations")]


def _gist(condition: Condition | None) -> object:
    return condition and (condition.status, condition.reason, condition.message)


def _with(trigger: HTTPTrigger, outcome: Condition | None) -> HTTPTrigger:
    if outcome:
        return conditions.with_conditions(trigger, [outcome], datetime.now(UTC))
    kept = tuple(found for found in trigger.status.conditions if found.type != EXPOSED)
    return conditions.with_status(trigger, conditions=kept)
