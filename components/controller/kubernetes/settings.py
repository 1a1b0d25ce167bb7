"""What the controller needs to know on Kubernetes."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fissile.kube.settings import KubeSettings
from fissile.model.resources.fields import shaped_like

EVERY_NAMESPACE = "*"

_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_Namespace = Annotated[str, shaped_like(rf"\*|{_LABEL}", "a namespace's name, or *")]


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


class ClusterSyncSettings(KubeSettings):
    # Keep resources in the cluster. A kubeconfig alone only allows watches.
    kubernetes: bool = False
    # The namespaces to serve, or `*` for all.
    namespaces: Annotated[tuple[_Namespace, ...], BeforeValidator(_split)] = Field(
        default=("default",), min_length=1
    )
    # Names a restore of the bus. On first seeing a name, it creates the objects that are missing.
    restored: str = ""
    # Where Ingresses and HTTPRoutes lead. They are made in the controller's own namespace.
    router_service: Annotated[str, shaped_like(_LABEL, "a Service's name")] = "router"
    # That Service's port.
    router_service_port: int = Field(default=80, ge=1, le=65535)
    # Where Fission's own CLI uploads large archives, on loopback and with no token. 0 is off.
    fission_storage_port: int = Field(default=0, ge=0, le=65535)
