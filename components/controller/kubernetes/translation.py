"""A resource as a Kubernetes object, and back. Nothing here does I/O."""

import re
from typing import TypeVar

from pydantic import ValidationError

from fissile.components.controller.admission.drafting import source_package_name
from fissile.components.controller.kubernetes import pruned_fields
from fissile.components.controller.planning.builds import is_built_from_source
from fissile.kube.kinds import Kind, Object
from fissile.kube.names import from_kube, to_kube
from fissile.model.resources.base import Resource, Status
from fissile.model.resources.canary import CanaryConfig, CanaryConfigStatus
from fissile.model.resources.configuration import Configuration
from fissile.model.resources.function import Function
from fissile.model.resources.kinds import BY_PLURAL
from fissile.model.resources.package import Package
from fissile.model.resources.versions import FunctionAlias, FunctionAliasStatus, FunctionVersion
from fissile.model.resources.workflow_run import WorkflowRun, WorkflowRunStatus

R = TypeVar("R", bound=Resource)

# What the user calls a single file of code. It is in the status, which the cluster does not keep.
FILENAME = "fissile.io/filename"
# kubectl keeps the whole manifest here, a secret's values included.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# The generation of an object that may drop pending events. So it never covers a later change.
FORCE = "fissile.io/force"

# Fission's CLI finds a function's versions by these labels.
_VERSION_LABELS = {
    "fission.io/function-name": "functionName",
    "fission.io/function-uid": "functionUID",
}

_NOT_SYNCED = (LAST_APPLIED, FILENAME, FORCE, pruned_fields.ANNOTATION)
_LABEL_VALUE = re.compile(r"[a-z0-9]([-\w.]{0,61}[a-z0-9])?", re.ASCII)
_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")
# The statuses that cannot be worked out again.
_PROGRESS: dict[type[Resource], type[Status]] = {
    CanaryConfig: CanaryConfigStatus,
    FunctionAlias: FunctionAliasStatus,
    WorkflowRun: WorkflowRunStatus,
}


def kind_in_cluster(kind: type[Resource]) -> Kind:
    return Kind(kind.info().api_version, kind.__name__, kind.plural)


def split_key(key: str) -> tuple[type[Resource], str, str]:
    plural, namespace, name = key.split(".", 2)
    return BY_PLURAL[plural], namespace, name


def is_configuration(link: str) -> bool:
    return issubclass(BY_PLURAL.get(link.partition(".")[0], Resource), Configuration)


def key_of(kind: type[Resource], found: Object) -> str:
    return kind.key_for(found["metadata"]["namespace"], from_kube(found["metadata"]["name"]))


def annotation(found: Object, name: str) -> str:
    return str((found["metadata"].get("annotations") or {}).get(name, ""))


def is_forced(found: Object) -> bool:
    return annotation(found, FORCE) == str(found["metadata"]["generation"])


def command_to_force(kind: type[Resource], found: Object) -> str:
    metadata = found["metadata"]
    return (
        f"kubectl annotate --overwrite -n {metadata['namespace']} {kind.plural}.fission.io "
        f"{metadata['name']} {FORCE}={metadata['generation']}"
    )


def labels_for_fission(kind: type[Resource], spec: Object) -> dict[str, str]:
    """They follow from the spec, so only the object in the cluster has them."""
    if kind is not FunctionVersion:
        return {}
    values = {label: str(spec.get(field, "")) for label, field in _VERSION_LABELS.items()}
    return {label: value for label, value in values.items() if _LABEL_VALUE.fullmatch(value)}


def mark_of(found: Object) -> object:
    """Changes with all that a user can write in a custom resource, and not with its status."""
    metadata = found["metadata"]
    annotations = (metadata.get("annotations") or {}) | {LAST_APPLIED: ""}
    return metadata["uid"], metadata.get("generation"), metadata.get("labels"), annotations


def with_progress(resource: R, found: Object) -> R:
    """A canary or a run that the cluster knows of must not start again on an empty bus."""
    model = _PROGRESS.get(type(resource))
    if model is None:
        return resource
    try:
        status = model.model_validate(
            (found.get("status") or {}) | {"conditions": (), "observedGeneration": 0}
        )
    except ValidationError:
        return resource
    return resource.model_copy(update={"status": status})


