"""`fissile canary`"""

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.flags import (
    DURATION,
    IGNORE_NOT_FOUND,
    META,
    NAME,
    OBJECT_NAME,
    OUTPUT,
    Flag,
    for_update,
    whole_number,
)
from fissile.cli.output import Columns
from fissile.cli.resources import LISTING, SPEC, ResourceGroup, writes_spec
from fissile.cli.short_versions import is_short, spelled_out
from fissile.client.documents import Json, dig, merged
from fissile.model.errors import Invalid, NotFound

group = ResourceGroup(
    "canary",
    "CanaryConfig",
    "canary config",
    "Canaries: move calls to new code in steps, and back if it fails.",
    example="canary create --name next --httptrigger hello --oldfn hello-v1 --newfn hello-v2",
)

_TRIGGERS = {
    "httptrigger": ("HTTPTrigger", "The route. It names an alias, or weighs both functions."),
    "mqtrigger": ("MessageQueueTrigger", "Or a topic trigger that names an alias."),
    "timetrigger": ("TimeTrigger", "Or a timer that names an alias."),
    "watch": ("KubernetesWatchTrigger", "Or a watch that names an alias."),
}
_SETTINGS = (
    Flag(
        "--newfunction --newfn",
        "The new function, or with an alias the new version.",
        OBJECT_NAME,
        "spec.newfunction",
        required=True,
    ),
    Flag(
        "--oldfunction --oldfn",
        "The one that serves now.",
        OBJECT_NAME,
        "spec.oldfunction",
        required=True,
    ),
    Flag(
        "--increment-step --step",
        "The percentage of calls that each step moves.",
        whole_number(1, 100),
        "spec.weightincrement",
        default=20,
    ),
    Flag(
        "--increment-interval --internal --interval",
        "How long each step is watched.",
        DURATION,
        "spec.duration",
        default="2m",
    ),
    Flag(
        "--failure-threshold --threshold",
        "The percentage of failed calls above which it rolls back.",
        whole_number(0, 100),
        "spec.failurethreshold",
        default=10,
    ),
    *META,
)
_PROGRESS: Columns = {
    "WEIGHT": lambda canary: dig(canary, "status.weight", 0),
    "MESSAGE": "status.message",
}


@group.action(
    "create",
    NAME,
    *(Flag(f"--{key}", text, OBJECT_NAME) for key, (_, text) in _TRIGGERS.items()),
    *_SETTINGS,
    *SPEC,
    example=group.example,
)
def create(call: Call) -> None:
    """Start a canary. It takes its first step at once."""
    call.at_most_one(*_TRIGGERS)
    key = next((key for key in _TRIGGERS if call[key]), None)
    if key is None:
        raise Invalid("name the trigger with --httptrigger, --mqtrigger, --timetrigger or --watch")
    target = {"trigger": call[key], "triggerKind": _TRIGGERS[key][0]}
    group.create(call, {"spec": target | ({} if writes_spec(call) else _versions(call, target))})


def _versions(call: Call, canary: Json) -> Json:
    """The full names for `2` or `v2`. On a route with weights, those are names of functions."""
    short = [key for key in ("oldfunction", "newfunction") if is_short(call[key] or "")]
    if not short:
        return {}
    trigger = call.client.get(canary.get("triggerKind") or "HTTPTrigger", canary["trigger"])
    reference = trigger["spec"]["functionref"]
    if not reference.get("alias"):
        return {}
    return {key: spelled_out(reference["name"], call[key]) for key in short}


@group.action("update", NAME, *for_update(_SETTINGS), example="canary update --name next --step 50")
def update(call: Call) -> None:
    """Change what the flags name. A canary that has ended runs again."""
    patch = call.fields()
    if versions := _versions(call, call.client.get(group.kind, call["name"])["spec"]):
        patch = merged(patch, {"spec": versions})
    group.update(call, patch)


@group.action("get", NAME, OUTPUT, example="canary get --name next")
def get(call: Call) -> None:
    """Show a canary, and where it stands."""
    canary = call.client.get(group.kind, call["name"])
    group.print_one(call, canary, _PROGRESS if call["output"] else None)


@group.action("list ls", *LISTING, example="canary list -o wide")
def list_all(call: Call) -> None:
    """List canaries. -o wide adds where each stands."""
    group.print_list(call, group.listed(call), _PROGRESS if call["output"] else None)


@group.action("delete", NAME, IGNORE_NOT_FOUND, example="canary delete --name next")
def delete(call: Call) -> None:
    """Delete a canary. The weights stay as they are."""
    try:
        call.client.delete(group.kind, call["name"])
    except NotFound:
        if not call["ignorenotfound"]:
            raise
    else:
        terminal.say(f"canaryconfig '{call['name']}.{call.namespace}' deleted")


group.add_wait("next")
