"""The Ingress or the HTTPRoute that a route asks for. Nothing here does I/O."""

from dataclasses import dataclass

from fissile.kube.kinds import HTTP_ROUTES, INGRESSES, Kind, Object
from fissile.kube.names import dns_label
from fissile.model.resources.exposure import IngressConfig, RouteConfig
from fissile.model.resources.http_trigger import HTTPTrigger, HTTPTriggerSpec

# An owner reference cannot cross namespaces, so these labels say whose it is.
ROUTE_NAME = "fissile.io/route"
ROUTE_NAMESPACE = "fissile.io/route-namespace"


@dataclass(frozen=True)
class Backend:
    service: str
    port: int


def object_name(namespace: str, route: str) -> str:
    return dns_label(route, namespace)


def exposure_of(trigger: HTTPTrigger, backend: Backend) -> tuple[Kind, Object] | None:
    spec = trigger.spec
    config = spec.route_config or _from_older_fields(spec)
    if config is None:
        return None
    metadata = {
        "name": object_name(trigger.namespace, trigger.name),
        "labels": {
            "app.kubernetes.io/managed-by": "fissile",
            ROUTE_NAME: trigger.name,
            ROUTE_NAMESPACE: trigger.namespace,
            # Fission's, for its users' selectors.
            "triggerName": trigger.name,
            "triggerNamespace": trigger.namespace,
            "functionName": spec.function_ref.name,
        },
        "annotations": config.annotations,
    }
    # A route that has a host of its own answers no other.
    hosts = [host for host in config.hostnames if host not in ("", "*")]
    hosts = hosts or ([spec.host.partition(":")[0]] if spec.host else [])
    gateway = config.provider == "gateway"
    kind, build = (HTTP_ROUTES, _http_route) if gateway else (INGRESSES, _ingress)
    return kind, {"metadata": metadata, "spec": build(spec, config, hosts, backend)}


def _from_older_fields(spec: HTTPTriggerSpec) -> RouteConfig | None:
    if not spec.create_ingress:
        return None
    old = spec.ingress_config or IngressConfig()
    return RouteConfig(
        provider="ingress",
        hostnames=(old.host,),
        path=old.path,
        tls=old.tls,
        annotations=old.annotations,
    )


def _outer_path(spec: HTTPTriggerSpec, config: RouteConfig) -> tuple[str, bool]:
    """The path, and whether it is a prefix. Neither kind knows variables, so it stops at one."""
    path = config.path or spec.path
    if path == spec.path and "{" in path:
        return path[: path.index("{")].rpartition("/")[0] or "/", True
    return path, bool(spec.prefix) or path != spec.path


def _ingress(
    spec: HTTPTriggerSpec, config: RouteConfig, hosts: list[str], backend: Backend
) -> Object:
    path, is_prefix = _outer_path(spec, config)
    path_type = "Prefix" if is_prefix else "Exact"
    if path == config.path != spec.path:
        # The user's own may be a pattern that only their ingress controller reads.
        path_type = "ImplementationSpecific"
    service = {"name": backend.service, "port": {"number": backend.port}}
    rule = {
        "http": {"paths": [{"path": path, "pathType": path_type, "backend": {"service": service}}]}
    }
    ingress: Object = {"rules": [rule | {"host": host} for host in hosts] or [rule]}
    if config.tls:
        ingress["tls"] = [{"secretName": config.tls} | ({"hosts": hosts} if hosts else {})]
    return ingress


def _http_route(
    spec: HTTPTriggerSpec, config: RouteConfig, hosts: list[str], backend: Backend
) -> Object:
    assert config.gateway is not None
    path, is_prefix = _outer_path(spec, config)
    rule = {
        "matches": [{"path": {"type": "PathPrefix" if is_prefix else "Exact", "value": path}}],
        "backendRefs": [{"name": backend.service, "port": backend.port}],
    }
    parents = [parent.to_json() for parent in config.gateway.parent_refs]
    return {"parentRefs": parents, "rules": [rule]} | ({"hostnames": hosts} if hosts else {})
