"""Whatever a release offered is still there, and asks no more of its users."""

import re
from dataclasses import dataclass, replace
from typing import Protocol

import pytest

from fissile.cli.root import root
from tests.compatibility import surface
from tests.compatibility.declared import commands
from tests.compatibility.describe import describe
from tests.compatibility.python_names import facts_of
from tests.compatibility.schemas import schema_facts

RECORDS = {commit: surface.read(commit) for commit in surface.releases()}


@pytest.fixture(scope="module")
def current():
    subjects = (subject for record in RECORDS.values() for subject in record["python"])
    return describe({it for it in subjects if re.fullmatch(r"[\w.]+:\w+", it)})


@pytest.mark.parametrize(
    ("commit", "section"), [(commit, name) for commit, it in RECORDS.items() for name in it]
)
def test_nothing_that_was_released_is_broken(current, commit, section):
    assert RECORDS[commit][section]
    broken = surface.breaks(RECORDS[commit][section], current[section])
    assert not broken, "\n".join(broken)


def test_a_flag_that_goes_or_becomes_required_is_noticed(monkeypatch):
    publish = root.find("function").find("publish")
    changes = {"--output": {"names": "--output"}, "--description": {"required": True}}
    flags = [replace(flag, **changes.get(flag.name, {})) for flag in publish.flags]
    monkeypatch.setattr(publish, "flags", flags)
    monkeypatch.setattr(publish, "params", [])
    broken = surface.breaks(RECORDS["1909506"]["commands"], surface.collect(commands()))
    assert broken == [
        "fissile function publish lost -o=",
        "fissile function publish now requires --description",
    ]


def python_breaks(before, after):
    return surface.breaks(*(surface.collect(facts_of("it", it)) for it in (before, after)))


@pytest.mark.parametrize(
    ("after", "broken"),
    [
        (lambda a, b=1, c=2, *, d=3: None, []),
        (lambda a=0, b=1: None, []),
        (lambda a, b: None, ["it() now requires b"]),
        (lambda a, b=1, *, c: None, ["it() now requires c"]),
        (lambda a, c=2, b=1: None, ["it() lost b at 2"]),
        (lambda a, /, b=1: None, ["it() lost a="]),
        (lambda a: None, ["it() lost b at 2", "it() lost b="]),
    ],
)
def test_a_call_that_is_no_longer_valid_is_noticed(after, broken):
    assert python_breaks(lambda a, b=1: None, after) == broken


def test_what_an_existing_plug_in_lacks_is_noticed():
    class Before(Protocol):
        def send(self, message): ...

    class After(Protocol):
        async def send(self, message, urgent=False): ...
        def flush(self): ...

    assert python_breaks(Before, After) == [
        "it now requires flush",
        "it.send() lost sync",
        "it.send() now requires urgent",
    ]


def test_a_class_may_gain_members_and_not_lose_them():
    @dataclass
    class Before:
        name: str

    @dataclass
    class After:
        name: str
        size: int = 0

    assert python_breaks(Before, After) == []
    assert "it lost size" in python_breaks(After, Before)


def test_a_nested_field_that_goes_or_becomes_required_is_noticed():
    def body(**inner):
        schema = {"properties": {"spec": {"$ref": "#/inner"}}}
        return surface.collect(schema_facts("body", schema, {"inner": inner}, is_input=True))

    before = body(properties={"a": {}, "b": {}})
    optional = {"properties": {"x": {}}, "required": ["x"]}
    assert surface.breaks(before, body(properties={"a": {}, "b": {}, "c": optional})) == []
    assert surface.breaks(before, body(properties={"a": {}}, required=["a"])) == [
        "body .spec lost b",
        "body .spec now requires a",
    ]
    assert surface.breaks(before, body()) == ["body .spec is gone"]
