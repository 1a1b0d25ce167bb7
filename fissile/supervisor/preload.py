"""Makes the imports of components cheaper: they are most of Fissile's start-up time."""

import gc
import importlib
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# With what they import, these are what two or three of the processes of `fissile up` need.
_SHARED = (
    "fissile.supervisor.runner",
    "fissile.fetcher.archives",
    "fissile.model.resources.function",
    "fissile.storage.archives.archives",
    "fissile.storage.lanes.dead_letters",
    "fissile.storage.runs.driver",
    "fissile.storage.state.store",
)


def import_shared(variables: Mapping[str, str]) -> None:
    """Before a fork, so that these are loaded once and their memory is shared."""
    with quick_imports(variables):
        for name in _SHARED:
            importlib.import_module(name)


@contextmanager
def quick_imports(variables: Mapping[str, str]) -> Iterator[None]:
    # Imports make many objects that live for ever, so collecting among them finds nothing.
    gc.disable()
    if not re.search(r"\bwss?://", variables.get("FISSILE_NATS_URL", "")):
        _import_without("nats", "aiohttp")
    _import_without("faststream", "uvicorn")
    yield
    gc.freeze()
    gc.enable()


def _import_without(library: str, unused: str) -> None:
    """The library imports the other if it can, for a feature that we have no use for."""
    if unused not in sys.modules:
        sys.modules[unused] = None  # type: ignore[assignment]
        try:
            importlib.import_module(library)
        finally:
            del sys.modules[unused]
