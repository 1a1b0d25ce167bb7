"""Reads a JSON Schema that a flag names."""

import json
from pathlib import Path

from fissile.client.documents import Json
from fissile.model.errors import Invalid


def read_schema(path: str) -> Json:
    """An empty path stands for no schema."""
    if not path:
        return {}
    try:
        schema = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{path} is not JSON: {error}") from None
    if not isinstance(schema, dict):
        raise Invalid(f"{path} must hold a JSON Schema: one object, in curly braces")
    return schema
