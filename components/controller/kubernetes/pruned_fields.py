"""Stores a spec under Fission's own CRDs, whose schemas would prune or refuse parts of it.

Such a part is left out or gets a stand-in, and an annotation says what it really is. Once someone
edits the stand-in, their value counts instead.
"""

import copy
import math
from collections.abc import Iterator
from typing import Any

import orjson
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from fissile.kube.kinds import Object
from fissile.model.errors import Invalid
from fissile.model.resources.archive import Archive
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.environment import Runtime
from fissile.model.resources.features import ProvisionedWindow, Tool
from fissile.model.resources.function import FunctionSpec, PackageRef
from fissile.model.resources.http_trigger import HTTPTriggerSpec
from fissile.model.resources.model import Model
from fissile.model.resources.references import EnvironmentRef, FunctionRef, Reference
from fissile.model.resources.watch_trigger import KubernetesWatchTriggerSpec
from fissile.model.resources.workflow import WorkflowSpec

ANNOTATION = "fissile.io/carried"

_FISSION_WATCHES = ("pod", "service", "replicationcontroller", "job")


class PrunedField(BaseModel):
    """None stands for absent."""

    path: list[str] = Field(min_length=1)
    value: Any = None
    stored: Any = None


_LIST = TypeAdapter(list[PrunedField])


def with_stand_ins(model: Model, written: Object) -> Object:
    """`written`, which is the model's JSON, in a form that Fission's schemas accept."""
    written = dict(written)
    for name, field in type(model).model_fields.items():
        key, value = field.alias or name, getattr(model, name)
        if key in written and isinstance(value, Model):
            written[key] = with_stand_ins(value, written[key])
        elif key in written and isinstance(value, tuple) and isinstance(value[0], Model):
            written[key] = list(map(with_stand_ins, value, written[key]))
        elif key == "states" and key in written:
            written[key] = {at: with_stand_ins(it, written[key][at]) for at, it in value.items()}
    if isinstance(model, Reference | EnvironmentRef | PackageRef | FunctionRef):
        for key in written.keys() & {"name", "alias", "version"}:
            written[key] = written[key].replace("_", "-")
    match model:
        case FunctionRef():
            written.setdefault("name", "")
            written |= {"type": "name"} if model.workflow else {}
        case Runtime():
            written.setdefault("image", "")
        case FunctionSpec():
            written = {"environment": {"namespace": ""}, "package": {}} | written
        case Tool() if model.alias:
            written["alias"] = model.alias.replace("_", "-")
        case ProvisionedWindow():
            written["duration"] = f"{math.ceil(parse_duration(model.duration))}s"
        case Archive(type="git"):
            written["type"] = "url"
        case WorkflowSpec() if model.function:
            written |= {"startAt": "code", "states": {"code": {"type": "Fail"}}}
        case HTTPTriggerSpec():
            written = {"relativeurl": ""} | written | {"host": model.host.partition(":")[0]}
        case KubernetesWatchTriggerSpec() if model.type.lower() not in _FISSION_WATCHES:
            # The kind that is least likely to exist, should Fission itself still be running.
            written["type"] = "replicationcontroller"
    return written | _pod_stand_ins(written)


def _pod_stand_ins(written: Object) -> Object:
    """Kubernetes' own schemas demand fields that only a whole pod needs."""
    parts: Object = {}
    if isinstance(container := written.get("container"), dict):
        parts["container"] = {"name": ""} | container
    if isinstance(pod := written.get("podspec"), dict):
        parts["podspec"] = {"containers": []} | pod
    if isinstance(resources := written.get("resources"), dict):
        parts["resources"] = resources | {
            section: {name: str(amount) for name, amount in resources[section].items()}
            for section in resources.keys() & {"requests", "limits"}
        }
    return parts


def differences(
    wanted: Object, stored: Object, path: tuple[str, ...] = ()
) -> Iterator[PrunedField]:
    for key in sorted(wanted.keys() | stored.keys()):
        value, kept = wanted.get(key), stored.get(key)
        if isinstance(value, dict) and isinstance(kept, dict):
            yield from differences(value, kept, (*path, key))
        elif value != kept:
            yield PrunedField(path=[*path, key], value=value, stored=kept)


def encode(pruned: list[PrunedField]) -> str:
    return _LIST.dump_json(pruned, exclude_none=True).decode()


def decode(annotation: str) -> list[PrunedField]:
    try:
        return _LIST.validate_python(orjson.loads(annotation or "[]"))
    except (ValidationError, orjson.JSONDecodeError):
        raise Invalid(f"the annotation {ANNOTATION} is damaged; restore it or remove it") from None


def restore(stored: Object, pruned: list[PrunedField]) -> Object:
    spec = copy.deepcopy(stored) if pruned else stored
    for part in pruned:
        holder: Any = spec
        *parents, key = part.path
        for parent in parents:
            holder = holder.get(parent) if isinstance(holder, dict) else None
        if isinstance(holder, dict) and holder.get(key) == part.stored:
            holder[key] = part.value
            if part.value is None:
                del holder[key]
    return spec
