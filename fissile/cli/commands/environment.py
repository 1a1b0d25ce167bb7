"""`fissile env`"""

import shlex
from collections.abc import Iterable

from fissile.cli.call import Call
from fissile.cli.columns import PODS, pod_column
from fissile.cli.flags import (
    COUNT,
    META,
    NAME,
    NO_CHECK,
    OUTPUT,
    PAIR,
    SWITCH,
    Flag,
    Value,
    for_update,
    one_of,
    whole_number,
)
from fissile.cli.limits import LIMITS, add_limits
from fissile.cli.output import print_document, print_table
from fissile.cli.resources import SPEC, ResourceGroup
from fissile.client.documents import Json, dig, put
from fissile.model.errors import Invalid

group = ResourceGroup(
    "environment",
    "Environment",
    "environment",
    "The runtimes that functions run in.",
    example="env create --name python --image fission/python-env",
)


def _variables(pairs: Iterable[tuple[str, str]]) -> list[Json] | None:
    return [{"name": name, "value": value} for name, value in dict(pairs).items() if value] or None


def _words(command: str) -> list[str] | None:
    try:
        return shlex.split(command) or None
    except ValueError as error:
        raise Invalid(f"cannot split --runtime-command into words: {error}") from error


_IMAGE = Value("IMAGE")
_SETTINGS = (
    Flag(
        "--image", "The runtime's image. Its name tells the language.", _IMAGE, "spec.runtime.image"
    ),
    Flag(
        "--runtime",
        "The language, where the image's name does not tell it.",
        Value("LANGUAGE"),
        "spec.runtime.language",
    ),
    Flag(
        "--runtime-command",
        "A program of your own that speaks the runtime contract.",
        Value("COMMAND"),
        "spec.runtime.command",
        convert=_words,
    ),
    Flag("--builder", "The builder's image.", _IMAGE, "spec.builder.image"),
    Flag(
        "--buildcmd", "The command that builds a source.", Value("COMMAND"), "spec.builder.command"
    ),
    Flag("--poolsize", "The size of the warm pool.", COUNT, "spec.poolsize", default=3),
    Flag(
        "--graceperiod --period",
        "Seconds that an instance gets to end.",
        COUNT,
        "spec.terminationGracePeriod",
        default=90,
    ),
    Flag("--keeparchive", "Do not unpack a function's archive.", SWITCH, "spec.keeparchive"),
    Flag(
        "--externalnetwork",
        "Let instances through a service mesh to the outside.",
        SWITCH,
        "spec.allowAccessToExternalNetwork",
    ),
    Flag("--imagepullsecret", "The secret for a private registry.", field="spec.imagepullsecret"),
    *(
        Flag(
            f"--{part}-env",
            f"A variable for the {part}. Replaces the whole list.",
            PAIR,
            f"spec.{part}.container.env",
            convert=_variables,
            repeat=True,
        )
        for part in ("runtime", "builder")
    ),
    *LIMITS,
    *META,
)
_VERSION = Flag(
    "--version", "The runtime's interface.", whole_number(1, 3), "spec.version", default=3
)


def _patch(call: Call, current: Json | None = None) -> Json:
    patch = call.fields()
    add_limits(call, patch, current)
    if call["builder"] and not (call["buildcmd"] or dig(current, "spec.builder.command")):
        put(patch, "spec.builder.command", "build")
    return patch


@group.action("create", NAME, *_SETTINGS, _VERSION, *SPEC, example=group.example)
def create(call: Call) -> None:
    """Create an environment."""
    if not (call["image"] or call["runtime"] or call["runtime-command"]):
        raise Invalid("need --image argument, such as --image fission/python-env")
    group.create(call, _patch(call))


@group.action(
    "update",
    NAME,
    *for_update(_SETTINGS),
    NO_CHECK,
    example="env update --name python --poolsize 5",
)
def update(call: Call) -> None:
    """Change what the flags name, and nothing else."""
    group.update(call, _patch(call, call.client.get(group.kind, call["name"])))


@group.action("get", NAME, OUTPUT, example="env get --name python")
def get(call: Call) -> None:
    """Show an environment."""
    environment = call.client.get(group.kind, call["name"])
    if not print_document(call["output"], environment):
        print_table({"NAME": "metadata.name", "IMAGE": "spec.runtime.image"}, [environment])


@group.action(
    "pods pod po",
    NAME,
    Flag("--executortype", "Only this executor's.", one_of("poolmgr", "newdeploy", "container")),
    OUTPUT,
    example="env pods --name python",
)
def pods(call: Call) -> None:
    """List an environment's instances."""
    found = [
        pod
        for pod in call.client.pods("Environment", call["name"])
        if call["executortype"] in (None, pod.get("executorType") or "poolmgr")
    ]
    if not print_document(call["output"], found):
        print_table({**PODS, **pod_column(found)}, found)


group.add_list()
group.add_delete("python", Flag("--force -f", "Even if functions use it.", SWITCH))
group.lacks("impact", "see which functions use an environment with `fissile fn list`")
