"""Function: code, the environment that runs it, and how it scales."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fissile.model.names import tool_name, topic_matches
from fissile.model.resources.archive import Archive, FunctionFile, SourceArchive
from fissile.model.resources.base import FissionResource, Status
from fissile.model.resources.delivery import Invocation
from fissile.model.resources.features import (
    ProvisionedConcurrency,
    State,
    Streaming,
    Tool,
    Versioning,
)
from fissile.model.resources.fields import (
    Count,
    InnerPath,
    NameOrAny,
    OptionalName,
    Percent,
    Text,
    TopicPattern,
    zero_means,
)
from fissile.model.resources.languages import EntrypointType
from fissile.model.resources.model import InOwnNamespace, Model
from fissile.model.resources.pods import JsonObject, KubernetesObject, PodSpec, Resources
from fissile.model.resources.problems import InvalidField
from fissile.model.resources.references import EnvironmentRef, Reference
from fissile.model.resources.variables import EnvFrom, EnvVar, why_too_late

ExecutorType = Literal["poolmgr", "newdeploy", "container"]


class PackageRef(InOwnNamespace):
    name: OptionalName = ""
    resource_version: Text = Field(default="", alias="resourceversion")


class FunctionPackage(Model):
    package_ref: PackageRef = Field(default_factory=PackageRef, alias="packageref")
    function_name: str = ""  # The entrypoint.
    entrypoint_type: EntrypointType = ""  # How it is called, where the runtime cannot tell.
    # Code named in the function itself, for which the controller keeps a package.
    source: SourceArchive = None

    @classmethod
    def expand(cls, written: Any) -> Any:
        """`package: {type: git, url: ...}` stands for `package: {source: {type: git, ...}}`."""
        if not isinstance(written, Mapping):
            return written
        source = {k: v for k, v in written.items() if str(k).lower() in Archive.model_fields}
        if not source:
            return written
        return {k: v for k, v in written.items() if k not in source} | {"source": source}


class Mount(Reference):
    """A secret or configmap whose entries the function reads as files."""

    mount_path: InnerPath = ""


class ExecutionStrategy(Model):
    executor_type: ExecutorType = Field(default="poolmgr", alias="ExecutorType")
    min_scale: Count = Field(default=0, alias="MinScale")
    max_scale: Count = Field(default=0, alias="MaxScale")
    target_cpu_percent: Percent = Field(default=0, alias="TargetCPUPercent")
    specialization_timeout: Annotated[Count, zero_means(120)] = Field(
        default=120, alias="SpecializationTimeout"
    )
    hpa_metrics: tuple[JsonObject, ...] = ()
    hpa_behavior: KubernetesObject = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        least = max(self.min_scale, 1)
        if self.executor_type != "poolmgr" and self.max_scale < least:
            raise InvalidField(
                "MaxScale",
                f"must be at least {least} for {self.executor_type} with MinScale {self.min_scale}",
            )
        return self


class InvokeStrategy(Model):
    strategy_type: Literal["execution"] = Field(default="execution", alias="StrategyType")
    execution_strategy: ExecutionStrategy = Field(
        default_factory=ExecutionStrategy, alias="ExecutionStrategy"
    )


class FunctionSpec(Model):
    environment: EnvironmentRef = Field(default_factory=EnvironmentRef)
    package: FunctionPackage = Field(default_factory=FunctionPackage)
    secrets: tuple[Mount, ...] = ()
    config_maps: tuple[Mount, ...] = Field(default=(), alias="configmaps")
    files: Annotated[tuple[FunctionFile, ...], Field(max_length=100)] = ()
    env: tuple[EnvVar, ...] = ()
    env_from: tuple[EnvFrom, ...] = ()
    resources: Resources = None
    invoke_strategy: InvokeStrategy = Field(default_factory=InvokeStrategy, alias="InvokeStrategy")
    function_timeout: Annotated[Count, zero_means(60)] = 60
    idle_timeout: Count = Field(default=120, alias="idletimeout")
    concurrency: Annotated[Count, zero_means(500)] = 500
    requests_per_pod: Annotated[Count, zero_means(1)] = 1
    once_only: bool = False
    # Import the code once, and fork the instances from that process.
    preload: bool = False
    retain_pods: Count = 0
    pod_spec: PodSpec = Field(default=None, alias="podspec")
    streaming: Streaming | None = None
    invocation: Invocation = Field(default_factory=Invocation)
    versioning: Versioning | None = None
    provisioned_concurrency: ProvisionedConcurrency | None = None
    state: State | None = None
    tool: Tool | None = None
    publishes: tuple[TopicPattern, ...] = ()
    max_depth: Annotated[int, Field(strict=True, ge=1, le=1_000_000_000)] | None = None
    # The functions of its namespace that it may call or submit.
    calls: tuple[NameOrAny, ...] = ()
    workflows: tuple[NameOrAny, ...] = ()

    @property
    def execution(self) -> ExecutionStrategy:
        return self.invoke_strategy.execution_strategy

    @property
    def executor_type(self) -> ExecutorType:
        return self.execution.executor_type

    @property
    def secret_names(self) -> frozenset[str]:
        """Every secret that the function reads, as files or as variables."""
        keys = (variable.value_from.secret_key_ref for variable in self.env if variable.value_from)
        wholes = (source.secret_ref for source in self.env_from)
        return _names(*self.secrets, *keys, *wholes)

    @property
    def config_map_names(self) -> frozenset[str]:
        keys = (var.value_from.config_map_key_ref for var in self.env if var.value_from)
        wholes = (source.config_map_ref for source in self.env_from)
        return _names(*self.config_maps, *keys, *wholes)

    def may_publish(self, topic: str) -> bool:
        return any(topic_matches(pattern, topic) for pattern in self.publishes)

    @model_validator(mode="after")
    def _check_executor(self) -> Self:
        if self.executor_type == "container":
            if self.pod_spec is None:
                raise InvalidField("podspec", "is required for the container executor")
            if self.state is not None:
                raise InvalidField("state", "does not work with the container executor")
            if self.files:
                raise InvalidField("files", "does not work with the container executor")
        elif not self.environment.name:
            raise InvalidField("environment.name", "is required")
        elif not self.package.package_ref.name and self.package.source is None:
            raise InvalidField("package.packageref.name", "is required, unless a source is given")
        if self.provisioned_concurrency is not None and self.executor_type != "poolmgr":
            raise InvalidField("provisionedConcurrency", "needs poolmgr; here, use MinScale")
        return self

    @model_validator(mode="after")
    def _check_clashes(self) -> Self:
        _check_unique("env", [variable.name for variable in self.env])
        _check_unique("files", [file.name for file in self.files])
        _check_mount_paths("secrets", self.secrets)
        _check_mount_paths("configmaps", self.config_maps)
        return self


def _names(*references: Any) -> frozenset[str]:
    return frozenset(reference.name for reference in references if reference is not None)


def _check_unique(field: str, names: list[str]) -> None:
    seen: set[str] = set()
    for index, name in enumerate(names):
        if name in seen:
            raise InvalidField(f"{field}.{index}.name", f"{name!r} is given twice")
        seen.add(name)


def _check_mount_paths(field: str, mounts: tuple[Mount, ...]) -> None:
    owners: dict[str, str] = {}
    for index, mount in enumerate(mounts):
        folder = posixpath.normpath(mount.mount_path or f"{mount.namespace}/{mount.name}")
        if owners.setdefault(folder, mount.name) != mount.name:
            raise InvalidField(
                f"{field}.{index}.mountPath",
                f"{folder!r} already holds {owners[folder]!r}; give each its own folder",
            )


class FunctionStatus(Status):
    revision: str = ""
    instances: Count = 0
    provisioned_ready: Count | None = None
    provisioned_target: Count | None = None
    provisioned_spec_target: Count | None = None


class Function(FissionResource):
    plural = "functions"
    noun = "function"

    kind: Literal["Function"] = "Function"
    spec: FunctionSpec
    status: FunctionStatus = Field(default_factory=FunctionStatus)

    @property
    def tool_name(self) -> str:
        """Empty unless it is an MCP tool."""
        tool = self.spec.tool
        return tool_name(self.namespace, self.name, tool.tool_name) if tool else ""

    def advice(self) -> Iterator[str]:
        return filter(None, (why_too_late(variable.name) for variable in self.spec.env))
