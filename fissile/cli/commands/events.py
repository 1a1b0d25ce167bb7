"""`fissile events`"""

from contextlib import suppress
from itertools import islice

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.flags import POSITIVE, SWITCH, Flag, Value, one_of
from fissile.cli.groups import command
from fissile.cli.output import to_json
from fissile.cli.timing import instant
from fissile.client.documents import Json
from fissile.client.telemetry import Telemetry

_COMMON = ("schema_version", "id", "time", "namespace")
_LONGEST_VALUE = 200


@command(
    "events",
    Flag("--type", "Only this type, such as InstanceReady.", Value("TYPE"), repeat=True),
    Flag("--all", "Also the periodic reports and queries.", SWITCH),
    Flag("--count", "Stop after this many.", POSITIVE),
    Flag("--output -o", "The form; json is one object a line.", one_of("json")),
    example="events --type InstanceReady --type DeadLettered",
)
def events(call: Call) -> None:
    """Follow the typed events that Fissile's components exchange."""
    telemetry = Telemetry(call.client.transport)
    following = telemetry.events(call.chosen_namespace or None, call["type"], call["all"])
    with suppress(KeyboardInterrupt), following as passing:
        call.note("Following events; Ctrl-C stops.")
        for found in islice(passing, call["count"]):
            if found["dropped"]:
                call.note(f"{found['dropped']} events came faster than they were read.")
            terminal.say(to_json(found) if call["output"] else _line(found["type"], found["event"]))


def _line(kind: str, event: Json) -> str:
    fields = (
        f"{name}={_value(value)}"
        for name, value in event.items()
        if name not in _COMMON and value not in ("", None, [])
    )
    return terminal.one_line(" ".join((instant(event["time"]), event["namespace"], kind, *fields)))


def _value(value: object) -> str:
    is_word = isinstance(value, str) and not set(value) & set(' "=')
    return (str(value) if is_word else to_json(value))[:_LONGEST_VALUE]
