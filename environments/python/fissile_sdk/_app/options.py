"""What decorators take, and the fields of a manifest that each option stands for."""

from __future__ import annotations

import difflib
import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, TypedDict

from .._durations import Duration, seconds, text
from .declarations import Json, merged


class FunctionOptions(TypedDict, total=False):
    """How a handler runs. `App(...)` takes them too, as defaults for all of its handlers."""

    # Each entry of these becomes a variable, and a file.
    secrets: Sequence[str]
    configmaps: Sequence[str]
    env: Mapping[str, str]
    # By name: a path in the project, or a URL that ends in #sha256=SUM.
    files: Mapping[str, str]
    timeout: Duration
    # MiB, or text such as "1Gi".
    memory: int | str
    # Cores, or text such as "500m".
    cpu: float | str
    min_instances: int
    max_instances: int
    calls_per_instance: int
    # Imports the app once for this handler, and forks its instances from that process.
    preload: bool
    idle_timeout: Duration
    max_depth: int
    # Lets a streamed response outlast `timeout`.
    streaming: bool
    # Any other fields of the Function's spec.
    spec: Mapping[str, Any]


class HandlerOptions(FunctionOptions, total=False):
    # In place of the Python function's.
    name: str


class _Retries(TypedDict, total=False):
    retries: int
    backoff: Duration
    max_backoff: Duration
    max_age: Duration


class _Flow(TypedDict, total=False):
    key: str
    # Calls a second, or text such as "600/m".
    rate: float | str
    rate_per_key: float | str
    concurrency: int
    concurrency_per_key: int
    debounce: Duration


class StoredCallOptions(HandlerOptions, _Retries, _Flow, total=False):
    pass


class _Delivery(HandlerOptions, _Retries, total=False):
    # Each is a Topic, or a topic's name.
    reply_to: object
    errors_to: object
    # Any other fields of the trigger's spec.
    trigger: Mapping[str, Any]


class OnOptions(_Delivery, _Flow, total=False):
    ordered: bool
    filter: str
    batch: int
    batch_window: Duration
    start: Literal["now", "earliest"]


class WorkflowOptions(OnOptions, total=False):
    """Here `timeout` limits a whole run. The options of `app.on` are for its trigger."""

    # A Topic, or a topic's name, whose events each start a run.
    on: object
    # Where an event has its run's id, such as "data.id".
    id: str
    step_timeout: Duration
    # How long a run is kept after its end.
    retention: Duration


class CronOptions(_Delivery, total=False):
    zone: str
    catch_up: Literal["none", "latest", "all"]
    overlap: Literal["queue", "skip", "allow"]


class WatchOptions(_Delivery, _Flow, total=False):
    selector: str
    field_selector: str
    all_namespaces: bool
    events: Sequence[str]
    changed: str
    filter: str
    start: Literal["now", "earliest"]


class RouteDefaults(TypedDict, total=False):
    """`App(...)` takes them too, as defaults for all of its routes."""

    # True for any origin, a list of origins, or the fields of `corsConfig`.
    cors: bool | Sequence[str] | Mapping[str, Any]
    host: str
    # Needs no token, where the router asks for one.
    public: bool


class RouteOptions(StoredCallOptions, RouteDefaults, total=False):
    # The status of a success.
    status: int
    # Stores the call, and answers 202 at once.
    background: bool
    delay: Duration
    # A path in the body, or `header:NAME`, whose repeats run once.
    deduplicate: str
    # Such as "stripe:SECRET", or the fields of `signature`.
    signature: str | Mapping[str, Any]
    trigger: Mapping[str, Any]


class AppOptions(FunctionOptions, RouteDefaults, total=False):
    pass


def names_in(options: type) -> frozenset[str]:
    return frozenset(options.__annotations__)


