"""`fn create` and `fn update`. Each makes all of its changes in one request, or none of them."""

from fissile.cli import terminal
from fissile.cli.builds import wait_for_builds
from fissile.cli.call import Call
from fissile.cli.code import CODE, CODE_KEYS, code_patch, has_code, need_code
from fissile.cli.columns import EXECUTION
from fissile.cli.commands.function.files import FILES, add_files
from fissile.cli.commands.function.settings import SETTINGS, settings_patch
from fissile.cli.flags import (
    METHOD_LIST,
    NAME,
    NO_CHECK,
    OBJECT_NAME,
    SWITCH,
    URL_PATH,
    Flag,
    for_update,
)
from fissile.cli.groups import command
from fissile.cli.packages import PackageChanges, check_not_shared, package_name
from fissile.cli.resources import SPEC, manifest, need_changes, new_uuid, writes_spec
from fissile.client.documents import Json, dig, put
from fissile.model.errors import Invalid, NotFound
from fissile.model.resources.methods import expand_methods

_ORIGIN = (
    Flag("--env", "The environment that it runs in.", OBJECT_NAME),
    Flag("--pkgname --pkg", "A package that exists, in place of code.", OBJECT_NAME),
    *CODE,
    *FILES,
)
_ROUTE = (
    Flag("--url", "Also create a route with this path.", URL_PATH),
    Flag("--prefix", "Also create a route for every path under this one.", URL_PATH),
    Flag(
        "--method",
        "That route's methods, as GET,POST or ANY.",
        METHOD_LIST,
        default=("GET",),
        repeat=True,
    ),
)


@command(
    "create",
    NAME,
    *_ORIGIN,
    *_ROUTE,
    *SETTINGS,
    Flag("--wait", "Wait for a source's build, and fail if it fails.", SWITCH),
    NO_CHECK,
    *SPEC,
    example="fn create --name hello --env python --code hello.py --url /hello",
)
def create(call: Call) -> None:
    """Create a function, with a package for its code."""
    name, patch, route = call["name"], settings_patch(call), _route(call)
    with PackageChanges(call, to_spec=writes_spec(call)) as changes:
        if call["pkgname"]:
            _use_package(call, patch, changes.environment_of(call["pkgname"]))
        elif not call["env"]:
            raise Invalid("need --env argument")
        else:
            need_code(call)
            _add_package(call, changes, patch, call["env"])
        add_files(call, changes, patch)
        changes.add(manifest("Function", name, patch), "create")
        if route:
            changes.add(route, "create")
        if not changes.finish():
            return
    terminal.say(f"function '{name}' created")
    if route:
        path = call["prefix"] or call["url"]
        terminal.say(f"route created: {','.join(route['spec']['methods'])} {path} -> {name}")
    if call["wait"]:
        _wait_for_build(call)


@command(
    "update",
    NAME,
    *_ORIGIN,
    *for_update(SETTINGS),
    Flag("--wait", "Wait for a source's build, and fail if it fails or does not load.", SWITCH),
    NO_CHECK,
    Flag("--force -f", "Change its package although other functions use it.", SWITCH),
    example="fn update --name hello --code hello.py",
)
def update(call: Call) -> None:
    """Change what the flags name, and nothing else.

    New code goes into the function's package. The next call runs it, or for a source the first
    call after its build. If it cannot load, the command fails and the old code keeps serving.
    """
    name = call["name"]
    current = call.client.get("Function", name)
    if dig(current, f"{EXECUTION}.ExecutorType") == "container":
        for flag in call.given("executortype", "env", "pkgname", *CODE_KEYS):
            raise Invalid(f"{flag} does not suit a container; see `fissile fn update-container`")
    patch = settings_patch(call, current)
    with PackageChanges(call) as changes:
        if call["pkgname"]:
            _use_package(call, patch, changes.environment_of(call["pkgname"]))
        elif dig(current, "spec.package.source"):
            _change_own_source(call, changes, patch, current)
        elif call.given("env", *CODE_KEYS):
            _change_package(call, changes, patch, current)
        add_files(call, changes, patch, current)
        need_changes(patch, changes.items)
        changes.add({"kind": "Function", **_named(patch, name)}, "patch")
        changes.finish()
    terminal.say(f"Function '{name}' updated")
    # A single file is built too, if it lists dependencies.
    if call["wait"] or call.given("code"):
        _wait_for_build(call)
    elif call.given("sourcearchive", "git"):
        call.note("The new code serves once it has built and loaded; --wait tells whether it does.")


def _wait_for_build(call: Call) -> None:
    package = dig(call.client.get("Function", call["name"]), "spec.package.packageref.name")
    wait_for_builds(call, [(call.namespace, package)] if package else [], written=())


def _named(patch: Json, name: str) -> Json:
    return patch | {"metadata": patch.get("metadata", {}) | {"name": name}}


def _point_at(patch: Json, package: str, environment: str) -> None:
    put(patch, "spec.environment", {"name": environment})
    put(patch, "spec.package.packageref", {"name": package, "resourceversion": None})
    put(patch, "spec.package.source", None)


def _use_package(call: Call, patch: Json, environment: str) -> None:
    for flag in call.given(*CODE_KEYS):
        call.warn(f"{flag} is ignored, because --pkgname is given")
    if call["env"] not in (None, environment):
        call.warn(f"--env is ignored: package '{call['pkgname']}' is for '{environment}'")
    _point_at(patch, call["pkgname"], environment)


def _add_package(call: Call, changes: PackageChanges, patch: Json, environment: str) -> None:
    if not changes.to_spec:
        # The server would blame the package, under a name that the user never gave.
        call.client.get("Environment", environment)
    package = package_name(call["name"])
    spec = {"environment": {"name": environment}} | code_patch(call, changes.attach)
    changes.add(manifest("Package", package, {"spec": spec}), "create")
    _point_at(patch, package, environment)


def _change_package(call: Call, changes: PackageChanges, patch: Json, current: Json) -> None:
    name = dig(current, "spec.package.packageref.name")
    if call["env"]:
        put(patch, "spec.environment", {"name": call["env"]})
    try:
        package = call.client.get("Package", name)
    except NotFound:
        # It was deleted by force, and new code is the way back.
        need_code(call)
        _add_package(call, changes, patch, call["env"] or current["spec"]["environment"]["name"])
        return
    if changes.patch(package):
        check_not_shared(call, name)


def _change_own_source(call: Call, changes: PackageChanges, patch: Json, current: Json) -> None:
    """A function that names its source itself has a package that the server keeps in step."""
    environment = call["env"] or current["spec"]["environment"]["name"]
    if has_code(call):
        _add_package(call, changes, patch, environment)
        return
    if call["env"]:
        put(patch, "spec.environment", {"name": environment})
    spec = code_patch(call, changes.attach, {"spec": current["spec"]["package"]})
    if "buildcmd" in spec:
        raise Invalid("this function names its source itself; give --buildcmd together with --git")
    if "source" in spec:
        put(patch, "spec.package.source", spec["source"])


def _route(call: Call) -> Json | None:
    if not (call["url"] or call["prefix"]):
        if call.given("method"):
            call.warn("--method is ignored without --url or --prefix")
        return None
    spec = {
        "functionref": {"type": "name", "name": call["name"]},
        "relativeurl": call["url"] or None,
        "prefix": call["prefix"] or None,
        "methods": expand_methods(call["method"]),
    }
    name = call["name"] if writes_spec(call) else new_uuid()
    return manifest("HTTPTrigger", name, {"spec": spec})
