"""Keeps the import paths of earlier releases working."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType

# A package's modules moved with it.
_MODULES = {
    f"fissile.bus.{name}": f"fissile.{package}.{name}"
    for package, names in (
        ("model", "envelope errors instances names plans record resources targets"),
        ("service", "listening tasks tls"),
        ("storage", "archives blobs builds lanes logs telemetry topic_readers topics"),
    )
    for name in names.split()
}
_RENAMED = {
    "fissile.bus.plans": {
        "Obstacle": "NotReady",
        "Shortage": "DiskPressure",
        "SHORTAGE_KEY": "DISK_PRESSURE_KEY",
    },
}


def _new_name(old: str) -> str | None:
    moved = ".".join(old.split(".")[:3])
    return _MODULES[moved] + old.removeprefix(moved) if moved in _MODULES else None


class MovedModules:
    """The last finder on `sys.meta_path`, so it is asked only for what does not exist."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (new := _new_name(name)) or not (spec := importlib.util.find_spec(new)):
            return None
        is_package = spec.submodule_search_locations is not None
        return ModuleSpec(name, self, loader_state=new, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        moved = importlib.import_module(module.__spec__.loader_state)
        for old, new in _RENAMED.get(module.__name__, {}).items():
            setattr(moved, old, getattr(moved, new))
        if hasattr(moved, "__path__"):
            # With the real package's path, Python would load its modules again under old names.
            vars(module)["__getattr__"] = partial(getattr, moved)
        else:
            sys.modules[module.__name__] = moved
