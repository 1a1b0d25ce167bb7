"""Rules that span several resources. They judge a change against the request's end state."""

from collections.abc import Iterator, Sequence

from fissile.components.controller.admission.changes import Change
from fissile.components.controller.admission.releases import check_release
from fissile.components.controller.catalog import (
    Draft,
    callees_of,
    links_of,
    references_of,
    route_link,
)
from fissile.components.controller.planning import tools
from fissile.components.controller.planning.revisions import (
    blocker_of,
    is_python,
    missing_configuration,
)
from fissile.components.controller.planning.routes import (
    conflicts_of,
    describe_conflict,
    why_keyless,
)
from fissile.components.controller.support import gaps_in
from fissile.model.errors import Conflict, Invalid
from fissile.model.resources.base import Resource
from fissile.model.resources.canary import CanaryConfig
from fissile.model.resources.configuration import Secret
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.resources.http_trigger import HTTPTrigger
from fissile.model.resources.message_queue_trigger import BROKER_TYPES, MessageQueueTrigger
from fissile.model.resources.package import Package
from fissile.model.resources.problems import InvalidResource, Problem
from fissile.model.resources.states import every_state
from fissile.model.resources.trigger import Trigger, creation_order
from fissile.model.resources.versions import FunctionAlias, FunctionVersion
from fissile.model.resources.workflow import Workflow
from fissile.model.resources.workflow_run import WorkflowRun
from fissile.storage.lanes.bridges import adapters, missing_extra

_MOST_NAMED = 5


def check(change: Change, draft: Draft) -> list[str]:
    """Returns warnings, or raises."""
    resource = change.new
    if resource is None:
        return list(_check_deletion(change, draft))
    # What was dangling before does not stand in the way of another edit.
    known = set(links_of(change.old)) if change.old else set()
    warnings = [gap.message for gap in gaps_in(resource, on_kubernetes=draft.on_kubernetes)]
    warnings += check_release(change, draft)
    match resource:
        case Package():
            name = resource.spec.environment.name
            _require(resource, "spec.environment.name", Environment, name, draft, known)
        case Function() if resource.spec.executor_type != "container":
            warnings += _check_function(resource, draft, known)
        case Function() if missing := missing_configuration(resource, draft):
            warnings.append(missing.message)
        case WorkflowRun() if change.old is None:
            name = resource.spec.workflow_ref
            _require(resource, "spec.workflowRef", Workflow, name, draft, known)
        case HTTPTrigger():
            _check_route(resource, change.old, draft)
            warnings += _check_signature(resource, change.old, draft)
        case Secret():
            _check_signed_routes(resource, change.old, draft)
        case MessageQueueTrigger():
            for kind, name in callees_of(resource.spec.function_ref):
                _require(resource, "spec.functionref.name", kind, name, draft, known)
            warnings += _check_broker(resource)
    if isinstance(resource, Function):
        warnings += _check_tool(resource, change.old, draft)
        warnings += [
            f"it may call function {name!r}, which does not exist; see `fissile fn list`"
            for name in resource.spec.calls
            if name != "*" and draft.get(Function, resource.namespace, name) is None
        ]
    if isinstance(resource, Trigger | Workflow):
        callees = (callee for it in references_of(resource) for callee in callees_of(it))
        warnings += [
            f"{kind.noun} {name!r} does not exist; see `fissile {kind.info().command} create`"
            for kind, name in dict.fromkeys(callees)
            if draft.get(kind, resource.namespace, name) is None
        ]
    if isinstance(resource, Workflow) and not resource.spec.function:
        warnings += _check_tasks(resource, draft)
    return warnings


def _check_tasks(graph: Workflow, draft: Draft) -> Iterator[str]:
    for path, state in every_state(graph.spec.states):
        if (task := state.function) and task.type != "workflow":
            other = draft.get(Workflow, graph.namespace, task.name)
            if other and other.spec.function and other.spec.function.name == task.name:
                yield f"spec.states.{path}: {task.name!r} is a workflow; add `type: workflow`"


def name_some(resources: Sequence[Resource]) -> str:
    names = ", ".join(f"{it.noun} {it.name!r}" for it in resources[:_MOST_NAMED])
    return names + (f" and {rest} more" if (rest := len(resources) - _MOST_NAMED) > 0 else "")


def _require(
    resource: Resource, field: str, kind: type[Resource], name: str, draft: Draft, known: set[str]
) -> None:
    namespace = resource.namespace
    if draft.get(kind, namespace, name) is None and kind.key_for(namespace, name) not in known:
        message = (
            f"{kind.noun} {name!r} does not exist in namespace {namespace!r}; create it, or see "
            f"`fissile {kind.noun} list`"
        )
        problem = Problem(tuple(field.split(".")), message)
        raise InvalidResource(f"{resource.noun} {resource.name!r}", [problem])


