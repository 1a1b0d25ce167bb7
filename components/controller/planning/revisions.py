"""A function, with its environment, package, secrets and configmaps, as one revision."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import orjson

from fissile.components.controller.catalog import Lookup
from fissile.components.controller.support import why_idle
from fissile.model import plans
from fissile.model.names import token
from fissile.model.resources.configuration import ConfigMap, Configuration, Secret
from fissile.model.resources.delivery import Destination
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function, FunctionSpec
from fissile.model.resources.package import Package
from fissile.model.resources.pods import memory_limit

_Kind = Literal["secret", "configmap"]
_KINDS: dict[_Kind, type[Configuration]] = {"secret": Secret, "configmap": ConfigMap}

# The rest, such as time limits and scale, can change under a running instance.
_INSTANCE_FIELDS = {
    "namespace",
    "name",
    "uid",
    "environment",
    "strategy",
    "code",
    "mounts",
    "variables",
    "obstacle",
    "calls_per_instance",
    "once_only",
}
# Counted only when set, so that an upgrade gives no function a new revision.
_ADDED_FIELDS = {"code": {"entrypoint_type"}}
_POD_FIELDS = {
    "resources",
    "image_pull_secret",
    "termination_grace_period",
    "allowed_functions_per_container",
}


@dataclass(frozen=True)
class Blocker:
    """Why a function cannot start. `reason` is for its Ready condition."""

    reason: str
    message: str
    passing: bool = False


def is_python(environment: Environment) -> bool:
    """Whether it runs one of Fissile's own Python runtimes."""
    return environment.spec.is_python and not environment.spec.runtime.command


def entrypoint_of(function: Function, environment: Environment) -> str:
    name = function.spec.package.function_name if environment.spec.version > 1 else ""
    # gunicorn and uvicorn write `module:app`.
    return name.replace(":", ".") if is_python(environment) else name


def revision_of(function: Function, resources: Lookup) -> plans.Revision:
    spec, namespace = function.spec, function.namespace
    environment = resources.get(Environment, namespace, spec.environment.name)
    package = resources.get(Package, namespace, spec.package.package_ref.name)
    code = None
    if environment and package and package.status.archive and spec.executor_type != "container":
        code = plans.Code(
            digest=package.status.archive,
            entrypoint=entrypoint_of(function, environment),
            entrypoint_type=spec.package.entrypoint_type,
            keep_archive=environment.spec.keep_archive,
            filename=package.status.filename,
        )
    found = blocker_of(function, resources)
    pooled, policy = spec.executor_type == "poolmgr", spec.invocation
    revision = plans.Revision(
        id="",
        namespace=namespace,
        name=function.name,
        uid=function.metadata.uid,
        resource_version=function.metadata.resource_version,
        environment=spec.environment.name,
        strategy=spec.executor_type,
        code=code,
        files=tuple(
            plans.File(name=it.name, digest=it.digest, url=it.remote_url, unpack=it.unpack)
            for it in spec.files
        ),
        mounts=tuple(_mounts(spec)),
        variables=tuple(_variables(spec)),
        obstacle=plans.NotReady(message=found.message, passing=found.passing) if found else None,
        timeout=spec.function_timeout,
        idle_timeout=spec.idle_timeout,
        specialization_timeout=spec.execution.specialization_timeout,
        min_instances=0 if pooled else spec.execution.min_scale,
        max_instances=spec.concurrency if pooled else spec.execution.max_scale,
        retained_instances=spec.retain_pods,
        calls_per_instance=spec.requests_per_pod,
        once_only=spec.once_only,
        preload=spec.preload and not resources.on_kubernetes,
        memory_limit=_memory_limit(function, environment, resources.on_kubernetes),
        streaming=_streaming(spec),
        publishes=spec.publishes,
        calls=spec.calls,
        workflows=spec.workflows,
        async_retry=plans.Retry(
            attempts=policy.retry.max_attempts,
            base=policy.retry.backoff_base_seconds,
            cap=policy.retry.backoff_cap_seconds,
            jitter=policy.retry.jitter,
            max_age=policy.max_age_seconds,
        ),
        on_success=_destination(policy.on_success),
        on_failure=_destination(policy.on_failure),
        keyspace=keyspace_of(function),
        async_rate=policy.rate,
        async_concurrency=policy.concurrency,
        async_flow=policy.flow,
        max_depth=spec.max_depth,
    )
    identity = [
        revision.model_dump(mode="json", include=_INSTANCE_FIELDS, exclude=_ADDED_FIELDS),
        environment and [environment.spec.version, environment.spec.runtime.to_json()],
        _configuration_marks(function, resources),
    ]
    identity += [[file.name, file.digest, file.unpack] for file in revision.files]
    if spec.package.entrypoint_type:
        identity.append([spec.package.entrypoint_type])
    if revision.preload:
        identity.append(["preload"])
    if revision.keyspace:
        # An instance gets its token as it loads.
        identity.append({"keyspace": revision.keyspace.name})
    if resources.on_kubernetes:
        identity.append(_pod_shape(function, environment))
    elif revision.memory_limit:
        identity.append([revision.memory_limit])
    text = orjson.dumps(identity, option=orjson.OPT_SORT_KEYS).decode()
    return revision.model_copy(
        update={"id": token(text), "configuration": configuration_of(revision, resources)}
    )