def check_names(given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {near[0]}=?" if near else f"it takes {', '.join(sorted(known))}"
            raise TypeError(f"there is no option {name}=; {hint}")


def duration(value: Any, what: str) -> str:
    """As manifests write it."""
    checked = text(value, what)
    return value.strip() if isinstance(value, str) else checked


def _whole_seconds(value: Any, what: str) -> int:
    return math.ceil(seconds(value, what))


def _same(value: Any, what: str) -> Any:
    return value


def listed(value: Any, what: str) -> list[Any]:
    if isinstance(value, str) or not isinstance(value, Collection):
        raise TypeError(f"{what} takes a list, as in {what}=[{value!r}]")
    return list(value)


def _count(value: Any, what: str) -> int:
    if type(value) is not int or value < 0:
        raise TypeError(f"{what} takes a whole number from 0, not {value!r}")
    return value


# The field that an option sets, with dots between levels, and how its value is written there.
Fields = Mapping[str, tuple[str, Callable[[Any, str], Any]]]

FLOW: Fields = {
    "key": ("key", _same),
    "rate": ("rate", _same),
    "rate_per_key": ("ratePerKey", _same),
    "concurrency_per_key": ("concurrencyPerKey", _same),
    "debounce": ("debounce", duration),
}
DELIVERY: Fields = {
    "retries": ("maxRetries", _count),
    "backoff": ("backoffBase", duration),
    "max_backoff": ("backoffCap", duration),
    "max_age": ("maxAge", duration),
    "concurrency": ("maxConcurrency", _same),
    "ordered": ("ordered", _same),
    "filter": ("filter", _same),
    "batch": ("batchSize", _same),
    "batch_window": ("batchWindow", duration),
    "start": ("start", _same),
    "zone": ("timezone", _same),
    "catch_up": ("catchUp", _same),
    "overlap": ("overlap", _same),
    "selector": ("selector", _same),
    "field_selector": ("fieldSelector", _same),
    "all_namespaces": ("allNamespaces", _same),
    "events": ("events", listed),
    "changed": ("changed", _same),
    **FLOW,
}
_INVOCATION: Fields = {
    "retries": ("retry.maxAttempts", lambda value, what: _count(value, what) + 1),
    "backoff": ("retry.backoffBase", duration),
    "max_backoff": ("retry.backoffCap", duration),
    "max_age": ("maxAge", duration),
    "concurrency": ("concurrency", _same),
    **FLOW,
}
_FUNCTION: Fields = {
    "timeout": ("functionTimeout", _whole_seconds),
    "idle_timeout": ("idletimeout", _whole_seconds),
    "memory": ("resources.limits.memory", lambda v, _: v if isinstance(v, str) else f"{v}Mi"),
    "cpu": ("resources.limits.cpu", lambda value, _: str(value)),
    "max_instances": ("concurrency", _same),
    "calls_per_instance": ("requestsPerPod", _same),
    "preload": ("preload", _same),
    "max_depth": ("maxDepth", _same),
    **{name: (f"invocation.{field}", write) for name, (field, write) in _INVOCATION.items()},
}


def fields(table: Fields, options: Mapping[str, Any]) -> Json:
    spec: Json = {}
    for name, value in options.items():
        if name in table and value is not None:
            path, write = table[name]
            written = write(value, name)
            for step in reversed(path.split(".")):
                written = {step: written}
            spec = merged(spec, written)
    return spec


def function_fields(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> Json:
    """A handler's lists and mappings add to the app's, and its other options replace them."""
    options = merged(defaults, own)
    spec = fields(_FUNCTION, options)
    for option, ref in (("configmaps", "configMapRef"), ("secrets", "secretRef")):
        given = (listed(each.get(option, ()), option) for each in (defaults, own))
        if names := list(dict.fromkeys(name for part in given for name in part)):
            spec[option] = [{"name": name} for name in names]
            spec.setdefault("envFrom", []).extend({ref: {"name": name}} for name in names)
    if variables := options.get("env"):
        spec["env"] = [{"name": name, "value": value} for name, value in variables.items()]
    if files := options.get("files"):
        spec["files"] = [_file(name, os.fspath(place)) for name, place in files.items()]
    if warm := options.get("min_instances"):
        spec["provisionedConcurrency"] = {"target": warm}
    if most := _count(options.get("concurrency") or 0, "concurrency"):
        # The invocation's limit holds only for stored calls.
        each = _count(spec.get("requestsPerPod", 1), "calls_per_instance") or 1
        spec.setdefault("concurrency", math.ceil(most / each))
    if options.get("streaming"):
        spec["streaming"] = {"protocol": "auto"}
    return merged(spec, options.get("spec", {}))


def _file(name: str, place: str) -> Json:
    """A name that ends in a slash is unpacked into a folder. `deploy` uploads what has a `path`."""
    file: Json = {"name": name.rstrip("/")} | ({"unpack": True} if name.endswith("/") else {})
    if not place.startswith(("http://", "https://")):
        return file | {"path": place}
    url, _, digest = place.partition("#sha256=")
    return file | {"url": url} | ({"checksum": {"sum": digest}} if digest else {})
