"""Kinds of Kubernetes object, and where the API server keeps them."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from fissile.model.errors import Invalid

Object = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def type_fields(self) -> Object:
        return {"apiVersion": self.api_version, "kind": self.name}

    def path(self, namespace: str = "", name: str | None = None, subresource: str = "") -> str:
        """With no namespace, a collection spans all of them."""
        parts = ["namespaces", namespace] if namespace and self.namespaced else []
        parts.append(self.plural)
        if name is not None:
            parts += [name, subresource] if subresource else [name]
        return "/".join([root_of(self.api_version), *map(_segment, parts)])


def root_of(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _segment(text: str) -> str:
    if text in ("", ".", "..") or "/" in text or "%" in text:
        raise Invalid(f"{text[:80]!r} cannot be the name of anything in Kubernetes")
    return quote(text, safe=":", errors="backslashreplace")


def fission_kind(name: str, plural: str) -> Kind:
    return Kind("fission.io/v1", name, plural)


CONFIG_MAPS = Kind("v1", "ConfigMap", "configmaps")
EVENTS = Kind("v1", "Event", "events")
NAMESPACES = Kind("v1", "Namespace", "namespaces", namespaced=False)
NODES = Kind("v1", "Node", "nodes", namespaced=False)
PODS = Kind("v1", "Pod", "pods")
SECRETS = Kind("v1", "Secret", "secrets")
SERVICES = Kind("v1", "Service", "services")
SERVICE_ACCOUNTS = Kind("v1", "ServiceAccount", "serviceaccounts")
DEPLOYMENTS = Kind("apps/v1", "Deployment", "deployments")
REPLICA_SETS = Kind("apps/v1", "ReplicaSet", "replicasets")
STATEFUL_SETS = Kind("apps/v1", "StatefulSet", "statefulsets")
AUTOSCALERS = Kind("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers")
INGRESSES = Kind("networking.k8s.io/v1", "Ingress", "ingresses")
HTTP_ROUTES = Kind("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes")
DEFINITIONS = Kind(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
)