def keyspace_of(function: Function) -> plans.Keyspace | None:
    if (state := function.spec.state) is None:
        return None
    sticky = {state.sticky.source: state.sticky.name} if state.sticky else {}
    return plans.Keyspace(
        name=state.keyspace or function.name,
        default_ttl=parse_duration(state.default_ttl) if state.default_ttl else 0,
        max_value_bytes=state.max_value_bytes,
        max_keys=state.max_keys,
        sticky_header=sticky.get("header", ""),
        sticky_parameter=sticky.get("queryparam", ""),
    )


def configuration_of(revision: plans.Revision, resources: Lookup) -> str:
    sources = [*revision.mounts, *(it.source for it in revision.variables if it.source)]
    found = (resources.get(_KINDS[it.kind], revision.namespace, it.name) for it in sources)
    marks = [f"{it.metadata.uid} {it.metadata.generation}" if it else "" for it in found]
    return token(*marks) if marks else ""


def lost_source(revision: plans.Revision, resources: Lookup) -> bool:
    """Whether a secret or a configmap that the revision needs has been deleted."""
    needed = (it.source for it in revision.variables if it.source and not it.optional)
    sources = [*revision.mounts, *needed]
    return not all(resources.get(_KINDS[it.kind], revision.namespace, it.name) for it in sources)


def blocker_of(function: Function, resources: Lookup) -> Blocker | None:
    if message := why_idle(function, resources.on_kubernetes):
        return Blocker("NotSupported", message)
    if function.spec.executor_type == "container":
        return missing_configuration(function, resources)
    name = function.spec.environment.name
    environment = resources.get(Environment, function.namespace, name)
    if environment is None:
        return Blocker(
            "EnvironmentNotFound", f"environment {name!r} does not exist; see `fissile env create`"
        )
    if message := why_idle(environment, resources.on_kubernetes):
        return Blocker("NotSupported", f"environment {name!r}: {message}")
    shared = environment.spec.allowed_functions_per_container == "infinite"
    if function.spec.state and shared and resources.on_kubernetes:
        return Blocker(
            "NotSupported",
            f"functions of environment {name!r} share a pod, and would share the token of their "
            "state; set its allowedFunctionsPerContainer to single",
        )
    return _package_blocker(function, resources) or missing_configuration(function, resources)


def missing_configuration(function: Function, resources: Lookup) -> Blocker | None:
    needs = [(mount, "") for mount in _mounts(function.spec)]
    needs += [(v.source, v.key) for v in _variables(function.spec) if v.source and not v.optional]
    for source, key in needs:
        kind = _KINDS[source.kind]
        found = resources.get(kind, function.namespace, source.name)
        if found is None:
            return Blocker(
                f"{kind.__name__}NotFound",
                f"{kind.noun} {source.name!r} does not exist; see `fissile {kind.noun} create`",
            )
        if key and key not in found.files():
            return Blocker(
                "KeyNotFound",
                f"{kind.noun} {source.name!r} has no key {key[:80]!r}; "
                f"see `fissile {kind.noun} update`",
            )
    return None


