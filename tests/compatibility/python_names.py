"""The Python names that users and plug-ins may rely on, with their members and parameters."""

import dataclasses
import dis
import importlib
import inspect
import typing
from functools import cached_property

from pydantic import BaseModel

from tests.compatibility.surface import REQUIRES

# All of `__all__`, or else all that the module defines.
MODULES = (
    "fissile.api",
    "fissile.bus.errors",
    "fissile.bus.plans",
    "fissile.plugins",
    "fissile.testing",
    "fissile_sdk",
)
# Where plug-ins found their names before there was `fissile.plugins`.
NAMES = {
    "fissile.bus.resources.environment": "Environment",
    "fissile.components.builder.build_log": "BuildLog",
    "fissile.components.builder.runner": "Order Runner",
    "fissile.components.controller.access.grants": "Authorizer Grant Need",
    "fissile.executor.backends.protocol": "Backend Ended Found Template Workload",
    "fissile.executor.backends.site": "Site",
    "fissile.executor.scaling.strategy": "Strategy",
    "fissile.executor.specialization": "InstanceLost LoadFailed Loader Specialization",
    "fissile.fetcher.cache": "CodeCache",
    "fissile.triggers.brokers.options": "Options",
    "fissile.triggers.brokers.protocol": "Broker BrokerError Message Sink Source Subscription",
}
# Fissile makes these and hands them over. Their other members are its own.
HANDED_OVER = {
    "BuildLog": ("say", "write"),
    "CodeCache": ("get",),
    "Environment": ("name", "namespace"),
}
# Plug-ins override these, so Fissile may pass them nothing new.
OVERRIDDEN = ("Strategy", "Grant")


def public_names():
    for name, names in NAMES.items():
        yield from (f"{name}:{it}" for it in names.split())
    for name in filter(_exists, MODULES):
        module = importlib.import_module(name)
        yield from (f"{name}:{it}" for it in getattr(module, "__all__", None) or _defined(module))


def python_facts(names):
    for name in names:
        module, _, attribute = name.partition(":")
        if _exists(module) and hasattr(importlib.import_module(module), attribute):
            yield from facts_of(name, getattr(importlib.import_module(module), attribute))


def facts_of(subject, thing):
    yield subject, None
    if inspect.isclass(thing):
        yield from _class(subject, thing)
    elif inspect.isfunction(thing):
        yield from _call(f"{subject}()", thing)
    elif isinstance(thing, str | int):
        yield subject, f"= {thing}"


def _exists(name):
    try:
        return bool(importlib.import_module(name))
    except ModuleNotFoundError:
        return False


def _defined(module):
    for name, value in vars(module).items():
        own = getattr(value, "__module__", "") == module.__name__
        if not name.startswith("_") and (own or (name.isupper() and isinstance(value, str | int))):
            yield name


def _ours(cls):
    return inspect.isclass(cls) and cls.__module__.startswith(("fissile.", "fissile_sdk", "tests."))


def _class(subject, cls):
    name = subject.rpartition(":")[2]
    is_protocol = typing.Protocol in cls.__bases__
    members = {}
    for base in filter(_ours, reversed(cls.__mro__)):
        members |= dict.fromkeys(vars(base).get("__annotations__", ())) | vars(base)
    public = [it for it in members if not it.startswith(("_", "model_"))]
    public += [it for it in ("__enter__", "__exit__") if it in members]
    for member in HANDED_OVER.get(name, public):
        if member not in members:
            continue
        yield subject, member
        if is_protocol or member in getattr(cls, "__abstractmethods__", ()):
            yield subject, REQUIRES + member
        if inspect.isroutine(members[member]) and not isinstance(members[member], cached_property):
            implemented = is_protocol or name in OVERRIDDEN
            yield from _call(f"{subject}.{member}()", getattr(cls, member), implemented)
    yield from _fields(subject, cls, ())
    if issubclass(cls, Exception):
        yield from ((subject, f"is a {base.__name__}") for base in cls.__mro__[1:-2])
    if name in HANDED_OVER:
        return
    if issubclass(cls, BaseModel):
        required = (it for it, field in cls.model_fields.items() if field.is_required())
        yield from ((subject, REQUIRES + it) for it in required)
    elif inspect.isfunction(cls.__init__) and cls.__init__.__name__ == "__init__":
        yield from _call(f"{subject}()", cls.__init__, is_protocol)
        yield from ((subject, it) for it in _assigned_attributes(cls))


def _assigned_attributes(cls):
    if dataclasses.is_dataclass(cls):
        return
    code = dis.get_instructions(cls.__init__)
    yield from (it.argval for it in code if it.opname == "STORE_ATTR" and it.argval[0] != "_")


def _fields(subject, cls, within):
    """Follows the fields of records by path, so that the classes on the way may be renamed."""
    if issubclass(cls, BaseModel):
        for name, field in cls.model_fields.items():
            yield subject, name
            for inner in _models_in(field.annotation):
                if inner not in within:
                    yield from _fields(f"{subject} .{name}", inner, (*within, cls))


def _models_in(annotation):
    if _ours(annotation) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)


def _call(subject, function, implemented=False):
    """Whoever implements a method must take every parameter, even one with a default."""
    yield subject, "async" if inspect.iscoroutinefunction(function) else "sync"
    parameters = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    for position, it in enumerate(parameters, 1):
        if it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD):
            yield subject, "*args" if it.kind is it.VAR_POSITIONAL else "**kwargs"
            continue
        if it.kind is not it.KEYWORD_ONLY:
            yield subject, f"{it.name} at {position}"
        if it.kind is not it.POSITIONAL_ONLY:
            yield subject, f"{it.name}="
        if implemented or it.default is it.empty:
            yield subject, REQUIRES + it.name
