"""The live names that a flag may take: to complete one, and to suggest the nearest."""

import difflib
from collections.abc import Iterable
from contextlib import suppress

import click

from fissile.cli.call import Call
from fissile.cli.flags import OBJECT_NAME, TOPIC, Flag
from fissile.model.errors import FissileError
from fissile.model.kinds import COLLECTIONS

_TOPICS = "Topic"
_TOKENS = "Token"
_VERSIONS = "FunctionVersion"
# A canary compares two versions, or two functions.
_RELEASES = "Release"
_KIND_OF_FLAG = {
    "function": "Function",
    "newfunction": _RELEASES,
    "oldfunction": _RELEASES,
    "env": "Environment",
    "pkgname": "Package",
    "secret": "Secret",
    "configmap": "ConfigMap",
    "httptrigger": "HTTPTrigger",
    "mqtrigger": "MessageQueueTrigger",
    "timetrigger": "TimeTrigger",
    "watch": "KubernetesWatchTrigger",
    "function-version": _VERSIONS,
    "secondary-version": _VERSIONS,
    "version": _VERSIONS,
    "to": _VERSIONS,
    "alias": "FunctionAlias",
    "function-alias": "FunctionAlias",
}
# Their --name is a new one.
_CREATING = ("create", "run-container")
# Someone is waiting at a prompt.
_TIMEOUT = 2


def kind_named_by(flag: Flag, context: click.Context) -> str | None:
    is_own = flag.positional or flag.key == "name"
    if is_own and context.command.name in _CREATING:
        return None
    if flag.value.metavar == TOPIC.metavar:
        return _TOPICS
    if flag.key == "name" and context.parent:
        group = context.parent.command
        return _TOKENS if group.name == "token" else getattr(group, "kind", None)
    # An environment's --version is a number, and `spec apply --watch` a switch.
    return _KIND_OF_FLAG.get(flag.key) if flag.value.metavar == OBJECT_NAME.metavar else None


def live_names(call: Call, kind: str) -> list[str]:
    """None at all if the server does not say."""
    with suppress(FissileError):
        ask = call.client.transport.call
        if kind == _RELEASES:
            return live_names(call, _VERSIONS) + live_names(call, "Function")
        if path := {_TOPICS: "/v2/topics", _TOKENS: "/v2/tokens"}.get(kind):
            return [one["name"] for one in ask("GET", path, timeout=_TIMEOUT)]
        found = ask("GET", COLLECTIONS[kind], {"namespace": call.namespace}, timeout=_TIMEOUT)
        return [resource["metadata"]["name"] for resource in found]
    return []


def suggestion(call: Call, flags: Iterable[Flag], context: click.Context, message: str) -> str:
    """A line for an error that quotes a name which nothing has, if a live name is near it."""
    for flag in flags:
        kind = kind_named_by(flag, context)
        # The built-in topics say nothing of those at an outside broker.
        if kind == _TOPICS and call.given("mqtype", "trigger"):
            continue
        # All of a function's versions are near each other.
        if call.given(flag.key) and kind and kind not in (_VERSIONS, _RELEASES):
            given = call[flag.key] if flag.repeat else (call[flag.key],)
            quoted = [name for name in given if f"'{name}'" in message]
            names = live_names(call, kind) if quoted else []
            for name in quoted:
                if name not in names and (near := difflib.get_close_matches(name, names, n=1)):
                    return f"\nDid you mean {near[0]!r}?"
    return ""
