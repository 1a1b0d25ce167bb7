"""Wherever a flag takes a version, `3` and `v3` stand for `hello-v3`."""

from collections.abc import Callable

from fissile.client.documents import Json, dig, put
from fissile.model.names import version_name


def is_short(version: str) -> bool:
    return version.removeprefix("v").isdecimal()


def spelled_out(function: str, version: str) -> str:
    return version_name(function, int(version.removeprefix("v"))) if is_short(version) else version


def spell_out_pin(trigger: Json, current: Callable[[], Json] = dict) -> None:
    """In a trigger, or in a patch to the one that `current` fetches."""
    version = dig(trigger, "spec.functionref.version") or ""
    if is_short(version):
        name = "spec.functionref.name"
        if function := dig(trigger, name) or dig(current(), name):
            put(trigger, "spec.functionref.version", spelled_out(function, version))
