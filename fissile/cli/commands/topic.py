"""`fissile topic`"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import cast

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.flags import (
    HEADER,
    IGNORE_NOT_FOUND,
    OBJECT_NAME,
    OUTPUT,
    PATH,
    POSITIVE,
    SECONDS,
    SEQUENCE,
    SIZE,
    SWITCH,
    TOPIC,
    Flag,
    Value,
    one_of,
    whole_number,
)
from fissile.cli.groups import Group
from fissile.cli.output import (
    Columns,
    age,
    print_details,
    print_document,
    print_list,
    print_table,
    size,
    timestamp,
    to_json,
)
from fissile.cli.resources import need_changes
from fissile.cli.schemas import read_schema
from fissile.client.broker_topics import BrokerTopics
from fissile.client.documents import Json, payload_of
from fissile.client.topics import Start, Topics
from fissile.client.transport import Body
from fissile.model import defaults
from fissile.model.errors import FissileError, Invalid, NotFound
from fissile.model.names import check_topic
from fissile.model.resources.durations import format_duration

_READ_TIMEOUT = 10.0
_PEEKED_BYTES = 120

group = Group(
    "topic",
    "Publish to, read and manage the built-in topics.",
    example="topic publish words.in --data hello",
)

_TOPIC = Flag(
    "--topic --name", "The topic.", Value("TOPIC", check_topic), required=True, positional=True
)
# An outside broker has its own rules for names.
_ANY_TOPIC = Flag("--topic --name", "The topic.", TOPIC, required=True, positional=True)
_TRIGGER = Flag("--trigger", "Use the topic at this trigger's outside broker.", OBJECT_NAME)


def _built_in_type(text: str) -> str:
    if text.lower() not in ("statestore", "fissile", "nats", "nats-streaming"):
        raise Invalid("leave it out for built-in topics, and reach a broker with --trigger NAME")
    return text.lower()


_TYPE = Flag("--mqtype", "", Value("TYPE", _built_in_type), default="statestore", hidden=True)
_SETTINGS = (
    Flag(
        "--retention",
        f"How long finished events stay: {format_duration(defaults.TOPIC_RETENTION)} unless given.",
        SECONDS,
        "retention",
    ),
    Flag(
        "--size --max-size",
        f"The most that it holds: {size(defaults.TOPIC_SIZE)} unless given.",
        SIZE,
        "size",
    ),
    Flag("--replicas", "Copies on a NATS cluster.", whole_number(1, 5), "replicas"),
    Flag(
        "--duplicate-window --dedup-window",
        "How long an event's id is remembered: "
        f"{format_duration(defaults.TOPIC_DUPLICATE_WINDOW)} unless given.",
        SECONDS,
        "duplicate_window",
    ),
    Flag(
        "--cloudevents",
        "A CloudEvent's source and id are its id, and its partitionkey is its key.",
        SWITCH,
        "cloudevents",
    ),
    Flag(
        "--schema",
        'A JSON Schema that each new event must fit. "" removes it.',
        Value("FILE"),
        "schema",
        convert=read_schema,
    ),
)
_COLUMNS: Columns = {
    "NAME": "name",
    "EVENTS": "events",
    "USED": lambda topic: size(topic["bytes"]),
    "SIZE": lambda topic: size(topic["settings"]["size"]),
    "RETENTION": lambda topic: format_duration(topic["settings"]["retention"]),
    "REPLICAS": "settings.replicas",
    "TRIGGERS": lambda topic: ",".join(trigger["name"] for trigger in topic.get("triggers", ())),
}


@group.action(
    "create", _TOPIC, *_SETTINGS, example="topic create orders --retention 30d --size 5GiB"
)
def create(call: Call) -> None:
    """Create a topic with settings of its own.

    Anything else that names a topic creates it with the defaults.
    """
    call.client.topics.create(call["topic"], **call.fields())
    terminal.say(f"topic '{call['topic']}' created")


@group.action(
    "update",
    _TOPIC,
    *_SETTINGS,
    Flag("--force", "Even if pending events do not fit the schema.", SWITCH),
    example="topic update orders --size 10GiB",
)
def update(call: Call) -> None:
    """Change what the flags name, and nothing else."""
    need_changes(fields := call.fields())
    call.client.topics.update(call["topic"], force=call["force"], **fields)
    terminal.say(f"topic '{call['topic']}' updated")


@group.action("list ls", OUTPUT, example="topic list")
def list_all(call: Call) -> None:
    """List topics."""
    topics = call.client.topics.all()
    if not print_document(call["output"], topics):
        wide: Columns = {"FIRST": "first_sequence", "LAST": "last_sequence"}
        print_list(
            call["output"], {**_COLUMNS, **(wide if call["output"] == "wide" else {})}, topics
        )


@group.action("info get", _TOPIC, OUTPUT, example="topic info words.in")
def info(call: Call) -> None:
    """Show a topic's settings, contents and triggers."""
    topic = call.client.topics.get(call["topic"])
    if print_document(call["output"], topic):
        return
    settings = topic["settings"]
    print_details(
        {
            "Name": topic["name"],
            "Events": topic["events"],
            "First sequence": topic["first_sequence"],
            "Last sequence": topic["last_sequence"],
            "Oldest": timestamp(topic["oldest"]),
            "Size": f"{size(topic['bytes'])} of {size(settings['size'])}",
            "Retention": format_duration(settings["retention"]),
            "Replicas": settings["replicas"],
            "Duplicate window": format_duration(settings["duplicate_window"]),
            "CloudEvents": "yes" if settings.get("cloudevents") else "no",
            "Triggers": ", ".join(f"{one['namespace']}/{one['name']}" for one in topic["triggers"]),
            **_schema_details(topic),
        }
    )


