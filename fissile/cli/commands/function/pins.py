"""`--alias` and `--version`, for commands about the function that `--name` gives."""

from contextlib import suppress

from fissile.cli.call import Call
from fissile.cli.flags import OBJECT_NAME, Flag
from fissile.cli.short_versions import spelled_out
from fissile.client.documents import Json, dig
from fissile.model.errors import Invalid, NotFound

VERSION = Flag("--version", "This version of it, by name or number.", OBJECT_NAME)
ALIAS = Flag("--alias", "What this alias of it leads to.", OBJECT_NAME)


def version_of(call: Call, name: str) -> Json:
    function = call["name"]
    name = spelled_out(function, name)
    found = None
    with suppress(NotFound):
        found = call.client.get("FunctionVersion", name)
    if found and found["spec"]["functionName"] == function:
        return found
    raise NotFound(
        f"function '{function}' has no version '{name}'; "
        f"see `fissile fn versions --name {function}`"
    )


def alias_of(call: Call) -> Json:
    alias = call.client.get("FunctionAlias", call["alias"])
    if (owner := alias["spec"]["functionName"]) != call["name"]:
        raise Invalid(
            f"alias '{call['alias']}' belongs to function '{owner}'; "
            f"see `fissile alias list --function {call['name']}`"
        )
    return alias


def versions_meant(call: Call) -> list[str] | None:
    """The primary first, or None when neither flag is given."""
    call.at_most_one("alias", "version")
    if call["version"]:
        return [version_of(call, call["version"])["metadata"]["name"]]
    if not call["alias"]:
        return None
    alias = alias_of(call)
    if not (resolved := dig(alias, "status.resolvedVersion")):
        name = call["alias"]
        raise NotFound(f"alias '{name}' leads to no version; see `fissile alias get {name}`")
    return [resolved, *filter(None, [dig(alias, "spec.secondaryVersion")])]
