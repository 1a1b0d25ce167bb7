"""The rules of a workflow's Choice state."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, StrictBool, model_validator

from fissile.model.errors import Invalid
from fissile.model.resources.fields import checked_by, shaped_like
from fissile.model.resources.json_paths import ABSENT, path_of
from fissile.model.resources.model import Model
from fissile.model.resources.problems import InvalidField

_STATE_NAME = (r"[-_A-Za-z0-9]{1,64}", "a state's name: at most 64 letters, digits, '-' and '_'")
StateName = Annotated[str, shaped_like(*_STATE_NAME)]
OptionalStateName = Annotated[str, shaped_like(*_STATE_NAME, optional=True)]
ReadPath = Annotated[str, checked_by(path_of, optional=True)]

_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)([KMGTPE]i|[numkMGTPE])?")
_FACTORS = {
    **{letter: Decimal(1000) ** power for power, letter in enumerate("num kMGTPE", -3)},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}


@lru_cache(maxsize=1024)
def _number(quantity: int | str) -> int | float:
    """Whole numbers stay exact. Others compare as the floats that JSON's become."""
    found = _QUANTITY.fullmatch(str(quantity)) if len(str(quantity)) <= 64 else None
    if found is None:
        raise Invalid("must be a number, or a quantity such as 1.5, 500m or 2Ki")
    exact = Decimal(found[1]) * _FACTORS[found[2] or " "]
    return int(exact) if exact == int(exact) else float(exact)


def _as_quantity(written: Any) -> int | str:
    # Kubernetes' schema has no floats.
    quantity = written if type(written) is int else str(written)
    _number(quantity)
    return quantity


Quantity = Annotated[int | str, PlainValidator(_as_quantity, json_schema_input_type=int | str)]


class Comparison(Model):
    kept_empty = frozenset({"stringEquals"})

    variable: ReadPath = ""
    string_equals: str | None = None
    numeric_equals: Quantity | None = None
    numeric_greater_than: Quantity | None = None
    numeric_less_than: Quantity | None = None
    boolean_equals: StrictBool | None = None
    is_present: StrictBool | None = None
    is_null: StrictBool | None = None

    @property
    def operators(self) -> dict[str, Any]:
        """Those that are set, by their names on the wire."""
        given = {key: getattr(self, name) for name, key in _OPERATORS.items()}
        return {key: operand for key, operand in given.items() if operand is not None}

    def holds(self, document: Any) -> bool:
        """A value that is absent, or of another type, fails a comparison."""
        value = path_of(self.variable).read(document)
        if self.is_present is not None:
            return (value is not ABSENT) == self.is_present
        if self.is_null is not None:
            return (value is None) == self.is_null
        if self.string_equals is not None:
            return bool(value == self.string_equals)
        if self.boolean_equals is not None:
            return value is self.boolean_equals
        if type(value) not in (int, float):
            return False
        if self.numeric_greater_than is not None:
            return bool(value > _number(self.numeric_greater_than))
        if self.numeric_less_than is not None:
            return bool(value < _number(self.numeric_less_than))
        return bool(value == _number(self.numeric_equals))

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_parts()
        return self

    def _check_parts(self) -> None:
        if not self.variable:
            raise InvalidField("variable", "is required: a JSONPath such as $.status")
        if len(self.operators) != 1:
            raise Invalid(f"give exactly one of {', '.join(_OPERATORS.values())}")


_OPERATORS = {
    name: field.alias or name
    for name, field in Comparison.model_fields.items()
    if name != "variable"
}


class Rule(Comparison):
    all_of: tuple[Comparison, ...] = Field(default=(), alias="and")
    any_of: tuple[Comparison, ...] = Field(default=(), alias="or")
    negated: Comparison | None = Field(default=None, alias="not")
    next: StateName

    def holds(self, document: Any) -> bool:
        if self.all_of:
            return all(it.holds(document) for it in self.all_of)
        if self.any_of:
            return any(it.holds(document) for it in self.any_of)
        if self.negated:
            return not self.negated.holds(document)
        return super().holds(document)

    def _check_parts(self) -> None:
        combined = [it for it in (self.all_of, self.any_of, self.negated) if it]
        if not combined:
            super()._check_parts()
        elif len(combined) > 1 or self.variable or self.operators:
            raise Invalid("give one comparison, or else one of and, or and not")
