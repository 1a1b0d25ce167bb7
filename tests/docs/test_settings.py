"""docs/reference/settings.md comes from the models. `make generate` writes it anew."""

import importlib
import inspect
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import get_args

from pydantic import BaseModel, SecretStr

from fissile.bus.bus import BusSettings
from fissile.supervisor.catalog import MODULES

PAGE = Path(__file__).parents[2] / "docs/reference/settings.md"
INTRODUCTION = """\
# Settings

Each [component](../how-it-works/concepts.md#where-it-runs) reads its settings from environment
variables, listed here under the components that read them. `fissile up` passes on any that it does
not set itself, and has [flags](../guides/operations.md#fissile-up) for the common ones.

An empty variable counts as unset, a list or a mapping is JSON, and times are in seconds. This page
is generated from the code.
"""
HEAD = "\n## {}\n\n| Variable | Default | Notes |\n|-|-|-|\n"


def comment_on(model, name):
    owner = next(each for each in model.__mro__ if name in vars(each).get("__annotations__", ()))
    found = re.search(rf"((?:    # .*\n)*)    {name}:", inspect.getsource(owner))
    return " ".join(found[1].replace("    # ", "").split())


def default_of(field):
    if field.is_required():
        return "Required"
    value = field.default
    if field.default_factory:
        value = field.default_factory()
        if not isinstance(value, list | dict | tuple):
            return "Depends on the machine"
    if value in (None, "", (), [], {}) or isinstance(value, SecretStr):
        return ""
    return f"`{value if isinstance(value, str | Path) else json.dumps(value)}`"


def rows_of(model, prefix="FISSILE"):
    for name, field in model.model_fields.items():
        variable = f"{prefix}_{name.upper()}"
        kinds = (field.annotation, *get_args(field.annotation))
        inner = next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)
        if inner and prefix == "FISSILE":
            yield from rows_of(inner, variable)
        else:
            shown = "" if inner else default_of(field)
            yield f"| `{variable}` | {shown} | {comment_on(model, name)} |\n"


def render():
    readers = defaultdict(list)
    for role, module in MODULES.items():
        for row in rows_of(importlib.import_module(module).Settings):
            readers[row].append(role)
    sections = defaultdict(str, {"Every component": "".join(rows_of(BusSettings))})
    for row, roles in readers.items():
        sections[", ".join(roles).capitalize()] += row
    return INTRODUCTION + "".join(HEAD.format(title) + rows for title, rows in sections.items())


def test_the_page_is_current():
    assert PAGE.read_text() == render(), __doc__


if __name__ == "__main__":
    PAGE.write_text(render())
