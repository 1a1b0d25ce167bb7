"""`fissile fn invocations`"""

from fissile.cli.call import Call
from fissile.cli.flags import ALL_NAMESPACES, OBJECT_NAME, OUTPUT, POSITIVE, SWITCH, Flag, Value
from fissile.cli.groups import command
from fissile.cli.output import Columns, print_document, print_list
from fissile.cli.timing import duration, instant
from fissile.client.documents import Json
from fissile.client.telemetry import Telemetry


def _source(record: Json) -> str:
    if record["path"]:
        return f"{record['kind']} {record['method']} {record['path'][:60]}"
    return f"{record['kind']} {record['trigger']}"


def _outcome(record: Json) -> str:
    if record["verdict"] == "Superseded":
        return "superseded"
    if record["verdict"]:
        return f"dead-lettered: {record['verdict']}"
    return f"{record['status']} {record['reason']}".strip()


_COLUMNS: Columns = {
    "TIME": lambda it: instant(it["time"]),
    "ID": "id",
    "FUNCTION": lambda it: ":".join(filter(None, (it["function"], it["version"]))),
    "SOURCE": _source,
    "ATTEMPT": "attempt",
    "DURATION": lambda it: duration(it["duration"] or None),
    "OUTCOME": _outcome,
}
_WIDE: Columns = {
    "INSTANCE": "instance",
    "QUEUED": lambda it: duration(it["queued"] or None),
    "COLDSTART": lambda it: duration(it["cold_start"] or None),
    "MESSAGE": lambda it: it["message"].rpartition("\n")[2],
}


@command(
    "invocations",
    Flag("--name", "Only this function's.", OBJECT_NAME, positional=True),
    Flag("--trigger", "Only this route's or trigger's.", OBJECT_NAME),
    Flag("--failed", "Only failures.", SWITCH),
    Flag("--since", "Only those this recent, as in 10m, or from an RFC 3339 time.", Value("WHEN")),
    Flag("--limit", "The most to list.", POSITIVE, default=20),
    ALL_NAMESPACES,
    OUTPUT,
    example="fn invocations --name hello --failed",
)
def invocations(call: Call) -> None:
    """List recent invocations, newest first. At high rates successes are a sample."""
    found = Telemetry(call.client.transport).invocations(
        namespace=None if call["all-namespaces"] else call.namespace,
        function=call["name"],
        **{key: call[key] for key in ("trigger", "failed", "since", "limit")},
    )
    if not found and call["name"] and not call["all-namespaces"]:
        # A misspelt name is an error, not an empty list.
        call.client.get("Function", call["name"])
    if not print_document(call["output"], found):
        namespace = {"NAMESPACE": "namespace"} if call["all-namespaces"] else {}
        wide = _WIDE if call["output"] == "wide" else {}
        print_list(call["output"], {**namespace, **_COLUMNS, **wide}, found)