def _check_function(function: Function, draft: Draft, known: set[str]) -> Iterator[str]:
    spec = function.spec
    _require(function, "spec.environment.name", Environment, spec.environment.name, draft, known)
    package = spec.package.package_ref.name
    _require(function, "spec.package.packageref.name", Package, package, draft, known)
    blocker = blocker_of(function, draft)
    if blocker and blocker.reason in ("NotSupported", "EnvironmentNotFound", "PackageNotFound"):
        yield blocker.message
    if missing := missing_configuration(function, draft):
        yield missing.message
    if draft.on_kubernetes and spec.executor_type == "poolmgr":
        for field, value in (("resources", spec.resources), ("podspec", spec.pod_spec)):
            if value:
                yield f"spec.{field} has no effect on poolmgr; set it on the environment"
    environment = draft.get(Environment, function.namespace, spec.environment.name)
    if spec.preload and draft.on_kubernetes:
        yield "spec.preload has no effect where instances are pods; raise spec.requestsPerPod"
    elif spec.preload and environment and not is_python(environment):
        yield f"spec.preload has no effect, because environment {environment.name!r} is not Python"
    if environment and environment.spec.version == 1 and spec.package.function_name:
        yield f"the entrypoint is ignored, because environment {environment.name!r} has version 1"


def _check_tool(function: Function, old: Resource | None, draft: Draft) -> Iterator[str]:
    tool = function.spec.tool
    if tool is None:
        return
    others = tools.namesakes(function, draft)
    if not (isinstance(old, Function) and old.spec.tool == tool):
        if problem := tools.schema_problem(tool):
            path = ("spec", "tool", "inputSchema")
            raise InvalidResource(f"function {function.name!r}", [Problem(path, problem)])
        for other in others:
            if other.namespace == function.namespace:
                raise Conflict(tools.describe_conflict(other))
    if found := tools.why_not_offered(function, tool, draft):
        yield found[1]
    elif any(other.namespace != function.namespace for other in others):
        yield (
            f"another namespace has a tool {function.tool_name!r} too; a token that reaches both "
            "gets the older one, unless its URL ends in ?namespace=NAME"
        )
    if tool.alias and not draft.get(FunctionAlias, function.namespace, tool.alias):
        yield f"its tool calls the alias {tool.alias!r}, which does not exist; see `fissile alias`"


def _check_broker(trigger: MessageQueueTrigger) -> Iterator[str]:
    broker = trigger.spec.outside
    if broker and (missing := missing_extra(broker)):
        yield missing
    trigger.check_names_at_broker()
    if broker and broker not in BROKER_TYPES and broker not in adapters():
        raise Invalid(
            f"{trigger.noun} {trigger.name!r}: unsupported message queue type {broker!r}; leave "
            f"it out for built-in topics, or use one of {', '.join(sorted(adapters()))}"
        )


def _check_route(trigger: HTTPTrigger, old: Resource | None, draft: Draft) -> None:
    held: set[str] = set()
    if isinstance(old, HTTPTrigger) and route_link(old) == route_link(trigger):
        held = set(old.spec.all_methods)
    if held.issuperset(trigger.spec.all_methods):
        return
    for other in conflicts_of(trigger, draft):
        # Of two new routes in one request, the later is to blame.
        if old or not draft.touches(other.key) or creation_order(other) < creation_order(trigger):
            raise Conflict(describe_conflict(trigger, other))


def _check_signature(trigger: HTTPTrigger, old: Resource | None, draft: Draft) -> Iterator[str]:
    signature = trigger.spec.signature
    if signature is None:
        return
    if problem := why_keyless(trigger, draft):
        if not (isinstance(old, HTTPTrigger) and old.spec.signature == signature):
            subject = f"{trigger.noun} {trigger.name!r}"
            raise InvalidResource(subject, [Problem(("spec", "signature"), problem)])
        yield problem
    elif secret := draft.get(Secret, trigger.namespace, signature.secret):
        for name in sorted(set(signature.keys) - set(secret.data)):
            yield f"secret {secret.name!r} has no entry {name!r}, so only the other keys count"


def _check_signed_routes(secret: Secret, old: Resource | None, draft: Draft) -> None:
    """A change to a secret must leave a key to each route that had one."""
    before = Draft(draft)
    before.set(secret.key, old)
    for route in draft.users(secret.key, HTTPTrigger):
        if (problem := why_keyless(route, draft)) and not why_keyless(route, before):
            raise Conflict(f"{route.noun} {route.name!r} would refuse every request: {problem}")


def _check_deletion(change: Change, draft: Draft) -> Iterator[str]:
    old = change.subject
    if isinstance(old, Environment | Package):
        versions = draft.users(old.key, FunctionVersion)
        users: list[Resource] = [*draft.users(old.key, Function)]
        users += [version for version in versions if draft.users(version.key, Resource)]
        if users and not change.force:
            raise Conflict(
                f"{old.noun} is used by at least one function, use -f to force delete: "
                f"{old.name!r} runs {name_some(users)}"
            )
    elif isinstance(old, CanaryConfig):
        if old.status.status == "pending" and old.status.weight:
            yield f"it had not ended, so {old.spec.new_function} stays at {old.status.weight}%"
    elif named := draft.users(old.key, Resource):
        if isinstance(old, FunctionVersion | FunctionAlias):
            if not draft.get(Function, old.namespace, old.spec.function_name):
                return
            if isinstance(old, FunctionVersion):
                raise Conflict(
                    f"{old.noun} {old.name!r} is used by {name_some(named)}; change that first"
                )
        yield f"it is still named by {name_some(named)}"
