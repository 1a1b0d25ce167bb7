"""Finds, by their JSON Schemas, the fields that a declaration needs and its data never has."""

import re

from .declarations import Json

_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_PATH = re.compile(r"(?<![-.\w])data((?:\.[-\w]+)+)")
_STRUCTURES = {"object", "array"}


def check_paths(option: str, text: str, schema: Json) -> None:
    """A wrong path is no error when it runs: all events share one key, or none passes a filter."""
    for path in _PATH.finditer(_QUOTED.sub("", text)):
        node = schema
        for name in path[1][1:].split("."):
            if (fields := _all_fields(_resolved(node, schema))) is None:
                break
            if name not in fields:
                raise ValueError(
                    f"{option}= names {path[0]}, but the JSON there has no field {name!r}; "
                    f"it has {', '.join(fields) or 'none'}"
                )
            node = fields[name]


def check_fit(topic: str, sent: Json, taken: Json) -> None:
    """Raises if no event of the topic's type can be read as the handler's."""
    sent, taken = _resolved(sent, sent), _resolved(taken, taken)
    types = [each.get("type") for each in (sent, taken)]
    problem = ""
    if all(isinstance(each, str) for each in types) and types[0] != types[1]:
        if _STRUCTURES.intersection(types):
            problem = f"takes a JSON {types[1]}, and topic {topic!r} has a JSON {types[0]}"
    elif (fields := _all_fields(sent)) is not None and (
        missing := [name for name in taken.get("required", ()) if name not in fields]
    ):
        problem = f"needs the field {missing[0]!r}, which the type of topic {topic!r} lacks"
    if problem:
        raise TypeError(
            f"it {problem}; take the topic's type, or skip this check with app.on({topic!r})"
        )


def _resolved(node: Json, schema: Json) -> Json:
    """Follows a reference, and leaves None out of an optional value."""
    choices = [each for each in node.get("anyOf", ()) if each.get("type") != "null"]
    if len(choices) == 1:
        node = choices[0]
    found: Json = schema.get("$defs", {}).get(node.get("$ref", "").rpartition("/")[2], node)
    return found


def _all_fields(node: Json) -> Json | None:
    """None if there may be others."""
    return None if node.get("additionalProperties") else node.get("properties")
