"""Users' JSON Schemas, with no server."""

import json
import uuid
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Literal

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from fissile.model.errors import Invalid
from fissile.model.schemas.examples import example_of
from fissile.model.schemas.schema import MOST_STEPS, Schema, read_json


class Size(Enum):
    SMALL = "small"


class Item(BaseModel):
    sku: str = Field(min_length=6)
    count: int = Field(gt=10)
    parts: "list[Item] | None" = None


class Order(BaseModel):
    id: uuid.UUID
    kind: Literal["order"]
    size: Size
    price: Decimal
    at: datetime
    items: list[Item] = Field(min_length=2)
    notes: dict[str, int | None]
    pair: tuple[int, str]


ORDER = Order.model_json_schema()


def test_an_example_is_one_that_the_users_own_type_takes():
    example = example_of(ORDER)
    assert Schema(ORDER).problem(example) == ""
    assert len(Order.model_validate_json(json.dumps(example)).items) == 2


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"price": "12.50"}, ""),
        ({"kind": "hunter2"}, 'kind: "order" was expected'),
        ({"items": [{"sku": "abcdef"}] * 2}, "items[0].count is required"),
        ({"notes": {"a b": "hunter2"}}, "notes['a b']: it is not of type integer or null"),
        (
            {"items": [{"sku": "abcdef", "count": 11, "parts": [{"sku": 1, "count": 11}]}] * 2},
            'items[0].parts[0].sku: it is not of type "string"',
        ),
    ],
)
def test_a_problem_names_the_field_and_not_its_value(change, problem):
    assert Schema(ORDER).problem(example_of(ORDER) | change) == problem


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"$ref": "http://127.0.0.1:1/order.json"}, "nothing is fetched"),
        ({"items": {"$ref": "order.json"}}, "nothing is fetched"),
        ({"$defs": {"unused": {"$ref": "http://127.0.0.1:1/"}}}, "Retrieval is disabled"),
        ({"$schema": "http://127.0.0.1:1/draft"}, "Unknown meta-schema"),
        ({"$ref": "#/$defs/absent"}, "leads to nothing"),
        ({"allOf": [{"$ref": "#"}]}, "leads back to itself"),
        ({"$dynamicRef": "#a"}, "is not supported"),
        ({"properties": {"a": {"type": "text"}}}, "properties.a.type"),
        ({"pattern": "("}, "regex"),
        ({"description": "a" * (128 << 10)}, "128 KiB"),
    ],
)
def test_a_bad_schema_is_refused_with_the_cause(document, cause):
    with pytest.raises(Invalid, match=cause):
        Schema(document)


def test_an_old_draft_and_a_property_named_like_a_keyword_are_read():
    schema = Schema(
        {
            "$schema": "http://json-schema.org/draft-04/schema#",
            "properties": {"$ref": {"$ref": "#/definitions/a~1b"}, "$id": {"const": {"$ref": 1}}},
            "definitions": {"a/b": {"items": [{"type": "string"}]}},
        }
    )
    assert schema.problem({"$ref": ["a", 1], "$id": {"$ref": 1}}) == ""
    assert schema.problem({"$ref": [1]}) == """['$ref'][0]: it is not of type "string\""""


def test_a_check_ends_however_much_work_the_schema_asks_for():
    doubling = {
        f"d{n}": {"items": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2}} for n in range(60)
    }
    nested = read_json(b"[" * 60 + b"1" + b"]" * 60)
    bomb = Schema({"$defs": doubling | {"d60": {}}, "$ref": "#/$defs/d0"})
    assert f"over {MOST_STEPS:,} steps" in bomb.problem(nested)
    assert bomb.problem([[1]]) == ""
    union = Schema({"type": "array", "anyOf": [{"items": {"$ref": "#"}}] * 2})
    assert union.problem(nested)
    assert "steps" in Schema({"not": {"pattern": "(?=.*x)a"}}).problem("a" * 1_000_000)


def test_the_deepest_value_under_the_longest_chain_is_checked():
    chain = {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(21)}
    last = {"d21": {"type": "array", "items": {"$ref": "#/$defs/d0"}}}
    schema = Schema({"$defs": chain | last, "$ref": "#/$defs/d0"})
    assert schema.problem(read_json(b"[" * 64 + b"1" + b"]" * 64)).startswith("[0][0]")


NAMES = st.sampled_from(["a", "b", "$ref"])
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 2.5, "", "ab"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
SCHEMAS = st.recursive(
    st.sampled_from(
        [
            *({"type": it} for it in ("object", "array", "string", "integer")),
            *({"required": ["a"]}, {"pattern": "(?!b)a"}, {"minItems": 2}, {"$ref": "#"}),
            *({"$ref": "#/$defs/shared"}, {"const": {"$ref": "#"}}, False),
        ]
    ),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            **dict.fromkeys(("items", "not", "if", "else", "unevaluatedProperties"), inner),
            **dict.fromkeys(
                ("anyOf", "oneOf", "prefixItems"), st.lists(inner, min_size=1, max_size=2)
            ),
            "properties": st.dictionaries(NAMES, inner, max_size=2),
        },
    ),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(SCHEMAS, SCHEMAS, st.lists(VALUES, min_size=4, max_size=4))
def test_counting_steps_changes_no_verdict(top, shared, values):
    document = {"allOf": [top], "$defs": {"shared": shared}}
    try:
        schema = Schema(document)
    except Invalid as error:
        assert "leads back to itself" in str(error)  # noqa: PT017
        return
    for value in (*values, example_of(document)):
        assert (not schema.problem(value)) == jsonschema_rs.is_valid(document, value)
