"""What manifests can say and this release does not honour. A feature that lands deletes its row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from fissile.model.resources.base import Resource
from fissile.model.resources.delivery import Destination
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.http_trigger import HTTPTrigger
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.model.resources.package import Package
from fissile.model.state import LARGEST_VALUE
from fissile.storage.lanes.bridges import adapters

R = TypeVar("R", bound=Resource)


class Effect(Enum):
    # The object works without it.
    IGNORED = auto()
    # The object is stored, does nothing, and is not Ready.
    IDLE = auto()


@dataclass(frozen=True)
class Gap(Generic[R]):
    kind: type[R]
    field: str
    effect: Effect = Effect.IGNORED
    # By default, whenever the field has a value.
    applies: Callable[[R], object] | None = None
    instead: str = ""
    # It is honoured where instances are pods.
    needs_kubernetes: bool = False

    @property
    def message(self) -> str:
        outcome = {
            Effect.IGNORED: ", and has no effect",
            Effect.IDLE: f", so the {self.kind.noun} does nothing",
        }[self.effect]
        where = " without Kubernetes" if self.needs_kubernetes else ""
        advice = self.instead and f"; {self.instead}"
        return f"{self.field} is not supported yet{where}{outcome}{advice}"


def _destinations(function: Function) -> list[Destination]:
    policy = function.spec.invocation
    return [to for to in (policy.on_success, policy.on_failure) if to]


def _beyond_variables(container: dict[str, Any] | None) -> bool:
    parts = container or {}
    references = [v for v in parts.get("env") or () if isinstance(v, dict) and v.get("valueFrom")]
    return bool(references) or any(parts[key] for key in parts.keys() - {"name", "env"})


def _beyond_memory(resource: Environment | Function) -> bool:
    sections = (resource.spec.resources or {}).values()
    return any(name != "memory" for amounts in sections for name in amounts)


_RESOURCES = "spec.resources, beyond memory,"
_STRATEGY = "spec.InvokeStrategy.ExecutionStrategy"

GAPS: tuple[Gap[Any], ...] = (
    Gap(
        Environment,
        "a spec.runtime of an unknown language",
        Effect.IDLE,
        lambda it: not (it.spec.language or it.spec.runtime.command),
        "name the language with --runtime, or a program with --runtime-command",
        needs_kubernetes=True,
    ),
    Gap(Environment, "spec.runtime.podspec", needs_kubernetes=True),
    Gap(Environment, "spec.builder.podspec", needs_kubernetes=True),
    Gap(
        Environment,
        "spec.runtime.container, beyond literal env,",
        applies=lambda it: _beyond_variables(it.spec.runtime.container),
        needs_kubernetes=True,
    ),
    Gap(
        Environment,
        "spec.builder.container, beyond literal env,",
        applies=lambda it: _beyond_variables(it.spec.builder.container),
        needs_kubernetes=True,
    ),
    Gap(Environment, _RESOURCES, applies=_beyond_memory, needs_kubernetes=True),
    Gap(Environment, "spec.imagepullsecret", needs_kubernetes=True),
    Gap(Environment, "spec.allowAccessToExternalNetwork"),
    Gap(
        Environment,
        "spec.allowedFunctionsPerContainer infinite",
        applies=lambda it: it.spec.allowed_functions_per_container == "infinite",
        needs_kubernetes=True,
    ),
    Gap(Package, "spec.deployment.oci", Effect.IDLE, instead="give an archive"),
    Gap(
        Function,
        f"{_STRATEGY}.ExecutorType container",
        Effect.IDLE,
        lambda it: it.spec.executor_type == "container",
        "use poolmgr or newdeploy",
        needs_kubernetes=True,
    ),
    Gap(
        Function,
        f"{_STRATEGY}.TargetCPUPercent",
        instead="functions scale on waiting calls",
        needs_kubernetes=True,
    ),
    Gap(
        Function,
        f"{_STRATEGY}.hpaMetrics",
        instead="functions scale on waiting calls",
        needs_kubernetes=True,
    ),
    Gap(Function, f"{_STRATEGY}.hpaBehavior", needs_kubernetes=True),
    Gap(Function, "spec.podspec", needs_kubernetes=True),
    Gap(Function, _RESOURCES, applies=_beyond_memory, needs_kubernetes=True),
    Gap(
        Function,
        "spec.provisionedConcurrency with onceOnly",
        applies=lambda it: it.spec.provisioned_concurrency and it.spec.once_only,
        instead="raise the environment's poolsize",
    ),
    Gap(Function, "spec.state.backend", instead="state is kept on the bus"),
    Gap(
        Function,
        f"spec.state.maxValueBytes above {LARGEST_VALUE}",
        applies=lambda it: it.spec.state and it.spec.state.max_value_bytes > LARGEST_VALUE,
    ),
    Gap(
        Function,
        "a Kafka topic in spec.invocation",
        applies=lambda it: any(to.topic and not to.topic.built_in for to in _destinations(it)),
    ),
    Gap(HTTPTrigger, "spec.createingress", needs_kubernetes=True),
    Gap(HTTPTrigger, "spec.routeConfig", needs_kubernetes=True),
    Gap(
        MessageQueueTrigger,
        "this type of outside broker",
        Effect.IDLE,
        lambda it: it.spec.outside and it.spec.outside not in adapters(),
        "install a plug-in for it",
    ),
    Gap(
        MessageQueueTrigger,
        "spec.metadata",
        applies=lambda it: not it.spec.outside and it.spec.metadata,
    ),
    Gap(MessageQueueTrigger, "spec.pollingInterval"),
    Gap(MessageQueueTrigger, "spec.cooldownPeriod"),
    Gap(MessageQueueTrigger, "spec.minReplicaCount"),
    Gap(MessageQueueTrigger, "spec.maxReplicaCount", instead="use spec.maxConcurrency"),
    Gap(
        MessageQueueTrigger,
        "spec.secret",
        applies=lambda it: not it.spec.outside and it.spec.secret,
    ),
    Gap(MessageQueueTrigger, "spec.podspec"),
)


def gaps_in(resource: Resource, *effects: Effect, on_kubernetes: bool) -> Iterator[Gap[Any]]:
    """Those with one of these effects, or all of them."""
    for gap in GAPS:
        if gap.kind is not type(resource) or (effects and gap.effect not in effects):
            continue
        if gap.needs_kubernetes and on_kubernetes:
            continue
        if gap.applies(resource) if gap.applies else _value_at(resource, gap.field):
            yield gap


def why_idle(resource: Resource, on_kubernetes: bool) -> str:
    gaps = gaps_in(resource, Effect.IDLE, on_kubernetes=on_kubernetes)
    return next((gap.message for gap in gaps), "")


def _value_at(value: Any, path: str) -> Any:
    for step in path.split("."):
        if value is None:
            return None
        names = {info.alias: name for name, info in type(value).model_fields.items()}
        value = getattr(value, names[step])
    return value
