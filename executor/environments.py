"""An environment, boiled down to what starting its instances takes."""

from dataclasses import dataclass
from typing import Any, Self

from fissile.executor.backends.protocol import Template
from fissile.model.resources.environment import Environment


@dataclass(frozen=True)
class LaunchConfig:
    namespace: str
    name: str
    template: Template
    version: int
    pool_size: int
    grace: float

    @classmethod
    def of(cls, environment: Environment) -> Self:
        spec = environment.spec
        template = Template(
            spec.runtime.image, spec.language or "", _variables(environment), spec.runtime.command
        )
        return cls(
            environment.namespace,
            environment.name,
            template,
            spec.version,
            spec.effective_pool_size,
            spec.termination_grace_period,
        )


def _variables(environment: Environment) -> tuple[tuple[str, str], ...]:
    """The literal variables of the runtime's container. Those of the podspec win."""
    runtime = environment.spec.runtime
    in_pod = _mappings((runtime.pod_spec or {}).get("containers"))
    containers = [
        runtime.container or {},
        *(c for c in in_pod if c.get("name") == environment.name),
    ]
    variables = {
        str(entry["name"]): str(entry.get("value", ""))
        for container in containers
        for entry in _mappings(container.get("env"))
        if entry.get("name") and not entry.get("valueFrom")
    }
    return tuple(sorted(variables.items()))


def _mappings(items: object) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
