"""`fn run-container` and `fn update-container`: a function that is an image of its own."""

from dataclasses import replace

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.columns import EXECUTION
from fissile.cli.commands.function.settings import SETTINGS, settings_patch
from fissile.cli.flags import COUNT, NAME, NO_CHECK, Flag, Value, for_update, one_of, whole_number
from fissile.cli.groups import command
from fissile.cli.resources import SPEC, manifest, need_changes, writes_spec
from fissile.client.documents import Json, dig, put
from fissile.model.errors import Invalid

_ALSO_TAKEN = (
    "fntimeout idletimeout specializationtimeout requestsperpod minscale maxscale targetcpu "
    "mincpu maxcpu minmemory maxmemory secret configmap env-var env-from-secret "
    "env-from-configmap labels annotation"
)
_SETTINGS = (
    Flag("--image", "The image. It must serve HTTP.", Value("IMAGE"), required=True),
    Flag("--port", "The port that it listens on.", whole_number(1, 65535), default=8888),
    Flag("--command", "Replaces the image's entrypoint. Split at spaces.", Value("COMMAND")),
    Flag("--args", "Replaces the image's arguments. Split at spaces."),
    Flag(
        "--graceperiod --period",
        "Seconds that an instance gets to end.",
        COUNT,
        "spec.podspec.terminationGracePeriodSeconds",
        default=360,
    ),
    Flag(
        "--imagepullsecret",
        "The secret for a private registry.",
        field="spec.podspec.imagePullSecrets",
        convert=lambda name: [{"name": name}] if name else None,
    ),
    *(
        replace(flag, help=flag.help.replace(", on newdeploy", ""))
        for flag in SETTINGS
        if flag.key in _ALSO_TAKEN.split()
    ),
)
# The shared settings go by this flag.
_EXECUTOR = Flag("--executortype", "", one_of("container"), default="container", hidden=True)


@command(
    "run-container runc",
    NAME,
    *_SETTINGS,
    _EXECUTOR,
    *SPEC,
    example="fn run-container --name web --image nginx --port 80",
)
def run_container(call: Call) -> None:
    """Create a function from a container image. It runs on Kubernetes only."""
    patch = settings_patch(call)
    put(patch, f"{EXECUTION}.ExecutorType", "container")
    put(patch, "spec.podspec.containers", [_edited(call, {"name": call["name"].replace("_", "-")})])
    function = manifest("Function", call["name"], patch)
    if writes_spec(call):
        from fissile.cli.saving import save

        save(call, [function])
        return
    call.client.create(function)
    terminal.say(f"function '{call['name']}' created")


@command(
    "update-container updatec",
    NAME,
    *for_update(_SETTINGS),
    NO_CHECK,
    _EXECUTOR,
    example="fn update-container --name web --image nginx:alpine",
)
def update_container(call: Call) -> None:
    """Change what the flags name in a container function, and nothing else."""
    name = call["name"]
    current = call.client.get("Function", name)
    if dig(current, f"{EXECUTION}.ExecutorType") != "container":
        raise Invalid(f"function '{name}' is not a container function; use `fissile fn update`")
    patch = settings_patch(call, current)
    if call.given("image", "port", "command", "args"):
        containers = dig(current, "spec.podspec.containers") or [{"name": name.replace("_", "-")}]
        put(patch, "spec.podspec.containers", [_edited(call, containers[0]), *containers[1:]])
    need_changes(patch)
    call.client.patch("Function", name, patch)
    terminal.say(f"Function '{name}' updated")


def _edited(call: Call, container: Json) -> Json:
    container = dict(container)
    if call["image"] == "":
        raise Invalid("--image cannot be empty")
    if call["image"]:
        container["image"] = call["image"]
    if call["port"]:
        first, *rest = container.get("ports") or [{"name": "http-env"}]
        container["ports"] = [first | {"containerPort": call["port"]}, *rest]
    for key in ("command", "args"):
        if call.given(key):
            container[key] = call[key].split()
    return {key: value for key, value in container.items() if value != []}
