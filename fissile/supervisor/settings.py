"""Fills a component's settings from `FISSILE_<FIELD>` variables."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from fissile.model.errors import Invalid

M = TypeVar("M", bound=BaseModel)

_COLLECTIONS = (list, tuple, set, frozenset, dict)


def read_settings(model: type[M], variables: Mapping[str, str]) -> M:
    """A nested model's fields are `FISSILE_<FIELD>_<INNER>`. An empty variable is an unset one."""
    try:
        return model.model_validate(_gather(model, variables, "FISSILE"), by_name=True)
    except ValidationError as error:
        # pydantic's own message would show the value, which may be a secret.
        raise Invalid("; ".join(_problems(error))) from None


def _gather(model: type[BaseModel], variables: Mapping[str, str], prefix: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        variable = f"{prefix}_{name.upper()}"
        kinds = (field.annotation, *get_args(field.annotation))
        inner = next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)
        if text := variables.get(variable):
            values[name] = text
            if inner or any((get_origin(kind) or kind) in _COLLECTIONS for kind in kinds):
                with suppress(ValueError):
                    values[name] = json.loads(text)
        elif inner and (nested := _gather(inner, variables, variable)):
            values[name] = nested
    return values


def _problems(error: ValidationError) -> Iterator[str]:
    for problem in error.errors():
        names = (part.upper() for part in problem["loc"] if isinstance(part, str))
        variable = "_".join(("FISSILE", *names))
        if problem["type"] == "missing":
            yield f"{variable} is not set"
        elif problem["loc"]:
            yield f"{variable}: {problem['msg']}"
        else:
            yield problem["msg"]
