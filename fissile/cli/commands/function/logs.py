"""`fn logs`"""

import json

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.commands.function.pins import ALIAS, VERSION, versions_meant
from fissile.cli.flags import NAME, SWITCH, Flag, Value, one_of, whole_number
from fissile.cli.groups import command
from fissile.cli.short_versions import spelled_out
from fissile.client.documents import Json
from fissile.client.logs import read_logs
from fissile.model.errors import Invalid, NotFound

_FEW = 20
_MANY = 1000
_MOST = 100_000
_LEVELS = one_of("debug", "info", "warning", "error")
_STORES = one_of("bus", "influxdb")


def _level(text: str) -> str:
    return str(_LEVELS.parse("warning" if text.lower() == "warn" else text))


def _store(text: str) -> str:
    if text.lower() == "loki":
        raise Invalid("Fissile does not read Loki; leave the flag out, since every filter works")
    return str(_STORES.parse("bus" if text.lower() == "kubernetes" else text))


@command(
    "logs log",
    NAME,
    Flag("--follow -f", "Keep printing new lines.", SWITCH),
    Flag("--since", "Only lines this recent, as in 10m, or from an RFC 3339 time.", Value("WHEN")),
    Flag("--request-id", "Only the lines of this request or invocation.", Value("ID")),
    Flag("--trace-id", "Only the lines of calls in this W3C trace.", Value("ID")),
    Flag("--grep", "Only lines that hold this text."),
    Flag("--level", "Only lines that name this level.", Value(_LEVELS.metavar, _level)),
    Flag("--pod", "Only the lines of this instance.", Value("NAME")),
    ALIAS,
    VERSION,
    Flag(
        "--recordcount",
        f"How many of the newest lines: {_FEW}, or {_MANY} with --since, an id, or a count of 0.",
        whole_number(-_MOST, _MOST),
    ),
    Flag("--reverse -r", "Print the newest line first.", SWITCH),
    Flag("--detail -d", "Print each line's time, instance and request id.", SWITCH),
    Flag("--output -o", "Print one JSON object a line.", one_of("json")),
    Flag("--dbtype", "Where to read.", Value(_STORES.metavar, _store)),
    Flag("--all-pods", "Read every instance, which is the default.", SWITCH),
    Flag("--pod-namespace", "", ignored="logs are kept by function, wherever its pods run"),
    example="fn logs --name hello --follow",
)
def logs(call: Call) -> None:
    """Print what a function has printed, on all its instances, past or present."""
    if call["reverse"] and call["follow"]:
        raise Invalid("--reverse cannot go with --follow; leave one out")
    count = _count(call)
    with read_logs(
        call.client,
        call["name"],
        # One more tells whether there are older ones.
        last=count if call["follow"] else min(count + 1, _MOST),
        follow=call["follow"],
        since=call["since"],
        request_id=call["request-id"],
        trace_id=call["trace-id"],
        grep=call["grep"],
        level=call["level"],
        instance=call["pod"],
        version=_versions(call),
        dbtype=call["dbtype"],
    ) as lines:
        if call["follow"]:
            for line in lines:
                _print(call, line)
            return
        found = list(lines)
    if not found:
        call.note("No lines were found.")
    elif len(found) > count:
        call.note(f"These are the newest {count}; --recordcount shows more.")
    for line in found[-count:][:: -1 if call["reverse"] else 1]:
        _print(call, line)


def _versions(call: Call) -> list[str] | None:
    """A version that has been deleted counts for as long as it has lines."""
    try:
        return versions_meant(call)
    except NotFound:
        if call["version"]:
            gone = [spelled_out(call["name"], call["version"])]
            probe = read_logs(
                call.client, call["name"], last=1, version=gone, dbtype=call["dbtype"]
            )
            with probe as lines:
                if any(lines):
                    return gone
        raise


def _count(call: Call) -> int:
    if call["recordcount"] is None:
        return _MANY if call["since"] or call["request-id"] or call["trace-id"] else _FEW
    return int(call["recordcount"]) if call["recordcount"] > 0 else _MANY


def _print(call: Call, line: Json) -> None:
    # A line that ends with a carriage return must not hide the next on a terminal.
    text = line["text"].replace("\r", "\\r")
    if call["output"]:
        terminal.say(json.dumps(line))
    elif call["detail"]:
        terminal.say(f"{line['time'][:23]}Z {line['instance']} {line['request_id'] or '-'} {text}")
    else:
        terminal.say(text)
