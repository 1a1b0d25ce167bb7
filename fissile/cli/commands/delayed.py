"""`fissile delayed`"""

import time
from contextlib import suppress

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.flags import ALL_NAMESPACES, COUNT, OBJECT_NAME, OUTPUT, SWITCH, Flag, Value
from fissile.cli.groups import Group
from fissile.cli.output import Columns, print_document, print_table, size, timestamp
from fissile.client.delayed import Delayed
from fissile.client.documents import Json
from fissile.model.errors import Forbidden, Invalid
from fissile.model.names import check_topic
from fissile.model.resources.durations import format_duration

_TABLE_ROWS = 100
group = Group("delayed", "Events and calls that wait for their delay.", example="delayed list")

_TOPIC = Flag("--topic", "This topic's events.", Value("TOPIC", check_topic))
_FUNCTION = Flag("--function", "This function's calls.", OBJECT_NAME)


def _target(item: Json) -> str:
    if item["topic"]:
        return f"topic {item['topic']}"
    return "function " + f"{item['namespace']}/{item['function']}".removeprefix("default/")


def _left(item: Json) -> str:
    left = item["due"] - time.time()
    step = 1 if left < 3600 else 60 if left < 86_400 else 3600
    return format_duration(round(left / step) * step) if left > 0 else "overdue"


_COLUMNS: Columns = {
    "ID": "id",
    "FOR": _target,
    "DUE": lambda item: timestamp(item["due"]),
    "IN": _left,
}
_WIDE: Columns = {
    "ACCEPTED": lambda item: timestamp(item["accepted"]),
    "SIZE": lambda item: size(item["size"]),
    "KEY": "key",
    "CAUSE": "cause",
}


def _calls(call: Call, everywhere: bool) -> Delayed:
    namespace = None if everywhere else call.namespace
    return Delayed.calls(call.client.transport, namespace, call["function"])


@group.action(
    "list ls",
    _TOPIC,
    _FUNCTION,
    ALL_NAMESPACES,
    Flag(
        "--limit",
        f"The most to list: {_TABLE_ROWS} in a table, and all in JSON or YAML. 0 is all.",
        COUNT,
    ),
    OUTPUT,
    example="delayed list --topic reminders",
)
def list_all(call: Call) -> None:
    """List delayed events and calls, in the order in which they were accepted."""
    call.at_most_one("topic", "function")
    limit = call["limit"]
    if limit is None:
        limit = 0 if call["output"] in ("json", "yaml") else _TABLE_ROWS
    events = Delayed.events(call.client.transport, call["topic"])
    pages = [(events if call["topic"] else _calls(call, call["all-namespaces"])).first(limit)]
    if not (call["topic"] or call["function"]):
        # A token for one namespace is told nothing about topics.
        with suppress(Forbidden):
            pages.append(events.first(limit))
    items = sorted((item for page, _ in pages for item in page), key=lambda it: it["accepted"])
    shown, total = items[: limit or None], sum(count for _, count in pages)
    if not print_document(call["output"], shown):
        print_table({**_COLUMNS, **(_WIDE if call["output"] == "wide" else {})}, shown)
    if len(shown) < total:
        call.note(f"These are the first {len(shown)} of {total}; --limit 0 lists all.")


@group.action(
    "cancel",
    Flag(
        "--id",
        "A call's id; with --topic or --function, the one that its sender gave it.",
        Value("ID"),
        positional=True,
    ),
    _TOPIC,
    _FUNCTION,
    Flag("--all", "All of the topic's events, or all of the function's calls.", SWITCH),
    example="delayed cancel --topic reminders --id order-42",
)
def cancel(call: Call) -> None:
    """Cancel delayed events or calls. What it reports as cancelled never runs."""
    call.at_most_one("topic", "function")
    if bool(call["id"]) == bool(call["all"] and (call["topic"] or call["function"])) or (
        call["id"] and call["all"]
    ):
        raise Invalid("say which: give --id, or --all with --topic or --function")
    # A call's id is unique in the whole installation.
    everywhere = bool(call["id"]) and not (call.chosen_namespace or call["function"])
    events = Delayed.events(call.client.transport, call["topic"])
    delayed = events if call["topic"] else _calls(call, everywhere)
    count = 1
    if call["id"]:
        delayed.cancel(call["id"])
    else:
        count = delayed.cancel_all()
    terminal.say(f"cancelled {count} delayed {'event' if call['topic'] else 'call'}(s)")
