"""What cannot derive from the table of kinds is held to it here."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import get_args

import pytest

from fissile.cli.columns import COLUMNS, columns_of
from fissile.model.kinds import FISSION_API, KIND_TABLE
from fissile.model.plans import LaneKind
from fissile.model.resources.base import Resource
from fissile.model.resources.canary import TriggerKind
from fissile.model.resources.kinds import BY_KIND, BY_LANE, KINDS
from fissile.model.resources.trigger import EventTrigger, Trigger
from fissile.supervisor import catalog

ROOT = Path(__file__).parents[2]


def test_every_model_has_a_row_that_agrees_with_it():
    models = {
        found
        for path in (ROOT / "model/resources").glob("[a-z]*.py")
        for found in vars(import_module(f"fissile.model.resources.{path.stem}")).values()
        if isinstance(found, type) and issubclass(found, Resource) and hasattr(found, "plural")
    }
    assert models == set(KINDS)
    for name, model in BY_KIND.items():
        info, fields = KIND_TABLE[name], model.model_fields
        assert (fields["kind"].default, fields["api_version"].default) == (name, info.api_version)
        assert not issubclass(model, EventTrigger) or (info.lanes and info.binding and info.roles)
        assert set(info.roles) <= set(catalog.MODULES)
    assert len({info.path for info in KIND_TABLE.values()}) == len(KIND_TABLE)


def test_the_literal_types_name_what_the_table_has():
    assert set(get_args(LaneKind)) == {"async", *BY_LANE}
    assert set(get_args(TriggerKind)) == {it.__name__ for it in KINDS if issubclass(it, Trigger)}


def test_the_chart_lets_the_controller_use_every_custom_resource():
    template = (ROOT / "deploy/charts/fissile/templates/controller.yaml").read_text()
    listed = re.findall(r'"(\w+)"', re.search(r"\$plurals := list (.*)", template)[1])
    assert set(listed) == {it.plural for it in KINDS if it.info().api_version == FISSION_API}


def test_the_console_finds_each_kind_where_the_api_has_it():
    folder = ROOT / "components/controller/console/static/model"
    text = "".join(path.read_text() for path in folder.glob("*.js"))
    paths = dict(re.findall(r'kind: "(\w+)",[^{}]*?collection: "([\w/]+)"', text))
    assert paths == {kind: KIND_TABLE[kind].path.removeprefix("/") for kind in paths}
    assert paths.keys() >= set(get_args(TriggerKind))


def test_the_cli_has_columns_for_every_kind():
    assert COLUMNS.keys() <= KIND_TABLE.keys()
    assert columns_of("FunctionVersion")["SEQUENCE"] == "spec.sequence"


@pytest.mark.parametrize("module", ["model.kinds", "service.zip_writer", "cli.commands.function"])
def test_what_the_cli_starts_with_needs_no_pydantic(module):
    code = f"import sys, fissile.{module}; print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
