"""The Deployment, Service, autoscaler and Secret of one function. Nothing here does I/O."""

import base64
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from fissile.kube.kinds import Object
from fissile.kube.names import dns_label
from fissile.kube.pods import labels, manifests
from fissile.kube.pods.manifests import PodSpecs
from fissile.model.errors import Invalid, NotFound
from fissile.model.plans import Revision
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function

_USUAL_CPU_PERCENT = 80


def is_deployed(revision: Revision) -> bool:
    """A `onceOnly` instance is made for one router's call, which a replica cannot be."""
    return revision.strategy == "container" or (
        revision.strategy == "newdeploy" and not revision.once_only
    )


def group_of(namespace: str, function: str, version: str = "", trial: bool = False) -> str:
    kind = "next" if trial else "version" if version else "fn"
    return dns_label(kind, version or function, namespace, longest=manifests.LONGEST_GROUP)


@dataclass(frozen=True)
class DesiredState:
    name: str
    revision: Revision
    function: Function
    environment: Environment | None
    # Without the function's variables, which the revision stands for.
    pod: Object

    @classmethod
    def of(
        cls,
        specs: PodSpecs,
        name: str,
        revision: Revision,
        function: Function,
        environment: Environment | None,
    ) -> Self:
        if revision.once_only:
            raise Invalid("onceOnly does not work with the container executor; turn it off")
        if revision.strategy == "container":
            return cls(name, revision, function, None, specs.container(function))
        if environment is None:
            raise NotFound(f"no environment {revision.environment!r}; see `fissile env list`")
        pod = specs.runtime(environment, name, "replica", function)
        return cls(name, revision, function, environment, pod)

    @cached_property
    def fingerprint(self) -> str:
        return manifests.fingerprint(self.revision.id, self.pod)

    def deployment(self, variables: list[str], replicas: int) -> Object:
        tags = self._tags() | {labels.TEMPLATE: self.fingerprint, labels.REVISION: self.revision.id}
        pod = manifests.with_variables(self.pod, self.name, variables)
        return manifests.deployment(self.name, tags, pod, replicas)

    def secret(self, variables: dict[str, str]) -> Object:
        data = {name: base64.b64encode(text.encode()).decode() for name, text in variables.items()}
        return {"metadata": self._metadata(), "data": data}

    def service(self) -> Object:
        port = {"name": "http", "port": 80, "targetPort": manifests.serving_port(self.pod)}
        selector = {labels.GROUP: self.name, labels.STATE: "replica"}
        return {"metadata": self._metadata(), "spec": {"selector": selector, "ports": [port]}}

    def autoscaler(self, floor: int) -> Object:
        execution = self.function.spec.execution
        metrics = list(execution.hpa_metrics)
        has_cpu = any(_is_cpu(metric) for metric in metrics)
        if not metrics or (execution.target_cpu_percent and not has_cpu):
            percent = execution.target_cpu_percent or _USUAL_CPU_PERCENT
            target = {"type": "Utilization", "averageUtilization": percent}
            metrics.append({"type": "Resource", "resource": {"name": "cpu", "target": target}})
        spec = {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": self.name},
            "minReplicas": max(floor, 1),
            "maxReplicas": self.revision.max_instances,
            "metrics": metrics,
        }
        if execution.hpa_behavior:
            spec["behavior"] = execution.hpa_behavior
        metadata = self._metadata()
        metadata["labels"][labels.TEMPLATE] = manifests.fingerprint(spec)
        return {"metadata": metadata, "spec": spec}

    def _metadata(self) -> Object:
        return {"name": self.name, "labels": self._tags()}

    def _tags(self) -> dict[str, str]:
        revision = self.revision
        return labels.of_group("function", "replica", self.name) | {
            **({labels.VERSION: revision.version} if revision.version else {}),
            labels.FUNCTION: revision.name,
            labels.FUNCTION_NAMESPACE: revision.namespace,
            labels.FUNCTION_UID: revision.uid,
            labels.ENVIRONMENT: revision.environment,
            labels.ENVIRONMENT_NAMESPACE: revision.namespace,
            labels.EXECUTOR: revision.strategy,
        }


def _is_cpu(metric: Object) -> bool:
    sources = (metric.get("resource"), metric.get("containerResource"))
    return any(isinstance(source, dict) and source.get("name") == "cpu" for source in sources)
