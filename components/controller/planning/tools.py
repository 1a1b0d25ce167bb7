"""Which functions are offered as MCP tools, and why one is not."""

from collections.abc import Iterable
from functools import cache, lru_cache
from importlib import metadata

import orjson

from fissile.components.controller.catalog import Lookup, tool_link
from fissile.model.errors import Invalid
from fissile.model.resources.features import Tool
from fissile.model.resources.function import Function
from fissile.model.resources.trigger import creation_order
from fissile.model.schemas.schema import Schema


@cache
def missing_extra() -> str:
    """What to install, if anything. It imports nothing, since that takes a second."""
    found = next(iter(metadata.distributions(name="mcp")), None)
    if found and int(found.version.partition(".")[0]) >= 2:
        return ""
    return "tools need mcp 2; run pip install 'fissile[mcp]' where Fissile runs, and restart it"


def arguments_of(tool: Tool) -> Schema:
    """Raises `Invalid` for a schema that MCP clients would not take."""
    document = tool.input_schema or {"type": "object"}
    if document["type"] != "object":
        raise Invalid("a tool's arguments are named, so its schema must have the type object")
    return _compiled(orjson.dumps(document))


@lru_cache(maxsize=1024)
def _compiled(document: bytes) -> Schema:
    return Schema(orjson.loads(document))


def schema_problem(tool: Tool) -> str:
    try:
        arguments_of(tool)
    except Invalid as error:
        return str(error)
    return ""


def namesakes(function: Function, resources: Lookup) -> list[Function]:
    """The other functions whose tool has the same name, in any namespace."""
    found = resources.users(tool_link(function.tool_name), Function)
    return [other for other in found if other.key != function.key]


def offered(functions: Iterable[Function]) -> dict[str, Function]:
    """By the name of the tool. Of several with one name, the oldest has it."""
    tools: dict[str, Function] = {}
    for function in sorted(functions, key=creation_order):
        if function.spec.tool and not schema_problem(function.spec.tool):
            tools.setdefault(function.tool_name, function)
    return dict(sorted(tools.items()))


def why_not_offered(function: Function, tool: Tool, resources: Lookup) -> tuple[str, str] | None:
    """A reason and a message, as a token of its namespace would see it."""
    if problem := schema_problem(tool):
        return "InvalidInputSchema", f"spec.tool.inputSchema: {problem}"
    rivals = [it for it in namesakes(function, resources) if it.namespace == function.namespace]
    if (owner := offered([function, *rivals])[function.tool_name]).key != function.key:
        return "ToolNameConflict", describe_conflict(owner)
    return ("ExtraMissing", missing_extra()) if missing_extra() else None


def describe_conflict(owner: Function) -> str:
    return (
        f"function {owner.name!r} has the tool name {owner.tool_name!r}; choose another with "
        "--tool-name"
    )
