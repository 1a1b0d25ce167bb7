"""Which topics a handler's code names. The console draws these; nothing depends on them."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .app import App
from .topics import Topic


def topics_of(app: App) -> dict[str, list[str]]:
    """By function: those that its handler names, or a plain function of the app's that it uses."""
    folder = str(Path(app.where.file).parent)
    found = {}
    for name, handler in app.handlers.items():
        if type(handler.fn) is not FunctionType:
            # A mounted app's code cannot be followed.
            found[name] = [it.staged_name for it in app.topics.values()]
            continue
        # Only `type` and `id` are safe on an unknown object, such as a proxy of Flask's.
        reached: list[Any] = [handler.fn]
        seen = {id(handler.fn)}
        for value in reached:
            for other in _used_by(value, folder) if type(value) is FunctionType else ():
                if id(other) not in seen:
                    seen.add(id(other))
                    reached.append(other)
        named = {it.name for it in reached if type(it) is Topic}
        named |= {it for it in reached if type(it) is str}
        found[name] = [it.staged_name for it in app.topics.values() if it.name in named]
    return found


def _used_by(fn: FunctionType, folder: str) -> Iterator[Any]:
    # Also for a library's function, which may be a decorator's wrapper of the handler.
    for cell in fn.__closure__ or ():
        with suppress(ValueError):
            yield cell.cell_contents
    if fn.__code__.co_filename.startswith(folder):
        yield from _named_in(fn.__code__, fn.__globals__)


def _named_in(code: CodeType, variables: dict[str, Any]) -> Iterator[Any]:
    value = None
    for it in dis.get_instructions(code):
        if it.opname == "LOAD_GLOBAL":
            value = variables.get(it.argval)
        elif it.opname in ("LOAD_ATTR", "LOAD_METHOD") and type(value) is ModuleType:
            value = vars(value).get(it.argval)
        elif it.opname == "LOAD_CONST":
            value = it.argval
        else:
            value = None
        yield from _named_in(value, variables) if type(value) is CodeType else [value]
