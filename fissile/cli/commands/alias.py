"""`fissile alias`"""

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.flags import (
    META,
    NAME,
    OBJECT_NAME,
    OUTPUT,
    SECONDS,
    SWITCH,
    Flag,
    Value,
    whole_number,
)
from fissile.cli.output import Columns, print_table, timestamp
from fissile.cli.resources import LISTING, SPEC, ResourceGroup
from fissile.cli.short_versions import spelled_out
from fissile.client.documents import Json, dig, put
from fissile.model.errors import Invalid

group = ResourceGroup(
    "alias",
    "FunctionAlias",
    "function alias",
    "Aliases: names that move from one version of a function to the next.",
    example="alias create --name live --function hello --version hello-v1",
)

_SETTINGS = (
    Flag("--version", "The version, by name or number.", OBJECT_NAME, "spec.version"),
    Flag(
        "--package-digest",
        "In place of --version: the newest version with this code.",
        Value("sha256:HEX"),
        "spec.packageDigest",
    ),
    Flag("--weight", "The version's share, in percent.", whole_number(0, 100), "spec.weight"),
    Flag(
        "--secondary-version",
        "The version that gets the rest.",
        OBJECT_NAME,
        "spec.secondaryVersion",
    ),
    Flag("--wait", "Wait until it leads to that version.", SWITCH),
    Flag("--timeout", "With --wait, give up after this long.", SECONDS, default="60s"),
    *META,
)
_HISTORY: Columns = {
    "VERSION": "version",
    "PACKAGE-DIGEST": "packageDigest",
    "SWITCHED-AT": lambda switch: timestamp(switch["switchedAt"]),
}


def _patch(call: Call, function: str) -> Json:
    call.at_most_one("version", "package-digest")
    patch = call.fields()
    for field in ("spec.version", "spec.secondaryVersion"):
        if version := dig(patch, field):
            put(patch, field, spelled_out(function, version))
    for key, other in (("version", "packageDigest"), ("package-digest", "version")):
        if call[key]:
            put(patch, f"spec.{other}", None)
    return patch


def _await_resolution(call: Call) -> None:
    if call["wait"]:
        group.await_condition(call, "Resolved", "True")
        terminal.say(f"{group.noun} '{call['name']}' resolved")


@group.action(
    "create",
    NAME,
    Flag("--function", "Its function.", OBJECT_NAME, "spec.functionName", required=True),
    *_SETTINGS,
    *SPEC,
    example=group.example,
)
def create(call: Call) -> None:
    """Create an alias. Its name is unique in the namespace."""
    if not (call["version"] or call["package-digest"]):
        raise Invalid("give --version or --package-digest; `fissile fn versions` lists both")
    if group.create(call, _patch(call, call["function"])):
        _await_resolution(call)


@group.action(
    "update",
    NAME,
    *_SETTINGS,
    Flag("--clear-weight", "Stop sharing calls with a secondary version.", SWITCH),
    example="alias update --name live --version hello-v2",
)
def update(call: Call) -> None:
    """Move an alias, or share its calls between two versions."""
    for key in ("weight", "secondary-version"):
        call.at_most_one(key, "clear-weight")
    current = call.client.get(group.kind, call["name"])["spec"]
    patch = _patch(call, current["functionName"])
    promoted = call["version"] and dig(patch, "spec.version") == current.get("secondaryVersion")
    if call["clear-weight"] or (promoted and not call.given("weight", "secondary-version")):
        put(patch, "spec.weight", None)
        put(patch, "spec.secondaryVersion", None)
    group.update(call, patch)
    _await_resolution(call)


@group.action("get", NAME, OUTPUT, example="alias get --name live")
def get(call: Call) -> None:
    """Show an alias, and the versions that it had before."""
    alias = call.client.get(group.kind, call["name"])
    group.print_one(call, alias)
    if call["output"] in (None, "wide") and (history := dig(alias, "status.history")):
        terminal.say("\nHISTORY:")
        print_table(_HISTORY, history)


@group.action(
    "list ls",
    Flag("--function", "Only this function's.", OBJECT_NAME),
    *LISTING,
    example="alias list --function hello",
)
def list_all(call: Call) -> None:
    """List aliases."""
    found = group.listed(call)
    group.print_list(
        call, [one for one in found if call["function"] in (None, one["spec"]["functionName"])]
    )


group.add_delete("live")
group.add_wait("live")
