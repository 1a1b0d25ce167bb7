"""The connection to the cluster, made when a trigger first needs it, and what may be read there."""

import asyncio
import os
from contextlib import AsyncExitStack

from fissile.kube.client import Kube
from fissile.kube.discovery import discover
from fissile.kube.kinds import SECRETS
from fissile.model.errors import FissileError
from fissile.model.resources.watch_trigger import KubernetesWatchTrigger
from fissile.triggers.kubewatcher.scope import Scope
from fissile.triggers.kubewatcher.settings import Settings
from fissile.triggers.kubewatcher.shared_watches import SharedWatches

_ALLOW_CLUSTER = (
    "is not allowed here; the operator allows it with the chart's kubewatcher.allNamespaces, or "
    "`fissile up --watch-cluster`"
)


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self.watches = SharedWatches()
        self._settings = settings
        self._kube: Kube | None = None
        self._stack = AsyncExitStack()
        self._connecting = asyncio.Lock()

    async def connect(self) -> Kube:
        settings = self._settings
        # Applying someone's specs on a laptop must not reach whatever kubectl last pointed at.
        if not (settings.kubeconfig or settings.kube_context or _in_pod()):
            raise FissileError(
                "there is no cluster to watch; start Fissile with "
                "`fissile up --kubeconfig ~/.kube/config`"
            )
        async with self._connecting:
            if self._kube is None:
                self._kube = await self._stack.enter_async_context(Kube.connect(settings))
        return self._kube

    async def scope_of(self, trigger: KubernetesWatchTrigger) -> Scope:
        """Refuses what the operator has not allowed, whatever RBAC would grant."""
        spec, settings = trigger.spec, self._settings
        if spec.all_namespaces and not settings.watch_cluster:
            raise FissileError(f"watching all namespaces {_ALLOW_CLUSTER}")
        kind = await discover(await self.connect(), spec.type)
        if not kind.namespaced and not settings.watch_cluster:
            raise FissileError(f"watching {kind.plural}, a cluster-wide kind, {_ALLOW_CLUSTER}")
        if kind == SECRETS and not settings.watch_secrets:
            raise FissileError(
                "watching Secrets is not allowed here; the operator allows it with the chart's "
                "kubewatcher.secrets, or `fissile up --watch-secrets`"
            )
        namespace = trigger.namespace if kind.namespaced and not spec.all_namespaces else ""
        return Scope(kind, namespace, spec.labels, spec.field_selector)

    async def close(self) -> None:
        await self.watches.close()
        await self._stack.aclose()


def _in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))
