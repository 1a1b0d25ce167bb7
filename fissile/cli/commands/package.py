"""`fissile pkg`"""

from dataclasses import replace
from pathlib import PurePath

from fissile.cli import terminal
from fissile.cli.builds import print_package, wait_for_builds
from fissile.cli.call import Call
from fissile.cli.code import CODE, code_patch, need_code
from fissile.cli.files import write_download
from fissile.cli.flags import (
    IGNORE_NOT_FOUND,
    META,
    NAME,
    NO_CHECK,
    OBJECT_NAME,
    OUTPUT,
    PATH,
    SWITCH,
    Flag,
    for_update,
    one_of,
)
from fissile.cli.output import print_document
from fissile.cli.packages import PackageChanges, check_not_shared, users_by_package
from fissile.cli.resources import LISTING, SPEC, ResourceGroup, manifest, need_changes, writes_spec
from fissile.client.documents import Json, dig
from fissile.model.errors import Invalid

group = ResourceGroup(
    "package",
    "Package",
    "Package",
    "Functions' code, and its builds.",
    example="pkg create --name shop --env python --src 'shop/*'",
)

_ENVIRONMENT = Flag("--env", "The environment that it is for.", OBJECT_NAME, required=True)
_WAIT = Flag("--wait", "Wait for the build, and fail with its log if it fails.", SWITCH)
_FILE = Flag("--output -o", "A file to write, in place of standard output.", PATH)


def _made_up_name(call: Call) -> str:
    from fissile.specs.writing import made_up_name

    paths = [call["code"], *call["deployarchive"], *call["sourcearchive"], call["git"]]
    return made_up_name(PurePath(next(filter(None, paths), "").partition("?")[0]).name)


def _wait_if_asked(call: Call, name: str) -> None:
    if call["wait"]:
        wait_for_builds(call, [(call.namespace, name)])


def _orphans(call: Call, packages: list[Json], *, all_namespaces: bool = False) -> list[Json]:
    users = users_by_package(call.client.all("Function", all_namespaces=all_namespaces))
    return [p for p in packages if not users[p["metadata"]["namespace"], p["metadata"]["name"]]]


@group.action(
    "create",
    replace(NAME, help="Its name. Without one, it is named after its file.", required=False),
    _ENVIRONMENT,
    *CODE,
    _WAIT,
    *META,
    NO_CHECK,
    *SPEC,
    example=group.example,
)
def create(call: Call) -> None:
    """Create a package. A source is built; anything else runs as it is."""
    need_code(call)
    if call["spec"] and not call["name"]:
        raise Invalid("need --name argument with --spec")
    name = call["name"] or _made_up_name(call)
    with PackageChanges(call, to_spec=writes_spec(call)) as changes:
        spec = {"environment": {"name": call["env"]}} | code_patch(call, changes.attach)
        changes.add(manifest("Package", name, call.fields(), {"spec": spec}), "create")
        if not changes.finish():
            return
    terminal.say(f"Package '{name}' created")
    _wait_if_asked(call, name)


@group.action(
    "update",
    NAME,
    *for_update([_ENVIRONMENT]),
    *CODE,
    _WAIT,
    *META,
    NO_CHECK,
    Flag("--force -f", "Even if several functions use it.", SWITCH),
    example="pkg update --name shop --src 'shop/*' --wait",
)
def update(call: Call) -> None:
    """Change what the flags name. The functions that use the package follow it."""
    name = call["name"]
    with PackageChanges(call) as changes:
        if changes.patch(call.client.get("Package", name), call.fields().get("metadata")):
            check_not_shared(call, name)
        need_changes(changes.items)
        changes.finish()
    terminal.say(f"Package '{name}' updated")
    _wait_if_asked(call, name)


@group.action(
    "list ls",
    Flag("--orphan", "Only those that no function uses.", SWITCH),
    Flag(
        "--status",
        "Only those with this build status.",
        one_of("pending", "running", "succeeded", "failed", "none"),
    ),
    *LISTING,
    example="pkg list --status failed",
)
def list_all(call: Call) -> None:
    """List packages, newest first."""
    packages = [
        one
        for one in group.listed(call)
        if call["status"] in (None, dig(one, "status.buildstatus"))
    ]
    if call["orphan"]:
        packages = _orphans(call, packages, all_namespaces=call["all-namespaces"])
    packages.sort(key=lambda one: str(dig(one, "status.lastUpdateTimestamp", "")), reverse=True)
    group.print_list(call, packages)


@group.action("info get", NAME, OUTPUT, example="pkg info --name shop")
def info(call: Call) -> None:
    """Show a package, with its build's log."""
    package = call.client.get("Package", call["name"])
    if not print_document(call["output"], package):
        print_package(call, package)


@group.action(
    "logs log",
    NAME,
    Flag("--follow -f", "Go on until the build ends.", SWITCH),
    example="pkg logs --name shop --follow",
)
def logs(call: Call) -> None:
    """Print the log of a package's last build."""
    terminal.emit(call.client.build_log(call["name"], follow=call["follow"]))


@group.action("getsrc", NAME, _FILE, example="pkg getsrc --name shop -o shop.zip")
def getsrc(call: Call) -> None:
    """Download a package's source, or what runs if it has none."""
    write_download(call.client.code(call["name"], "source"), call["output"])


@group.action("getdeploy", NAME, _FILE, example="pkg getdeploy --name shop -o shop.zip")
def getdeploy(call: Call) -> None:
    """Download the archive that runs."""
    write_download(call.client.code(call["name"], "deployment"), call["output"])


@group.action(
    "rebuild",
    NAME,
    Flag("--force -f", "Even if the last build did not fail, as for a new commit.", SWITCH),
    _WAIT,
    example="pkg rebuild --name shop --wait",
)
def rebuild(call: Call) -> None:
    """Try a failed build again."""
    name = call["name"]
    call.client.rebuild(name, force=call["force"])
    terminal.say(
        f'Retrying build for pkg {name}. Use "fissile pkg info --name {name}" to view status'
    )
    _wait_if_asked(call, name)


@group.action(
    "delete",
    replace(NAME, required=False),
    Flag("--orphan", "Delete every package that no function uses.", SWITCH),
    Flag("--force -f", "Even if functions use it.", SWITCH),
    IGNORE_NOT_FOUND,
    example="pkg delete --orphan",
)
def delete(call: Call) -> None:
    """Delete a package, or all that are unused."""
    call.at_most_one("name", "orphan")
    if call["name"]:
        group.delete(call, call["name"], force=call["force"])
    elif call["orphan"]:
        orphans = _orphans(call, call.client.all("Package"))
        here = {"kind": "Package", "namespace": call.namespace}
        call.client.apply([], [here | {"name": one["metadata"]["name"]} for one in orphans])
        terminal.say("Orphan packages deleted")
    else:
        raise Invalid("need --name or --orphan argument")


group.add_wait("shop")