def _package_blocker(function: Function, resources: Lookup) -> Blocker | None:
    name = function.spec.package.package_ref.name
    package = resources.get(Package, function.namespace, name)
    if package is None:
        return Blocker(
            "PackageNotFound", f"package {name!r} does not exist; see `fissile pkg create`"
        )
    if message := why_idle(package, resources.on_kubernetes):
        return Blocker("NotSupported", f"package {name!r}: {message}")
    if package.status.archive:
        return None
    if package.status.build_status == "failed":
        return Blocker(
            "PackageBuildFailed",
            f"package {name!r} failed to build; see `fissile pkg info --name {name}`",
        )
    return Blocker("BuildPending", f"package {name!r} is being built", passing=True)


def _memory_limit(function: Function, environment: Environment | None, on_kubernetes: bool) -> int:
    in_pool_pod = on_kubernetes and function.spec.executor_type == "poolmgr"
    own = 0 if in_pool_pod else memory_limit(function.spec.resources)
    return own or memory_limit(environment.spec.resources if environment else None)


def _pod_shape(function: Function, environment: Environment | None) -> list[object]:
    spec = function.spec
    # A pool's pods are made before their function is known.
    shape: list[object] = [] if spec.executor_type == "poolmgr" else [spec.resources, spec.pod_spec]
    if environment:
        shape.append(environment.spec.model_dump(mode="json", include=_POD_FIELDS))
    return shape


def _configuration_marks(function: Function, resources: Lookup) -> list[object]:
    """They change with the values, and say nothing about them."""
    spec, namespace = function.spec, function.namespace
    found = [
        *(resources.get(Secret, namespace, name) for name in sorted(spec.secret_names)),
        *(resources.get(ConfigMap, namespace, name) for name in sorted(spec.config_map_names)),
    ]
    return [it and [it.metadata.uid, it.metadata.generation] for it in found]


def _streaming(spec: FunctionSpec) -> plans.Streaming | None:
    if spec.streaming is None:
        return None
    return plans.Streaming(
        idle_timeout=spec.streaming.effective_idle_timeout,
        max_duration=spec.streaming.max_duration_seconds,
    )


def _mounts(spec: FunctionSpec) -> Iterator[plans.Mount]:
    for mount in spec.secrets:
        yield plans.Mount(kind="secret", name=mount.name, path=mount.mount_path)
    for mount in spec.config_maps:
        yield plans.Mount(kind="configmap", name=mount.name, path=mount.mount_path)


def _variables(spec: FunctionSpec) -> Iterator[plans.Variable]:
    for whole in spec.env_from:
        if source := whole.secret_ref or whole.config_map_ref:
            mount = _source(source.name, is_secret=whole.secret_ref is not None)
            yield plans.Variable(name=whole.prefix, source=mount, optional=source.optional)
    for variable in spec.env:
        origin = variable.value_from
        if origin and (entry := origin.secret_key_ref or origin.config_map_key_ref):
            mount = _source(entry.name, is_secret=origin.secret_key_ref is not None)
            yield plans.Variable(
                name=variable.name, source=mount, key=entry.key, optional=entry.optional
            )
        else:
            yield plans.Variable(name=variable.name, value=variable.value)


def _source(name: str, is_secret: bool) -> plans.Mount:
    return plans.Mount(kind="secret" if is_secret else "configmap", name=name)


def _destination(destination: Destination | None) -> plans.Destination | None:
    if destination and destination.function:
        to = destination.function
        return plans.Destination(function=to.name, alias=to.alias, version=to.version)
    if destination and destination.topic and destination.topic.built_in:
        return plans.Destination(topic=destination.topic.topic)
    return None
