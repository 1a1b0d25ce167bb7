"""`fissile fn dlq`"""

from contextlib import suppress
from typing import Literal

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.flags import (
    ALL_NAMESPACES,
    COUNT,
    OBJECT_NAME,
    OUTPUT,
    SWITCH,
    Flag,
    Value,
    one_of,
)
from fissile.cli.groups import Group
from fissile.cli.output import (
    Columns,
    age,
    is_for_a_person,
    print_details,
    print_document,
    print_list,
    timestamp,
)
from fissile.client.documents import Json, payload_of
from fissile.client.telemetry import Telemetry
from fissile.model.errors import FissileError, Invalid, NotFound

_TABLE_ROWS = 100
group = Group("dlq", "Events that were given up on.", example="fn dlq redrive --function shout")

_ID = Value("ID")
_QUEUE = Flag("--queue", "", refused="select with --function, --trigger or --kind")
_SELECTION = (
    Flag("--id", "Only this one.", _ID, positional=True),
    Flag("--function --name", "Only this function's.", OBJECT_NAME),
    Flag("--trigger", "Only this trigger's.", OBJECT_NAME),
    Flag(
        "--kind",
        "Only those from this kind of source.",
        one_of("topic", "timer", "watch", "broker", "async"),
    ),
    Flag("--all", "Every one in the namespace.", SWITCH),
    ALL_NAMESPACES,
    _QUEUE,
)
_COLUMNS: Columns = {
    "ID": "id",
    "NAMESPACE": "namespace",
    "FUNCTION": "function",
    "REASON": "reason",
    "ATTEMPTS": "attempts",
    "DIED": lambda letter: timestamp(letter["died"]),
}
_WIDE: Columns = {name.upper(): name for name in ("kind", "trigger", "status", "message")}


def _failure(letter: Json) -> str:
    """Where the message has only the status, the answer may say more."""
    message, answer = str(letter["message"]), str(letter["answer"]).strip()
    if not message.startswith("the function answered"):
        return message
    if answer.startswith("Traceback"):
        return answer.rpartition("\n")[2]
    return message if "\n" in answer or answer in message else f"{letter['status']}: {answer}"


def _last_log(call: Call, letter: Json) -> list[str]:
    """An async call's answer has no traceback, since it goes to the caller. Its log has."""
    with suppress(FissileError):
        trace = Telemetry(call.client.transport).trace(letter["id"], letter["namespace"])
        steps = (step for step in trace["invocations"] if step["id"] == letter["id"])
        logs = [it["logs"] for step in steps for it in step["attempts"] if it["logs"]]
        return [line["text"] for line in logs[-1]] if logs else []
    return []


def _filters(call: Call) -> Json:
    return {key: call[key] for key in ("id", "function", "trigger", "kind") if call[key]}


def _selection(call: Call) -> Json:
    # An id is unique in the whole installation.
    everywhere = call["all-namespaces"] or (call["id"] and not call.chosen_namespace)
    return _filters(call) | ({} if everywhere else {"namespace": call.namespace})


@group.action(
    "list ls",
    *_SELECTION,
    Flag(
        "--limit",
        f"The most to list: {_TABLE_ROWS} in a table, and all in JSON or YAML. 0 is all.",
        COUNT,
    ),
    OUTPUT,
    example="fn dlq list --function shout -o json",
)
def list_all(call: Call) -> None:
    """List dead letters, oldest first."""
    limit = call["limit"]
    if limit is None:
        limit = 0 if call["all"] or call["output"] in ("json", "yaml") else _TABLE_ROWS
    letters = call.client.dead_letters(_selection(call), limit and limit + 1)
    shown = letters[:limit] if limit else letters
    if not print_document(call["output"], shown):
        columns = {**_COLUMNS, **(_WIDE if call["output"] == "wide" else {})}
        if is_for_a_person(call["output"]):
            del columns["ATTEMPTS"], columns["DIED"]
            columns |= {"AGE": lambda letter: age(letter["died"]), "FAILURE": _failure}
            if not call["all-namespaces"]:
                del columns["NAMESPACE"]
        print_list(call["output"], columns, shown)
    if len(shown) < len(letters):
        call.note(f"These are the first {limit}; --limit 0 lists all.")


@group.action(
    "show",
    Flag("--id", "Its id.", _ID, required=True, positional=True),
    Flag("--output -o", "The form; raw is the payload alone.", one_of("json", "yaml", "raw")),
    _QUEUE,
    example="fn dlq show --id ID",
)
def show(call: Call) -> None:
    """Show a dead letter: why it died, the last answer, and the event."""
    letter = call.client.dead_letter(call["id"])
    if print_document(call["output"], letter):
        return
    if call["output"] != "raw":
        call.note(f"For its attempts and their logs: fissile trace {letter['id']}")
        keys = ("namespace", "function", "kind", "trigger", "topic", "sequence", "key")
        keys += ("reason", "message", "attempts", "status", "redrives")  # type: ignore[assignment]
        facts = {key.title(): letter.get(key) or None for key in keys}
        print_details({"ID": letter["id"], **facts, "Died": timestamp(letter["died"])})
        if letter.get("request"):
            terminal.say("\nRequest:")
            for line in letter["request"].rstrip().split("\r\n"):
                terminal.say(terminal.one_line(line))
        if letter.get("answer"):
            terminal.say(f"\nLast answer:\n{letter['answer'].rstrip()}")
        is_untold = letter["kind"] == "async" and letter["status"] >= 500
        if is_untold and is_for_a_person(call["output"]) and (log := _last_log(call, letter)):
            terminal.say("\nLast log:\n" + "\n".join(log))
        if letter.get("headers"):
            terminal.say("\nHeaders:")
            print_details(letter["headers"])
        terminal.say("\nPayload:")
    terminal.emit([payload_of(letter)])


@group.action("redrive", *_SELECTION, example="fn dlq redrive --all")
def redrive(call: Call) -> None:
    """Give dead letters back to their triggers, with fresh attempts."""
    terminal.say(f"redrove {_settle(call, 'redrive')} dead-lettered invocation(s)")


@group.action("purge", *_SELECTION, example="fn dlq purge --trigger shout")
def purge(call: Call) -> None:
    """Delete dead letters for good."""
    terminal.say(f"purged {_settle(call, 'purge')} dead-lettered invocation(s)")


def _settle(call: Call, action: Literal["redrive", "purge"]) -> int:
    if not (call["all"] or _filters(call)):
        raise Invalid("say which: give --id, --function, --trigger or --all")
    count = call.client.settle_dead_letters(action, _selection(call) or {"all": True})
    if call["id"] and not count:
        raise NotFound(f"no dead letter {call['id']!r}; see `fissile fn dlq list`")
    return count