def _schema_details(topic: Json) -> Json:
    if not topic.get("schema"):
        return {}
    example = {} if topic["example"] is None else {"Example": to_json(topic["example"])}
    declared = ", ".join(f"{one['namespace']}/{one['name']}" for one in topic["schemas"])
    return {"Schema": to_json(topic["schema"]), "Declared by": declared, **example}


@group.action(
    "delete",
    _TOPIC,
    IGNORE_NOT_FOUND,
    Flag("--force", "Even if a trigger has events pending in it.", SWITCH),
    example="topic delete words.in",
)
def delete(call: Call) -> None:
    """Delete a topic and its events."""
    try:
        call.client.topics.delete(call["topic"], force=call["force"])
    except NotFound:
        if not call["ignorenotfound"]:
            raise
    else:
        terminal.say(f"topic '{call['topic']}' deleted")


@group.action(
    "publish",
    _ANY_TOPIC,
    _TRIGGER,
    Flag("--data", "The event's body."),
    Flag("--file", "A file that is the event's body; - is standard input.", PATH),
    Flag("--lines", "A file with one event on each line; - is standard input.", PATH),
    Flag("--header -H", "A header of the event.", HEADER, repeat=True),
    Flag("--content-type", "Its content type. Without one, a trigger's applies.", Value("TYPE")),
    Flag("--key", "The key by which an ordered trigger orders."),
    Flag("--id", "Its id. A repeat is not stored again. With --lines, line N gets ID-N."),
    Flag("--delay", "How long it waits before it reaches the topic: up to a year.", SECONDS),
    _TYPE,
    OUTPUT,
    example="topic publish words.in --data hello",
)
def publish(call: Call) -> None:
    """Publish an event, and return once it is stored."""
    call.at_most_one("data", "file", "lines")
    if not call.given("data", "file", "lines"):
        raise Invalid("need --data, --file or --lines argument")
    headers = list(call["header"])
    if call["content-type"]:
        headers.append(HEADER.parse(f"Content-Type:{call['content-type']}"))
    lines = call["lines"] is not None
    call.at_most_one("trigger", "delay")
    with _body(call) as body:
        send = _topics(call).publish
        if call["delay"]:
            send = partial(call.client.topics.publish, delay=call["delay"])
        receipt = send(
            call["topic"], body, headers=headers, key=call["key"], event_id=call["id"], lines=lines
        )
    if print_document(call["output"], receipt):
        return
    count = f"{receipt['published']} event(s) " if lines else ""
    if call["trigger"]:
        terminal.say(f'published {count}to topic "{call["topic"]}" of trigger "{call["trigger"]}"')
        return
    terminal.say(
        f'published {count}to topic "{call["topic"]}" in namespace "{call.namespace}" '
        f"({call['mqtype']})"
    )
    if repeats := int(receipt["duplicates" if lines else "duplicate"]):
        call.note(f"{repeats} duplicate(s) of an earlier id were not stored again")
    if call["delay"]:
        if receipt.get("due"):
            terminal.say(f"due at {timestamp(receipt['due'])}, with id {receipt['id']}")
    elif not lines and sys.stderr.isatty():
        call.note(f"See what becomes of it: fissile trace {call['topic']}:{receipt['sequence']}")


