"""The commands that show one function."""

from contextlib import suppress

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.columns import (
    COLUMNS,
    EXECUTION,
    PODS,
    functions_of,
    methods_of,
    names_in,
    pod_column,
)
from fissile.cli.commands.function.pins import ALIAS, VERSION, version_of, versions_meant
from fissile.cli.flags import NAME, OUTPUT
from fissile.cli.groups import command
from fissile.cli.output import (
    Columns,
    print_conditions,
    print_details,
    print_document,
    print_table,
    timestamp,
)
from fissile.cli.resources import warn_if_behind
from fissile.client.documents import Json, dig
from fissile.client.releases import Releases
from fissile.model.errors import NotFound
from fissile.model.kinds import KIND_TABLE

_PODS: Columns = {
    **PODS,
    "SERVED": lambda pod: pod["state"] == "ready",
    "VERSION": lambda pod: pod["version"] or pod["revision"][:12],
}


@command("get", NAME, OUTPUT, VERSION, example="fn get --name hello > hello.py")
def get(call: Call) -> None:
    """Print a function's code, or with -o the function itself."""
    if call["version"]:
        version = version_of(call, call["version"])
        if not print_document(call["output"], version):
            terminal.emit(Releases(call.client).code(version["metadata"]["name"]))
        return
    function = call.client.get("Function", call["name"])
    if not print_document(call["output"], function):
        package = dig(function, "spec.package.packageref.name")
        if package is None:
            raise NotFound(f"function '{call['name']}' has no package")
        warn_if_behind(call, function)
        terminal.emit(call.client.code(package, "deployment"))


@command("getmeta", NAME, OUTPUT, example="fn getmeta --name hello -o json")
def getmeta(call: Call) -> None:
    """Show a function's name, environment, labels and annotations."""
    function = call.client.get("Function", call["name"])
    if print_document(call["output"], function):
        return
    terminal.say(f"Name: {call['name']}")
    terminal.say(f"Environment: {dig(function, 'spec.environment.name', '')}")
    for section in ("labels", "annotations"):
        if pairs := dig(function, f"metadata.{section}"):
            terminal.say(f"{section.title()}:")
            for key, value in sorted(pairs.items()):
                terminal.say("  " + terminal.one_line(f"{key}={value}"))
    if mode := dig(function, "spec.versioning.mode"):
        count = len(Releases(call.client).versions(call["name"]))
        terminal.say(f"versioning: {mode} ({count} versions)")


@command("pods pod po", NAME, OUTPUT, ALIAS, VERSION, example="fn pods --name hello")
def pods(call: Call) -> None:
    """List a function's instances."""
    versions = versions_meant(call)
    found = call.client.pods("Function", call["name"])
    found = [pod for pod in found if versions is None or pod["version"] in versions]
    if not print_document(call["output"], found):
        print_table({**_PODS, **pod_column(found)}, found)


@command("describe", NAME, OUTPUT, VERSION, example="fn describe --name hello")
def describe(call: Call) -> None:
    """Show a function with its package, triggers, instances and conditions."""
    if call["version"]:
        _describe_version(call, version_of(call, call["version"]))
        return
    function = call.client.get("Function", call["name"])
    if print_document(call["output"], function):
        return
    package_name, package = dig(function, "spec.package.packageref.name"), None
    with suppress(NotFound):
        package = package_name and call.client.get("Package", package_name)
    print_details(
        {
            "Name": call["name"],
            "Namespace": call.namespace,
            "Environment": dig(function, "spec.environment.name"),
            "Executor": dig(function, f"{EXECUTION}.ExecutorType"),
            "Package": package_name,
            "Build": package_name
            and dig(package, "status.buildstatus", "the package does not exist"),
            "Entrypoint": dig(function, "spec.package.functionName"),
            "Timeout": f"{dig(function, 'spec.functionTimeout')}s",
            "Secrets": names_in("spec.secrets")(function),
            "ConfigMaps": names_in("spec.configmaps")(function),
            "Variables": names_in("spec.env")(function),
            "Publishes": ",".join(dig(function, "spec.publishes", ())),
            "Calls": ",".join(dig(function, "spec.calls", ())),
            "Revision": dig(function, "status.revision"),
            "Instances": dig(function, "status.instances", 0),
        }
    )
    triggers = [
        trigger
        for kind in (
            "HTTPTrigger",
            *(kind for kind, info in reversed(KIND_TABLE.items()) if info.lanes),
        )
        for trigger in call.client.all(kind)
        if call["name"] in functions_of(trigger)
    ]
    if triggers:
        terminal.say("\nTRIGGERS:")
        print_table({"KIND": "kind", "NAME": "metadata.name", "ON": _trigger_source}, triggers)
    aliases = call.client.all("FunctionAlias")
    if aliases := [one for one in aliases if one["spec"]["functionName"] == call["name"]]:
        terminal.say("\nALIASES:")
        print_table(COLUMNS["FunctionAlias"], aliases)
    _print_pods(call.client.pods("Function", call["name"]))
    print_conditions(function)


def _describe_version(call: Call, version: Json) -> None:
    if print_document(call["output"], version):
        return
    name, snapshot = version["metadata"]["name"], version["spec"]["snapshot"]
    listed = next(it for it in Releases(call.client).versions(call["name"]) if it["name"] == name)
    print_details(
        {
            "Name": name,
            "Function": call["name"],
            "Namespace": call.namespace,
            "Description": listed["description"],
            "Published": timestamp(listed["published"]),
            "Digest": listed["digest"],
            "Aliases": ",".join(listed["aliases"]),
            "Environment": dig(snapshot, "environment.name"),
            "Executor": dig({"spec": snapshot}, f"{EXECUTION}.ExecutorType"),
            "Entrypoint": dig(snapshot, "package.functionName"),
            "Timeout": f"{snapshot['functionTimeout']}s",
        }
    )
    _print_pods([it for it in call.client.pods("Function", call["name"]) if it["version"] == name])


def _print_pods(pods: list[Json]) -> None:
    if pods:
        terminal.say("\nPODS:")
        print_table({**_PODS, **pod_column(pods)}, pods)


def _trigger_source(trigger: Json) -> str:
    spec = trigger["spec"]
    path = spec.get("prefix") or spec.get("relativeurl")
    named = spec.get("topic") or spec.get("cron") or spec.get("type")
    return str(named or f"{','.join(methods_of(trigger))} {path}")