def document_of(found: Object) -> Object:
    """What the user wrote, as `Resource.parse` takes it."""
    metadata = found["metadata"]
    document = _content(found)
    if isinstance(spec := document.get("spec"), dict):
        pruned = pruned_fields.decode(annotation(found, pruned_fields.ANNOTATION))
        document["spec"] = pruned_fields.restore(spec, pruned)
    document["metadata"] = {
        "name": from_kube(metadata["name"]),
        "namespace": metadata["namespace"],
        "labels": metadata.get("labels"),
        "annotations": _synced(metadata.get("annotations") or {}),
    }
    return document


def resource_of(kind: type[Resource], found: Object) -> Resource:
    """With the cluster's uid, version and time of creation, and no status. Raises `Invalid`."""
    document = document_of(found)
    for name in ("uid", "resourceVersion", "creationTimestamp"):
        document["metadata"][name] = found["metadata"][name]
    return kind.parse(document)[0]


def desired_state(resource: Resource) -> Object:
    """All of a resource that its owner decides, and nothing that we worked out from that."""
    desired = _content(resource.to_json())
    if isinstance(resource, Package) and is_built_from_source(resource):
        desired["spec"].pop("deployment", None)
    if isinstance(resource, Function) and resource.spec.package.source:
        implied = ("", source_package_name(resource.name))
        if resource.spec.package.package_ref.name in implied:
            desired["spec"]["package"].pop("packageref", None)
    metadata = resource.metadata
    derived = labels_for_fission(type(resource), desired.get("spec", {}))
    labels = {name: value for name, value in metadata.labels.items() if name not in derived}
    desired["metadata"] = {"labels": labels, "annotations": _synced(metadata.annotations)}
    return desired


def object_of(resource: Resource, current: Object | None) -> Object:
    """What replaces `current`, keeping its owners, finalizers and version."""
    body = desired_state(resource)
    body["metadata"]["labels"] |= labels_for_fission(type(resource), body.get("spec", {}))
    annotations = body["metadata"]["annotations"]
    if current and isinstance(resource, FunctionVersion):
        # Its schema refuses even another spelling of the same spec.
        body["spec"] = current["spec"]
        if carried := annotation(current, pruned_fields.ANNOTATION):
            annotations[pruned_fields.ANNOTATION] = carried
    if isinstance(resource, Package) and resource.status.filename:
        annotations[FILENAME] = resource.status.filename
    if current and (applied := annotation(current, LAST_APPLIED)):
        annotations[LAST_APPLIED] = applied
    address = {"name": to_kube(resource.name), "namespace": resource.namespace}
    body["metadata"] = (current["metadata"] if current else address) | body["metadata"]
    return body


def with_pruned_fields(resource: Resource, body: Object, stored_spec: Object) -> Object:
    """`body` with the spec as the cluster would store it, and a note of what that loses."""
    kind, desired = type(resource), desired_state(resource)

    def suffices(pruned: list[pruned_fields.PrunedField]) -> bool:
        spec = pruned_fields.restore(stored_spec, pruned)
        metadata = {"name": resource.name, "namespace": resource.namespace}
        try:
            read, _ = kind.parse({"metadata": metadata, "spec": spec})
        except ValueError:
            return False
        return bool(desired_state(read)["spec"] == desired["spec"])

    needed = list(pruned_fields.differences(desired["spec"], stored_spec))
    for part in list(needed):
        if suffices(rest := [other for other in needed if other is not part]):
            needed = rest
    note = {pruned_fields.ANNOTATION: pruned_fields.encode(needed)} if needed else {}
    metadata = body["metadata"] | {"annotations": body["metadata"]["annotations"] | note}
    return body | {"metadata": metadata, "spec": stored_spec}


def _content(document: Object) -> Object:
    return {key: value for key, value in document.items() if key not in _NOT_CONTENT}


def _synced(annotations: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in annotations.items() if name not in _NOT_SYNCED}
