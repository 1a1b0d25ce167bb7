"""Where pods run, and from which images."""

import re
from typing import Any, Literal

from pydantic import BaseModel, Field

from fissile.kube.pods.labels import Role
from fissile.model.errors import Invalid

_FISSIONS_OWN = re.compile(
    r"(ghcr\.io/|(index\.)?docker\.io/)?fission/[-a-z]+-(env|builder)(:latest)?"
)


class PodSettings(BaseModel):
    # The image of the sidecar that fetches code and secrets.
    fetcher_image: str
    # Fissile's own images, by language.
    runtime_images: dict[str, str] = {}
    builder_images: dict[str, str] = {}
    pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    pull_secrets: list[str] = []

    # For the default namespace. The pods of any other run in that namespace itself.
    function_namespace: str = "fission-function"
    builder_namespace: str = "fission-builder"
    namespaces: list[str] = []
    # A ConfigMap in each of them. When it is deleted, so is everything made there.
    owner: str = ""

    security_context: dict[str, Any] = {
        "runAsNonRoot": True,
        "runAsUser": 10001,
        "runAsGroup": 10001,
        "fsGroup": 10001,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    fetcher_resources: dict[str, Any] = {"requests": {"cpu": "10m", "memory": "24Mi"}}
    # Seconds that a pod may wait for a node before calls fail. Raise it for a node autoscaler.
    scheduling_patience: float = Field(default=3, ge=0)

    # Where functions reach the routers' internal port, for their state.
    state_url: str = "http://router-internal.fissile.svc:8889"

    # Where fetchers reach the executor.
    archive_host: str = "127.0.0.1"
    archive_port: int = Field(default=8002, ge=0, le=65535)

    def pod_namespaces(self, role: Role) -> dict[str, str]:
        """The namespace of the pods, by the namespace of what users made."""
        default = self.function_namespace if role == "function" else self.builder_namespace
        return {name: name for name in self.namespaces} | {"default": default}

    def pod_namespace(self, role: Role, namespace: str) -> str:
        if pod_namespace := self.pod_namespaces(role).get(namespace):
            return pod_namespace
        raise Invalid(
            f"Fissile may not run pods for the namespace {namespace!r}; "
            "add it to the chart's namespaces"
        )

    def image(self, role: Role, named: str, language: str | None) -> str:
        """Ours stands in for no image, and for Fission's own unless a version is asked for."""
        ours = self._ours(role).get(language or "")
        if ours and (not named or _FISSIONS_OWN.fullmatch(named)):
            return ours
        if not named:
            flag = "--image" if role == "function" else "--builder"
            raise Invalid(
                f"this installation has no {role} image for {language or 'this environment'}; "
                f"give the environment one with {flag}"
            )
        return named

    def is_ours(self, role: Role, image: str) -> bool:
        return image in self._ours(role).values()

    def _ours(self, role: Role) -> dict[str, str]:
        return self.runtime_images if role == "function" else self.builder_images
