"""Checks a running Fissile, through its API."""

from collections import Counter
from collections.abc import Iterator

from fissile import __version__
from fissile.cli.checks import Finding
from fissile.client import Client
from fissile.client.documents import Json, condition
from fissile.client.runs import Runs
from fissile.model.kinds import KIND_TABLE

_COMMANDS = {kind: info.command for kind, info in KIND_TABLE.items() if info.command}
# By the reason of a Ready condition that is false.
_FIXES = {
    "EnvironmentNotFound": "create it with `fissile env create`",
    "PackageNotFound": "give the function code with `fissile fn update {it} --code FILE`",
    "SecretNotFound": "create it with `fissile secret create`",
    "ConfigMapNotFound": "create it with `fissile configmap create`",
    "KeyNotFound": "add the key with `fissile secret update` or `fissile configmap update`",
    "BuildFailed": "read its log with `fissile pkg info {it}`",
    "PackageBuildFailed": "read the log with `fissile pkg info`, and mend the package",
    "LoadFailed": "mend that; `fissile fn test {it}` shows the traceback, if there is one",
    "FunctionNotFound": (
        "create what is missing, name another with `fissile {command} update {it}`, "
        "or run `fissile {command} delete {it}`"
    ),
    "RouteConflict": "give it another path with `fissile route update {it} --url PATH`",
}
_OTHER_FIX = "mend that cause, or change it with `fissile {command} update {it}`"
_PASSING = ("BuildPending", "BuildRunning", "Building", "Loading", "Pending", "Connecting")


def check_services(status: Json) -> Iterator[Finding]:
    troubled = {member["role"] for member in status["members"] if member.get("problem")}
    for role in sorted({member["role"] for member in status["members"]} - troubled):
        yield Finding("fine", f"{role} is running fine")
    if not status["ready"]:
        fix = "the log of `fissile up`, or of the component's pod, says why"
        yield Finding("fault", status["problem"], fix)


def check_versions(status: Json) -> Iterator[Finding]:
    if others := {member["version"] for member in [status, *status["members"]]} - {__version__}:
        text = f"this command is {__version__}, and the server {', '.join(sorted(others))}"
        yield Finding("notice", text, "install one release on both, and restart the server")
    else:
        yield Finding("fine", "fission is up-to-date")


def check_resources(client: Client) -> Iterator[Finding]:
    ready = 0
    for kind, command in _COMMANDS.items():
        for resource in client.all(kind, all_namespaces=True):
            name, namespace = resource["metadata"]["name"], resource["metadata"]["namespace"]
            if dropped := condition(resource, "NothingDropped"):
                text = f"{kind.lower()} {namespace}/{name} lost records. {dropped['message']}"
                yield Finding("notice", text)
            found = condition(resource, "Ready")
            if found.get("status") == "True":
                found = condition(resource, "UpToDate") or found
            if found.get("status", "True") == "True":
                ready += 1
                continue
            reason = found.get("reason", "")
            text = f"{kind.lower()} {namespace}/{name}: {found.get('message') or reason}"
            if found["status"] == "Unknown" or reason in _PASSING:
                yield Finding("notice", text)
            else:
                fix = _FIXES.get(reason, _OTHER_FIX)
                if (found["type"], reason) == ("UpToDate", "LoadFailed"):
                    fix = "mend the code; deploying it again shows the traceback"
                yield Finding(
                    "fault", text, fix.format(it=f"{name} -n {namespace}", command=command)
                )
    yield Finding("fine", f"{ready} {'resource is' if ready == 1 else 'resources are'} ready")


def check_runs(client: Client) -> Iterator[Finding]:
    found = Runs(client).stuck()
    for run in found["items"]:
        text = f"run {run['namespace']}/{run['name']} is stuck: {run['problem']}"
        yield Finding("fault", text, run["fix"])
    if (running := found["running"]) and not found["items"]:
        some = f" of the {found['examined']} oldest and newest" * (found["examined"] < running)
        yield Finding("fine", f"runs under way: {running}; none{some} is stuck")


def check_events(client: Client) -> Iterator[Finding]:
    dead: Counter[str] = Counter()
    for lane in client.activity():
        dead[lane["namespace"]] += lane["dead_letters"]
        if lane["waiting"] and lane["backlog"]:
            subject = f"{lane['kind']} {lane['namespace']}/{lane['name']}"
            text = f"{subject} has a backlog of {lane['backlog']}: {lane['waiting']}"
            yield Finding("fault" if lane.get("stalled") else "notice", text)
    for topic in client.topics.all():
        if missing := topic.get("missing"):
            yield Finding(
                "fault",
                f"topic {topic['name']} has lost {missing} of its events, as by damage to a file",
                "restore a backup, or publish them again; this ends once the topic is trimmed past "
                "them",
            )
    for problem in client.transport.call("GET", "/v2/delayed")["problems"]:
        text = f"something delayed is due, and cannot be released: {problem}"
        yield Finding("fault", text, "make room, or see `fissile delayed list` and cancel it")
    for namespace, count in sorted((+dead).items()):
        fix = f"see why with `fissile fn dlq list -n {namespace}`, then redrive or purge them"
        yield Finding("notice", f"dead letters in namespace {namespace}: {count}", fix)
