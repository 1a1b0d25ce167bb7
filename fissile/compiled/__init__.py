"""Imports the hot path's modules as machine code, if they were compiled from today's source.

`setup.py` compiles them with mypyc, into a folder here that is named after a hash of the source.
So after an edit no build is found, and Python imports the source as usual.
"""

import hashlib
import os
from collections.abc import Sequence
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

MODULES = tuple(
    f"fissile.{package}.{name}"
    for package, names in (
        ("bus", "wire writer"),
        ("router.dispatch", "attempt delivery in_flight outcomes queues reports"),
        ("router.dispatch", "settler takeover verdicts worker"),
        ("router.instances", "balancer call call_queue connection executor_client invoker pool"),
        ("router.instances", "recorder run_starter service_time slot upstream websockets"),
        ("router.proxy", "clients connection deferred direct exchange nested"),
        ("router.proxy", "reader request site streams websocket"),
        ("router.routes", "table"),
        ("storage.lanes", "pull_consumer"),
    )
    for name in names.split()
)
# Machine code also relies on the types and constants of all that it imports.
_HASHED = ("bus", "model", "router", "service", "storage")
LIBRARY = "library"

_HERE = Path(__file__).parent


def is_wanted() -> bool:
    return os.environ.get("FISSILE_COMPILED", "").lower() not in ("0", "false", "no", "off")


def build_name() -> str:
    digest = hashlib.blake2b(Path(__file__).read_bytes(), digest_size=8)
    for package in _HASHED:
        for file in sorted((_HERE.parent / package).rglob("*.py")):
            digest.update(file.read_bytes())
    return f"build_{digest.hexdigest()}"


def short_name(module: str) -> str:
    return module.removeprefix("fissile.")


@cache
def files() -> dict[str, Path]:
    """Compiled modules call each other directly, so it is all of them or none."""
    if not (is_wanted() and any(_HERE.glob("build_*"))):
        return {}
    folder, suffix = _HERE / build_name(), EXTENSION_SUFFIXES[0]
    found = {name: folder / (short_name(name).replace(".", "/") + suffix) for name in MODULES}
    needed = (folder / f"{LIBRARY}__mypyc{suffix}", *found.values())
    return found if all(file.exists() for file in needed) else {}


def why_not() -> str:
    """Why the hot path runs as plain Python here, if it does."""
    if files():
        return ""
    if not is_wanted():
        return "FISSILE_COMPILED is false; unset it"
    if any(_HERE.glob("build_*")):
        return "its source or Python has changed since it was compiled; run `make compile`"
    return "it was not compiled; install a C compiler and Python's headers, then Fissile again"


class CompiledModules:
    """The first finder on `sys.meta_path`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in MODULES and (file := files().get(name)):
            return spec_from_file_location(name, file)
        return None
