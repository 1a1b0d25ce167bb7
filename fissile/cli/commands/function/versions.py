"""`fn publish`, `fn versions`, `fn rollback` and `fn gc-versions`."""

import time
from dataclasses import replace

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.commands.function.pins import alias_of
from fissile.cli.flags import NAME, OBJECT_NAME, OUTPUT, POSITIVE, SECONDS, SWITCH, Flag, one_of
from fissile.cli.groups import command
from fissile.cli.output import Columns, age, print_document, print_list, timestamp
from fissile.cli.resources import POLL_INTERVAL
from fissile.cli.short_versions import spelled_out
from fissile.client.documents import dig
from fissile.client.releases import Releases
from fissile.model import defaults
from fissile.model.errors import FissileError

_OUTPUT = replace(OUTPUT, value=one_of("json", "yaml", "wide", "name"))
_SHORT_DIGEST = len("sha256:") + 12

_COLUMNS: Columns = {
    "NAME": "name",
    "SEQUENCE": "sequence",
    "DIGEST": lambda version: version["digest"][:_SHORT_DIGEST],
    "PUBLISHED": lambda version: timestamp(version["published"]),
    "ALIASED-BY": lambda version: ",".join(version["aliases"]) or "-",
    "AGE": lambda version: age(version["published"]),
}
_WIDE: Columns = {**_COLUMNS, "DIGEST": "digest", "DESCRIPTION": "description"}


@command(
    "publish",
    NAME,
    Flag("--description", "What is new in it.", default=""),
    Flag("--wait", "Wait for a build that is under way.", SWITCH),
    Flag("--timeout", "With --wait, give up after this long.", SECONDS, default="5m"),
    _OUTPUT,
    example="fn publish --name hello --description 'Greets by name'",
)
def publish(call: Call) -> None:
    """Freeze a function's code and settings as its next version."""
    if call["wait"]:
        _await_build(call)
    done = Releases(call.client).publish(call["name"], call["description"])
    version = done["name"]
    if call["output"] == "name":
        terminal.say(version)
    elif call["output"] in ("json", "yaml"):
        print_document(call["output"], call.client.get("FunctionVersion", version))
    else:
        terminal.say(f"{'created' if done['created'] else 'unchanged'} {version}")
        terminal.say(
            f"next: fissile alias create --function {call['name']} --name <alias> "
            f"--version {version}"
        )


def _await_build(call: Call) -> None:
    deadline = time.monotonic() + call["timeout"]
    package = dig(call.client.get("Function", call["name"]), "spec.package.packageref.name")
    while package and call.client.get("Package", package)["status"]["buildstatus"] in (
        "pending",
        "running",
    ):
        if time.monotonic() > deadline:
            raise FissileError(f"package '{package}' is still being built; raise --timeout")
        time.sleep(POLL_INTERVAL)


@command("versions", NAME, _OUTPUT, example="fn versions --name hello -o wide")
def versions(call: Call) -> None:
    """List a function's versions, oldest first."""
    found = Releases(call.client).versions(call["name"])
    if call["output"] == "name":
        for version in found:
            terminal.say(version["name"])
    elif call["output"] in ("json", "yaml"):
        whole = {it["metadata"]["name"]: it for it in call.client.all("FunctionVersion")}
        print_document(call["output"], [whole[it["name"]] for it in found if it["name"] in whole])
    else:
        print_list(call["output"], _WIDE if call["output"] else _COLUMNS, found)


@command(
    "rollback",
    NAME,
    Flag("--alias", "The alias to move.", OBJECT_NAME, required=True),
    Flag("--to", "The version. Without it, the one that the alias had before.", OBJECT_NAME),
    Flag("--detach", "Take the alias away from the spec folder that owns it.", SWITCH),
    # It returns only once routers serve by it, so these have nothing left to do.
    Flag("--wait", "", SWITCH, hidden=True),
    Flag("--timeout", "", SECONDS, hidden=True),
    example="fn rollback --name hello --alias live",
)
def rollback(call: Call) -> None:
    """Point an alias at an earlier version.

    An alias that shares its calls goes back to its primary version, which aborts a canary.
    """
    alias_of(call)
    to = spelled_out(call["name"], call["to"] or "")
    done = Releases(call.client).roll_back(call["alias"], to, detach=call["detach"])
    terminal.say(f"function alias '{call['alias']}' rolled back: {done['old']} -> {done['new']}")


@command(
    "gc-versions",
    NAME,
    Flag(
        "--keep",
        f"How many of the newest stay: --retain-versions, or {defaults.RETAINED_VERSIONS}.",
        POSITIVE,
    ),
    example="fn gc-versions --name hello --keep 3",
)
def gc_versions(call: Call) -> None:
    """Delete a function's old versions, except those in use."""
    done = Releases(call.client).collect(call["name"], call["keep"])
    terminal.say(", ".join(f"{key} {len(done[key])}" for key in ("deleted", "skipped", "retained")))


COMMANDS = (publish, versions, rollback, gc_versions)
