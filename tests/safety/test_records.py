"""Every record and event, filled at random, reads back as it was written."""

import dataclasses
import importlib
import pkgutil
import random
import types
from contextlib import suppress
from datetime import UTC, datetime
from enum import Enum
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from fissile import bus, components, executor, router, triggers
from fissile.bus.kv import _encode
from fissile.model.record import Record
from tests.safety.properties import FUZZ

VALUES = {
    str: ["", "a", 'é😀\0\r\n"\\\u2028', "YQ=="],
    bytes: [b"", b"a", b"\xff\xfe\xfd\0", b"YQ=="],
    int: [0, 1, 3, 2**63 - 1],
    float: [0.0, 0.1, 1.0, 1798190000.123456, 1e300],
    bool: [False, True],
    datetime: [datetime(2030, 1, 2, 3, 4, 5, 678901, UTC)],
    types.NoneType: [None],
    Any: [None, 1, "a", {"a": [None, 0.5]}],
}


def records():
    for package in (bus, components, executor, router, triggers):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            # Brokers' libraries are slow to import, and define no record.
            if not module.name.startswith("fissile.triggers.brokers."):
                importlib.import_module(module.name)
    found = [Record]
    for model in found:
        found += model.__subclasses__()
    return sorted({it for it in found if it.__module__.startswith("fissile.")}, key=repr)


def any_of(kind, chance):
    origin, inner = get_origin(kind), get_args(kind)
    count = range(chance.randint(0, 2))
    if origin is Annotated:
        return any_of(inner[0], chance)
    if origin is Literal:
        return chance.choice(inner)
    if origin in (Union, types.UnionType):
        return any_of(chance.choice(inner), chance)
    if origin is tuple and ... not in inner:
        return tuple(any_of(it, chance) for it in inner)
    if origin in (list, tuple, set, frozenset):
        return origin(any_of(inner[0], chance) for _ in count)
    if origin is dict:
        return {any_of(inner[0], chance): any_of(inner[1], chance) for _ in count}
    if kind in VALUES:
        return chance.choice(VALUES[kind])
    if issubclass(kind, Enum):
        return chance.choice(list(kind))
    if dataclasses.is_dataclass(kind):
        return kind(**{it.name: any_of(it.type, chance) for it in dataclasses.fields(kind)})
    assert issubclass(kind, BaseModel), f"add {kind} to VALUES"
    kind.model_rebuild()
    fields = kind.model_fields.items()
    return kind(
        **{
            field.alias or name: any_of(field.annotation, chance)
            for name, field in fields
            if field.is_required() or chance.random() < 0.7
        }
    )


def test_every_record_reads_back_the_same():
    chance, models = random.Random(None if FUZZ else 1), records()
    assert len(models) > 50
    for model in models:
        made = []
        for _ in range(40 * (FUZZ or 1)):
            with suppress(ValidationError):
                made.append(any_of(model, chance))
        assert made, f"no valid {model} was made"
        for record in made:
            assert model.model_validate_json(_encode(record)) == record
            assert model.model_validate_json(record.model_dump_json()) == record
