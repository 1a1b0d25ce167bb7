"""What the triggers that deliver events have in common: topics, timers and watches."""

import time
from collections.abc import Sequence
from typing import Literal

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.flags import COUNT, DURATION, NAME, OBJECT_NAME, OPTIONAL_NAME, TOPIC, Flag, Value
from fissile.cli.groups import Command
from fissile.cli.resources import POLL_INTERVAL, ResourceGroup
from fissile.client.documents import Json, condition, put
from fissile.model import defaults
from fissile.model.resources.durations import format_duration

_CONNECT_TIMEOUT = 20

FUNCTION = Flag(
    "--function",
    "The function to run.",
    OBJECT_NAME,
    "spec.functionref",
    convert=lambda name: {"type": "name", "name": name, "alias": None, "version": None},
    required=True,
    instead="workflow",
)
WORKFLOW = (
    Flag(
        "--workflow",
        "Start a run of this workflow, in place of a function.",
        OBJECT_NAME,
        "spec.functionref",
        convert=lambda name: (
            {"type": "workflow", "name": name}
            | dict.fromkeys(("alias", "version", "functionweights"))
        ),
    ),
    Flag(
        "--run-id",
        "Where the run's id is, such as data.id. Each id starts one run. '' removes it.",
        Value("PATH"),
        "spec.runId",
    ),
)
PINS = tuple(
    Flag(
        f"--function-{pin}",
        f"Run this {pin} of the function. '' removes it.",
        OPTIONAL_NAME,
        f"spec.functionref.{pin}",
    )
    for pin in ("alias", "version")
)
DELIVERY = (
    *WORKFLOW,
    *PINS,
    Flag("--resptopic", "The topic for the function's answers.", TOPIC, "spec.respTopic"),
    Flag("--errortopic", "The topic for events that are given up on.", TOPIC, "spec.errorTopic"),
    Flag(
        "--maxretries",
        f"Attempts after the first: {defaults.ATTEMPTS - 1} unless given.",
        COUNT,
        "spec.maxRetries",
    ),
    Flag("--max-age", "Give an event up once it is this old.", DURATION, "spec.maxAge"),
    Flag(
        "--backoff-base",
        f"The first wait to retry: {format_duration(defaults.BACKOFF_BASE)} unless given.",
        DURATION,
        "spec.backoffBase",
    ),
    Flag(
        "--backoff-cap",
        f"The longest wait to retry: {format_duration(defaults.BACKOFF_CAP)} unless given.",
        DURATION,
        "spec.backoffCap",
    ),
)


def with_activity(
    call: Call, kind: Literal["topic", "timer", "watch"], triggers: Sequence[Json]
) -> Sequence[Json]:
    """The triggers, each with its backlog and failures in `status.activity`."""
    rows = call.client.activity(kind)
    if kind == "topic":
        rows += call.client.activity("broker")
    found = {(one["namespace"], one["name"]): one for one in rows}
    for trigger in triggers:
        activity = found.get((trigger["metadata"]["namespace"], trigger["metadata"]["name"]), {})
        figures = {k: v for k, v in activity.items() if k not in ("kind", "namespace", "name")}
        put(trigger, "status.activity", figures)
    return triggers


def await_start(call: Call, group: ResourceGroup, name: str, *conditions: str) -> None:
    """Returns once a new trigger has reached its outside source, or warns of why it has not."""
    deadline = time.monotonic() + _CONNECT_TIMEOUT
    while time.monotonic() < deadline:
        trigger = call.client.get(group.kind, name)
        found = [condition(trigger, each) for each in conditions]
        if failure := next((each for each in found if each.get("status") == "False"), None):
            call.warn(failure["message"])
            return
        if all(each.get("status") == "True" for each in found):
            return
        time.sleep(POLL_INTERVAL)
    call.warn(f"the trigger has not started yet; see `fissile {group.name} get {name}`")


def add_pausing(group: ResourceGroup, short_name: str, sample: str) -> None:
    def pause(call: Call) -> None:
        """Stop delivering. Events wait, and none is lost."""
        call.client.patch(group.kind, call["name"], {"spec": {"paused": True}})
        terminal.say(f"trigger '{call['name']}' paused")

    def resume(call: Call) -> None:
        """Deliver again, from where it paused."""
        call.client.patch(group.kind, call["name"], {"spec": {"paused": False}})
        terminal.say(f"trigger '{call['name']}' resumed")

    for name, action in (("pause", pause), ("resume", resume)):
        group.add(Command(name, action, [NAME], f"{short_name} {name} --name {sample}"))
