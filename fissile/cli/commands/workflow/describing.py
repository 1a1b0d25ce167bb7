"""Runs and their history, in words and columns."""

import time

from fissile.cli import terminal
from fissile.cli.output import Columns, age, moment, print_details, print_table, timestamp, to_json
from fissile.cli.timing import duration, instant
from fissile.client.documents import Json, dig

_LONGEST_VALUE = 1000
_WAITS = {
    "call": "function {target}",
    "workflow": "a run of workflow {target}",
    "sleep": "the end of a sleep",
    "signal": "signal {target}",
    "retry": "its next attempt",
    "code": "the workflow's function {target}",
}

LIST: Columns = {
    "NAME": "metadata.name",
    "WORKFLOW": "spec.workflowRef",
    "PHASE": "status.phase",
    "ACTIVE": lambda run: dig(run, "status.activeStates", "-")[0],
    "AGE": lambda run: age(dig(run, "metadata.creationTimestamp")),
}
WIDE: Columns = {
    "STARTED": lambda run: timestamp(dig(run, "status.startedAt")) or "-",
    "FINISHED": lambda run: timestamp(dig(run, "status.finishedAt")) or "-",
    "NAMESPACE": "metadata.namespace",
    "ID": lambda run: dig(run, "status.runId", "-"),
    "ERROR": "status.errorType",
}
HISTORY: Columns = {
    "SEQ": "seq",
    "AT": lambda event: instant(event["time"]),
    "EVENT": "type",
    "STATE": lambda event: event["step"] or event["name"] or "-",
    "ATTEMPT": lambda event: event["attempt"] or "-",
    "DETAIL": lambda event: dig(event, "error.type", "-"),
}


def io_of(event: Json) -> str:
    if error := event["error"]:
        return f"{error['type']}: {error['message'] or error['data']}"
    value = event["output"] if event["input"] is None else event["input"]
    return "-" if value is None else to_json(value)


def waiting_for(wait: Json) -> str:
    text = _WAITS[wait["kind"]].format(target=wait.get("target"))
    if wait["attempt"] > 1 and wait["kind"] == "call":
        text += f", attempt {wait['attempt']}"
    if until := wait.get("until"):
        left = moment(until).timestamp() - time.time()
        when = f"in {duration(left)}" if left >= 0 else f"{duration(-left)} ago"
        text += f", until {timestamp(until)} ({when})"
    return text


def describe(run: Json) -> None:
    status, name = run["status"], run["metadata"]["name"]
    started, finished = status["startedAt"], status.get("finishedAt")
    took = (moment(finished).timestamp() if finished else time.time()) - moment(started).timestamp()
    output = _short(status["output"]) if "output" in status else None
    if "outputRef" in status:
        output = f"too large to show; see `fissile workflow runs result --name {name}`"
    print_details(
        {
            "Name": name,
            "Workflow": run["spec"]["workflowRef"],
            "Id": status.get("runId"),
            "Parent": status.get("parent"),
            "Phase": status["phase"] + (" (being cancelled)" if status.get("cancelling") else ""),
            "Active": ", ".join(status.get("activeStates", ())),
            "Started": timestamp(started),
            "Finished": timestamp(finished),
            "Duration": duration(max(took, 0)),
            "Times out": timestamp(status.get("deadline")),
            "Redrives": status.get("redrives"),
            "Input": _short(run["spec"]["input"]) if "input" in run["spec"] else None,
            "Output": output,
            "Failed step": status.get("failedStep"),
            "Error": status.get("errorType"),
            "Cause": " ".join(status.get("cause", "").split()),
            "Undone": ", ".join(status.get("undoneSteps", ())),
            "Signals not taken": ", ".join(status.get("untakenSignals", ())),
        }
    )
    if progress := status.get("progress"):
        terminal.say("\nPROGRESS:")
        done = {"DONE": lambda it: f"{it['done']} of {it['total']}"}
        print_table({"STEP": "step", **done, "RUNNING": "running"}, progress)
    if waits := status.get("waitingFor"):
        terminal.say("\nWAITING:")
        columns: Columns = {
            "STEP": lambda wait: wait.get("step", "-"),
            "SINCE": lambda wait: timestamp(wait.get("since")) or "-",
            "FOR": waiting_for,
        }
        print_table(columns, waits)
        if failed := [wait for wait in waits if wait.get("lastFailure")]:
            terminal.say("\nRETRYING:")
            print_table({"STEP": "step", "LAST FAILURE": "lastFailure"}, failed)


def _short(value: object) -> str:
    text = to_json(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}... (see -o json)"