def _topics(call: Call) -> Topics | BrokerTopics:
    if call["trigger"]:
        return BrokerTopics(call.client.transport, call.namespace, call["trigger"])
    check_topic(call["topic"])
    return call.client.topics


@contextmanager
def _body(call: Call) -> Iterator[Body]:
    path = call["file"] if call["lines"] is None else call["lines"]
    if path is None:
        yield os.fsencode(call["data"])
        return
    with cast(BufferedReader, sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
        yield iter(lambda: file.read1(256 * 1024), b"")


@group.action(
    "read",
    _ANY_TOPIC,
    _TRIGGER,
    Flag("--from-start", "Begin at the oldest event, in place of waiting for new ones.", SWITCH),
    Flag("--from-sequence", "Begin at this event.", SEQUENCE),
    Flag("--count", "Wait for this many events, and fail if fewer come.", POSITIVE),
    Flag("--follow -f", "Keep waiting for more.", SWITCH),
    Flag(
        "--timeout",
        f"How long to wait: {format_duration(_READ_TIMEOUT)}, or no limit with --follow or 0.",
        SECONDS,
    ),
    Flag(
        "--output -o",
        "json is one object a line. raw is the bodies with nothing between them.",
        one_of("json", "yaml", "wide", "raw"),
    ),
    example="topic read words.out --from-start --count 1",
)
def read(call: Call) -> None:
    """Print events, each body followed by a line break. Reading takes nothing from a trigger.

    With --from-start and neither --count nor --follow, it ends at the end of the topic.
    """
    call.at_most_one("from-start", "from-sequence")
    call.at_most_one("trigger", "from-sequence")
    start: Start = "start" if call["from-start"] else call["from-sequence"] or "now"
    count, timeout = call["count"], call["timeout"]
    if timeout is None and not call["follow"]:
        timeout = _READ_TIMEOUT
    follow = bool(call["follow"] or count or start == "now")
    seen = 0
    with _topics(call).read(
        call["topic"], start=start, count=count, follow=follow, timeout=timeout
    ) as reading:
        if call["verbosity"] > 1 and not call["trigger"]:
            call.note(f"reading; the topic ends at sequence {reading.last_sequence}")
        for event in reading.events:
            _print_event(event, call["output"])
            seen += 1
    within = f" within {format_duration(timeout)}" if timeout else ""
    hint = "; --from-start reads earlier ones too" if start == "now" else ""
    if count and seen < count:
        raise FissileError(f"timed out: {seen} of {count} events came{within}{hint}")
    if not seen and hint:
        call.note(f"no new event came{within}{hint}")


def _print_event(event: Json, form: str | None) -> None:
    if form == "json":
        terminal.say(to_json(event))
    elif form == "yaml":
        terminal.say("---")
        print_document(form, event)
    elif form == "wide":
        place = f"{event['sequence']} {event['time']}" if "time" in event else event.get("id", "-")
        terminal.emit([f"{place} ".encode() + payload_of(event) + b"\n"])
    else:
        terminal.emit([payload_of(event) + (b"" if form == "raw" else b"\n")])


@group.action(
    "peek",
    _TOPIC,
    Flag("--limit", "How many.", POSITIVE, default=10),
    _TYPE,
    OUTPUT,
    example="topic peek words.in --limit 5",
)
def peek(call: Call) -> None:
    """Show a topic's newest events in a table."""
    with call.client.topics.read(call["topic"], last=call["limit"]) as reading:
        events = list(reading.events)
    if print_document(call["output"], events):
        return
    terminal.say(f"head: {reading.last_sequence}")
    columns: Columns = {
        "SEQ": "sequence",
        "TYPE": _content_type,
        "AGE": lambda event: age(event["time"]),
        "PAYLOAD": _excerpt,
    }
    print_table(columns, events)


def _content_type(event: Json) -> str:
    headers = {name.lower(): value for name, value in event["headers"].items()}
    return str(headers.get("content-type", "-"))


def _excerpt(event: Json) -> str:
    payload = payload_of(event)
    more = "..." if len(payload) > _PEEKED_BYTES else ""
    return payload[:_PEEKED_BYTES].decode(errors="backslashreplace") + more
