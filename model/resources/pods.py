"""Parts of Kubernetes objects. They stay plain JSON, but may not ask for the node's privileges."""

import math
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from fissile.model.resources.problems import InvalidField
from fissile.model.resources.reading import is_placeholder

_HOST_ACCESS = ("hostNetwork", "hostPID", "hostIPC", "serviceAccount", "serviceAccountName")
_CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
_QUANTITY = re.compile(r"\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?")
_REFUSED = "is not allowed, as it would reach outside the function's pod; remove it"


def _check_json(value: Any, path: str = "") -> Any:
    """YAML has dates, bytes and NaN, which storing as JSON would quietly change."""
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_json(item, f"{path}.{step}")
    elif not isinstance(value, str | int | None) and not (
        isinstance(value, float) and math.isfinite(value)
    ):
        raise InvalidField(path[1:], "is not a JSON value; in YAML, put it in quotes")
    return value


JsonObject = Annotated[dict[str, Any], AfterValidator(lambda value: _check_json(value))]


def _every(mapping: Any, key: str) -> Iterator[Any]:
    """Each value under `key` in any case, so that no second spelling slips past a check."""
    if isinstance(mapping, dict):
        yield from (value for name, value in mapping.items() if str(name).lower() == key.lower())


def _items(mapping: Any, key: str, path: str) -> Iterator[tuple[int, Any]]:
    for items in _every(mapping, key):
        if items is not None and not isinstance(items, list):
            raise InvalidField(path, "must be a list")
        yield from enumerate(items or ())


def _check_container(container: JsonObject, path: str = "") -> JsonObject:
    for context in _every(container, "securityContext"):
        for key in ("privileged", "allowPrivilegeEscalation"):
            if any(_every(context, key)):
                raise InvalidField(f"{path}securityContext.{key}", _REFUSED)
        added = f"{path}securityContext.capabilities.add"
        for capabilities in _every(context, "capabilities"):
            for index, capability in _items(capabilities, "add", added):
                if capability != "NET_BIND_SERVICE":
                    raise InvalidField(f"{added}.{index}", "only NET_BIND_SERVICE may be added")
    return container


def _check_pod(pod: JsonObject) -> JsonObject:
    for key in _HOST_ACCESS:
        if any(_every(pod, key)):
            raise InvalidField(key, _REFUSED)
    for key in _CONTAINER_LISTS:
        for index, container in _items(pod, key, key):
            if not isinstance(container, dict):
                raise InvalidField(f"{key}.{index}", "must be a mapping of fields")
            _check_container(container, f"{key}.{index}.")
    return pod


def memory_limit(resources: JsonObject | None) -> int:
    """In bytes, or 0 for none."""
    return math.ceil(amount(resources, "limits", "memory"))


def amount(resources: JsonObject | None, section: str, name: str) -> float:
    found = _QUANTITY.fullmatch(str(((resources or {}).get(section) or {}).get(name, 0)))
    assert found is not None
    number, unit = found[1], found[3] or ""
    if unit.endswith("i"):
        size = float(number) * 1024 ** ("KMGTPE".index(unit[0]) + 1)
    elif len(unit) == 1:
        size = float(number) * 1000.0 ** ("num kMGTPE".index(unit) - 3)
    else:
        size = float(number + unit)
    return min(size, 2**62)


def _check_resources(resources: JsonObject) -> JsonObject:
    checked = {}
    for section, amounts in resources.items():
        folded = section.lower()
        if folded not in ("requests", "limits", "claims"):
            raise InvalidField(section, "is unknown; resources has requests and limits")
        if amounts is None:
            continue
        checked[folded] = amounts
        if folded == "claims":
            continue
        if not isinstance(amounts, dict):
            raise InvalidField(folded, "must be a mapping, such as {cpu: 100m, memory: 128Mi}")
        for name, amount in amounts.items():
            if not isinstance(amount, str | int | float) or not _QUANTITY.fullmatch(str(amount)):
                raise InvalidField(f"{folded}.{name}", "must be a quantity, such as 100m or 128Mi")
    return checked


_unset_if_placeholder = BeforeValidator(lambda value: None if is_placeholder(value) else value)

KubernetesObject = Annotated[JsonObject | None, _unset_if_placeholder]
Container = Annotated[
    Annotated[JsonObject, AfterValidator(lambda container: _check_container(container))] | None,
    _unset_if_placeholder,
]
PodSpec = Annotated[Annotated[JsonObject, AfterValidator(_check_pod)] | None, _unset_if_placeholder]
Resources = Annotated[
    Annotated[JsonObject, AfterValidator(_check_resources)] | None, _unset_if_placeholder
]
