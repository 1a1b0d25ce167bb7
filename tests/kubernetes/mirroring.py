"""A controller that mirrors a namespace of its own, with no more rights than it needs."""

import asyncio
import secrets
from contextlib import asynccontextmanager

import yaml

from fissile.components.controller.kubernetes import crds
from fissile.components.controller.kubernetes.translation import kind_in_cluster
from fissile.kube.client import Selection
from fissile.kube.kinds import DEFINITIONS, NAMESPACES, SERVICE_ACCOUNTS, Kind
from fissile.model.errors import FissileError
from fissile.model.resources.kinds import BY_KIND
from tests.controller.harness import Api, controller
from tests.support.waiting import until

_RBAC = "rbac.authorization.k8s.io/v1"
_READ = ["get", "list", "watch"]
_RULES = [
    (["fission.io"], ["*"], [*_READ, "create", "update", "patch", "delete"]),
    ([""], ["secrets", "configmaps"], [*_READ, "create", "update", "delete"]),
    (
        ["networking.k8s.io", "gateway.networking.k8s.io"],
        ["ingresses", "httproutes"],
        [*_READ, "create", "patch", "delete"],
    ),
]


def kind(name):
    return kind_in_cluster(BY_KIND[name])


def condition(found, name="Ready"):
    conditions = (found or {}).get("status", {}).get("conditions", [])
    return next((it for it in conditions if it["type"] == name), {})


async def succeeds(attempt):
    try:
        return await attempt or True
    except FissileError:
        return False


async def install(kube, definition):
    spec = definition["spec"]
    await kube.apply(DEFINITIONS, "", definition)
    served = Kind(f"{spec['group']}/v1", spec["names"]["kind"], spec["names"]["plural"])
    await until(lambda: succeeds(kube.list(Selection(served))))
    return served


async def install_our_definitions(kube):
    present = await kube.list(Selection(DEFINITIONS, metadata_only=True))
    names = {it["metadata"]["name"] for it in present.items}
    absent = [it for it in crds.definitions() if it["metadata"]["name"] not in names]
    await asyncio.gather(*(install(kube, definition) for definition in absent))


def open_definition(group, name, plural):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    approval = {"api-approved.kubernetes.io": "unapproved, for a test"}
    return {
        "metadata": {"name": f"{plural}.{group}", "annotations": approval},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": name, "plural": plural},
            "versions": [version],
        },
    }


async def new_namespace(kube):
    name = f"test-{secrets.token_hex(4)}"
    await kube.create(NAMESPACES, "", {"metadata": {"name": name}})
    return name


async def token_for(kube, namespace, rules):
    named = {"metadata": {"name": "limited"}}
    granted = [dict(zip(("apiGroups", "resources", "verbs"), it, strict=True)) for it in rules]
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "limited"},
        "subjects": [{"kind": "ServiceAccount", "name": "limited", "namespace": namespace}],
    }
    await kube.apply(SERVICE_ACCOUNTS, namespace, named)
    await kube.apply(Kind(_RBAC, "Role", "roles"), namespace, named | {"rules": granted})
    await kube.apply(Kind(_RBAC, "RoleBinding", "rolebindings"), namespace, named | binding)
    request = await kube.call("POST", SERVICE_ACCOUNTS.path(namespace, "limited", "token"), {})
    return request["status"]["token"]


class _ApiInNamespace(Api):
    async def send(self, method, path, json=None, **params):
        return await super().send(method, path, json, **{"namespace": self.namespace} | params)


class Site:
    """A namespace, as its administrator sees it."""

    def __init__(self, kube, namespace, kubeconfig, connect):
        self.kube = kube
        self.namespace = namespace
        self.kubeconfig = kubeconfig
        self._connect = connect

    @classmethod
    async def make(cls, kube, admin_config, folder, connect):
        namespace = await new_namespace(kube)
        config = yaml.safe_load(admin_config)
        config["users"][0]["user"] = {"token": await token_for(kube, namespace, _RULES)}
        config["contexts"][0]["context"]["namespace"] = namespace
        (folder / "kubeconfig").write_text(yaml.safe_dump(config))
        return cls(kube, namespace, folder / "kubeconfig", connect)

    @asynccontextmanager
    async def controller(self, name="one", **settings):
        settings |= {"kubeconfig": str(self.kubeconfig), "namespaces": self.namespace}
        async with controller(self._connect, name, kubernetes=True, **settings) as plain:
            api = _ApiInNamespace(plain.session, plain.url)
            api.bus, api.namespace = plain.bus, self.namespace
            yield api

    async def apply(self, *manifests):
        for manifest in manifests:
            await self.kube.apply(kind(manifest["kind"]), self.namespace, manifest, manager="user")

    async def get(self, kind_name, name):
        return await self.kube.find(kind(kind_name), self.namespace, name)

    async def patch(self, kind_name, name, patch):
        return await self.kube.patch(kind(kind_name), self.namespace, name, patch)

    async def delete(self, kind_name, name):
        assert await self.kube.delete(kind(kind_name), self.namespace, name)

    async def until_ready_is(self, kind_name, name, reason):
        """The condition, once it has this reason and is about the object's latest version."""

        async def met():
            found = await self.get(kind_name, name)
            ready = condition(found)
            latest = ready and ready["observedGeneration"] == found["metadata"]["generation"]
            return latest and ready["reason"] == reason and ready

        return await until(met)
