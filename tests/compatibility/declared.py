"""The sections of the surface that the code and its files declare."""

import importlib
import pkgutil
import re
import tomllib
from pathlib import Path
from typing import get_args

import click
import yaml
from pydantic import BaseModel

import fissile
from fissile import pytest_plugin
from fissile.bus import events
from fissile.bus.bus import BusSettings
from fissile.bus.events.base import PREFIX, Event
from fissile.cli.flags import GLOBAL, OLD_NAMESPACES
from fissile.cli.groups import Unsupported
from fissile.cli.reference import walk
from fissile.specs.manifests import Manifests
from fissile.supervisor.catalog import MODULES
from tests.compatibility.schemas import schema_facts
from tests.compatibility.surface import REQUIRES

ROOT = Path(fissile.__file__).parents[1]
CHART = ROOT / "deploy/charts/fissile"


def commands():
    common = {name for flag in (*GLOBAL, *OLD_NAMESPACES) for name in flag.names.split()}
    yield from (("common flags", name) for name in common)
    for path, aliases, command in walk():
        if isinstance(command, Unsupported):
            continue
        yield path, None
        yield from ((path, f"alias {alias}") for alias in aliases)
        parameters = command.get_params(click.Context(command))
        shared = common if common <= {name for it in parameters for name in it.opts} else set()
        yield path, "common flags" if shared else None
        for parameter in parameters:
            flag = getattr(parameter, "flag", None)
            if flag and flag.refused:
                continue
            is_argument = isinstance(parameter, click.Argument)
            names = ["ARGUMENT"] if is_argument else set(parameter.opts) - shared
            value = "" if is_argument or parameter.is_flag else "="
            yield from ((path, name + value) for name in names)
            if parameter.multiple or parameter.nargs < 0:
                yield from ((path, f"repeats {name}") for name in names)
            if variables := parameter.envvar:
                variables = [variables] if isinstance(variables, str) else variables
                yield from ((path, f"${name}") for name in variables)
            if (flag or parameter).required:
                yield path, REQUIRES + (flag.name if flag else parameter.opts[0])
            if not is_argument:
                choices = getattr(parameter.type, "choices", ())
                if flag and "|" in flag.value.metavar:
                    choices = flag.value.metavar.split("|")
                yield from ((path, f"{parameter.opts[0]}={choice}") for choice in choices)


def settings():
    models = {role: importlib.import_module(module).Settings for role, module in MODULES.items()}
    for role, model in (models | {"every component": BusSettings}).items():
        yield role, None
        yield from ((role, fact) for fact in _variables(model, "FISSILE"))
    # These are read with no model: by the CLI, the runtimes and `fissile up`.
    pattern = r"FISSI(?:LE|ON)_[A-Z_]+[A-Z]"
    documented = set(re.findall(pattern, _text_of(ROOT.glob("docs/**/*.md"))))
    sources = (path for top in (ROOT / "fissile").iterdir() for path in [top, *top.rglob("*.py")])
    read = re.findall(f'"({pattern})"', _text_of(it for it in sources if it.suffix == ".py"))
    modelled = {
        it for model in (*models.values(), BusSettings) for it in _variables(model, "FISSILE")
    }
    yield from (("documented", name) for name in documented & {*read, *modelled})


def _text_of(paths):
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def _variables(model, prefix):
    for name, field in model.model_fields.items():
        variable = f"{prefix}_{name.upper()}"
        types = (field.annotation, *get_args(field.annotation))
        inner = next((it for it in types if isinstance(it, type) and issubclass(it, BaseModel)), 0)
        if inner and prefix == "FISSILE":
            yield from _variables(inner, variable)
            continue
        yield variable
        if field.is_required():
            yield REQUIRES + variable


def event_fields():
    for found in pkgutil.walk_packages(events.__path__, f"{events.__name__}."):
        for event in vars(importlib.import_module(found.name)).values():
            if isinstance(event, type) and issubclass(event, Event) and "subject" in vars(event):
                # An earlier release's events must parse, so they count as input.
                schema, subject = event.model_json_schema(), f"{PREFIX}.{event.subject}"
                yield from schema_facts(subject, schema, schema, is_input=True)


def spec_files():
    """These two kinds have no model, so a document with every field is read."""
    upload = {"kind": "ArchiveUploadSpec", "name": "a", "include": ["b"], "exclude": ["c"]}
    config = {"kind": "DeploymentConfig", "name": "d", "uid": "e"}
    manifests = Manifests()
    manifests.read(yaml.safe_dump_all([upload, config]), "specs.yaml", ROOT)
    manifests.raise_errors()
    for given, read in ((upload, manifests.uploads["a"]), (config, manifests.deployment)):
        for field, value in given.items():
            if getattr(read, field, None) in (value, tuple(value)):
                yield given["kind"], field


def custom_resources():
    for path in CHART.glob("crds/*.yaml"):
        spec = yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"]
        names = spec["names"]
        for version in spec["versions"]:
            subject = f"{spec['group']}/{version['name']} {names['kind']}"
            yield from ((subject, it) for it in [names["plural"], *names.get("shortNames", ())])


def chart_values():
    schema = yaml.safe_load((CHART / "values.schema.json").read_text())
    yield from schema_facts("values", schema, schema, is_input=True)
    yield from _keys("values", yaml.safe_load((CHART / "values.yaml").read_text()))


def _keys(subject, values):
    for key, value in values.items():
        yield subject, key
        if isinstance(value, dict):
            yield from _keys(f"{subject} .{key}", value)


def packaging():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    yield from (("extras", name) for name in project["optional-dependencies"])
    yield from (("scripts", name) for name in project["scripts"])
    for group, points in project["entry-points"].items():
        yield from ((f"entry points in {group}", name) for name in points)
    # The groups that other packages fill. tests/examples/test_plugin.py loads one of each.
    example = tomllib.loads((ROOT / "examples/plugin/pyproject.toml").read_text())["project"]
    yield from (("entry point groups", group) for group in example["entry-points"])
    for name, value in vars(pytest_plugin).items():
        if type(value).__name__ == "FixtureFunctionDefinition":
            yield "pytest fixtures", name
