"""All that an instance needs to become one function's, gathered from the resources."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from fissile.bus.kv import Bucket
from fissile.fetcher.placement import code_name, mounted_files
from fissile.model.errors import FissileError, Invalid, NotFound
from fissile.model.plans import Code, Mount, Revision
from fissile.model.resources.configuration import ConfigMap, Configuration, Secret
from fissile.model.resources.variables import is_reserved_variable

_KINDS: dict[str, type[Configuration]] = {"secret": Secret, "configmap": ConfigMap}
_LONGEST_MESSAGE = 300

# The entries of each secret or configmap, by kind and name; None for one that does not exist.
_Sources = Mapping[tuple[str, str], dict[str, bytes] | None]


class LoadFailed(FissileError):
    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail

    @classmethod
    def from_traceback(cls, text: str) -> Self:
        # The exception's own line is the first one that is flush left after the last frame.
        lines = text[max(text.rfind('  File "'), 0) :].splitlines()
        last = next((line for line in lines if line[:1].strip()), "the function failed to load")
        return cls(last[:_LONGEST_MESSAGE], text)


class InstanceLost(Exception):
    """The instance hung up while it loaded the function."""


@dataclass(frozen=True)
class Specialization:
    revision: Revision
    code: Code
    environment_version: int
    files: dict[str, bytes] = field(repr=False)
    variables: dict[str, str] = field(repr=False)

    @property
    def code_name(self) -> str:
        return code_name(self.environment_version)

    def order(self, filepath: str) -> dict[str, Any]:
        """The body of `POST /v2/specialize`. Other runtimes than ours ignore `fissile`."""
        revision = self.revision
        return {
            "filepath": filepath,
            "functionName": self.code.entrypoint if self.environment_version > 1 else "",
            "url": "",
            "FunctionMetadata": {
                "name": revision.name,
                "namespace": revision.namespace,
                "uid": revision.uid,
                "resourceVersion": revision.resource_version,
            },
            "envVersion": self.environment_version,
            "fissile": {
                "exclusive": True,
                "requestsPerPod": revision.calls_per_instance,
                "onceOnly": revision.once_only,
                "sourceName": self.code.filename or f"{revision.name}.py",
                "variables": self.variables,
                "entrypointType": self.code.entrypoint_type,
                "timeout": revision.timeout,
            },
        }


class Loader(Protocol):
    """Takes a specialization to an instance. Each back end has its own way."""

    # Whether the instances then announce their calls to routers.
    announces: bool

    async def load(
        self, workload: str, address: str, specialization: Specialization
    ) -> float | None:
        """May return how many of its seconds the function's next instance will be spared.

        Raises Unavailable if the function is not to blame; else FissileError or InstanceLost.
        """


async def gather(resources: Bucket, revision: Revision, environment_version: int) -> Specialization:
    """Reads secrets from the bucket itself: a local copy could be older than the revision."""
    if revision.code is None:
        raise Invalid(f"function {revision.name!r} has no code; see `fissile package list`")
    sources = await _read_sources(resources, revision)
    files: dict[str, bytes] = {}
    for mount in revision.mounts:
        files |= mounted_files(revision.namespace, mount, _entries(sources, mount))
    variables = _variables(revision, sources)
    return Specialization(revision, revision.code, environment_version, files, variables)


async def gather_variables(resources: Bucket, revision: Revision) -> dict[str, str]:
    return _variables(revision, await _read_sources(resources, revision))


async def _read_sources(resources: Bucket, revision: Revision) -> _Sources:
    references = [*revision.mounts, *(v.source for v in revision.variables if v.source)]
    names = list({(reference.kind, reference.name) for reference in references})
    found = await asyncio.gather(*(_read(resources, revision.namespace, *name) for name in names))
    return dict(zip(names, found, strict=True))


async def _read(resources: Bucket, namespace: str, kind: str, name: str) -> dict[str, bytes] | None:
    model = _KINDS[kind]
    resource = await resources.get(model.key_for(namespace, name), model)
    return resource.files() if resource else None


def _entries(sources: _Sources, source: Mount, optional: bool = False) -> dict[str, bytes]:
    entries = sources[source.kind, source.name]
    if entries is None and not optional:
        raise NotFound(
            f"no {source.kind} {source.name!r}; make it with `fissile {source.kind} create`"
        )
    return entries or {}


def _variables(revision: Revision, sources: _Sources) -> dict[str, str]:
    variables: dict[str, str] = {}
    for variable in revision.variables:
        source = variable.source
        if source is None:
            variables[variable.name] = variable.value
            continue
        entries = _entries(sources, source, variable.optional)
        if not variable.key:
            for key, content in entries.items():
                if not is_reserved_variable(variable.name + key):
                    variables[variable.name + key] = _text(source, key, content)
        elif variable.key in entries:
            variables[variable.name] = _text(source, variable.key, entries[variable.key])
        elif not variable.optional:
            raise NotFound(
                f"{source.kind} {source.name!r} has no key {variable.key!r}, which the variable "
                f"{variable.name} needs; add the key, or mark the reference optional"
            )
    return variables


def _text(source: Mount, key: str, content: bytes) -> str:
    try:
        if b"\0" not in content:
            return content.decode()
    except UnicodeDecodeError:
        pass
    raise Invalid(
        f"the key {key!r} of {source.kind} {source.name!r} is not text, "
        "so it cannot be a variable; read it as a file"
    )
