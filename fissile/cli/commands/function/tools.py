"""`fissile fn tools`, and the flags that offer a function as an MCP tool."""

from fissile.cli.call import Call
from fissile.cli.flags import ALL_NAMESPACES, OUTPUT, PATH, SWITCH, Flag, Value
from fissile.cli.groups import command
from fissile.cli.output import Columns, print_document, print_table
from fissile.cli.schemas import read_schema
from fissile.client.documents import Json, dig
from fissile.model.names import tool_name

TOOL = (
    Flag(
        "--expose-as-mcp",
        "Offer it as an MCP tool. It needs --tool-description.",
        SWITCH,
        "spec.tool",
        convert=lambda on: {},
    ),
    Flag("--tool-description", "What a model reads about the tool.", field="spec.tool.description"),
    Flag(
        "--tool-input-schema",
        "A JSON Schema of the tool's arguments: any object unless given.",
        PATH,
        "spec.tool.inputSchema",
        convert=read_schema,
    ),
    Flag(
        "--tool-name",
        "The tool's name: NAMESPACE-NAME unless given.",
        Value("NAME"),
        "spec.tool.toolName",
    ),
)


def _name(function: Json) -> str:
    metadata = function["metadata"]
    return tool_name(metadata["namespace"], metadata["name"], dig(function, "spec.tool.toolName"))


def _state(function: Json) -> str:
    conditions = dig(function, "status.conditions", ())
    return next((str(it["reason"]) for it in conditions if it["type"] == "ToolExposed"), "")


_COLUMNS: Columns = {
    "TOOL": _name,
    "FUNCTION": "metadata.name",
    "NAMESPACE": "metadata.namespace",
    "STATUS": _state,
    "DESCRIPTION": lambda it: it["spec"]["tool"]["description"].strip().partition("\n")[0],
}


@command("tools", ALL_NAMESPACES, OUTPUT, example="fn tools")
def tools(call: Call) -> None:
    """List the functions that are offered as MCP tools."""
    functions = call.client.all("Function", all_namespaces=call["all-namespaces"])
    found = [function for function in functions if "tool" in function["spec"]]
    if not print_document(call["output"], found):
        print_table(_COLUMNS, found)
