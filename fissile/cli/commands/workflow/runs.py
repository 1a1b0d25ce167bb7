"""`fissile workflow run`, and `fissile workflow runs`."""

import json
import math
import sys
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.commands.workflow import diagram
from fissile.cli.commands.workflow.describing import HISTORY, LIST, WIDE, describe, io_of
from fissile.cli.flags import (
    ALL_NAMESPACES,
    IGNORE_NOT_FOUND,
    NAME,
    OBJECT_NAME,
    OUTPUT,
    POSITIVE,
    SECONDS,
    SWITCH,
    Flag,
    Value,
    one_of,
)
from fissile.cli.groups import Group, command
from fissile.cli.output import is_for_a_person, print_document, print_list, print_table, to_json
from fissile.client.documents import Json
from fissile.client.runs import Runs
from fissile.model.errors import FissileError, Invalid, NotFound
from fissile.model.names import check_name

group = Group("runs", "List, inspect and control runs.", example="workflow runs list")


def _run_name(text: str) -> str:
    if "/" not in text:
        return check_name(text)
    from fissile.model.runs import name_of_run

    return name_of_run(text)


_RUN = replace(
    NAME,
    help="The run's name, as `workflow run` printed it, or WORKFLOW/ID.",
    value=Value("NAME", _run_name),
)
_JSON = Value("JSON")
_FORM = Flag("--output -o", "The form of the output.", one_of("json", "yaml"))
_PHASES = {it.lower(): it for it in ("Running", "Succeeded", "Failed", "Cancelled", "TimedOut")}
_MOST_DRAWN = 200


def _json(call: Call, key: str) -> bytes:
    """The flag's JSON, or that in `@FILE`, or with `@-` that on standard input."""
    text, source = call[key] or "null", f"--{key}"
    if text.startswith("@"):
        from fissile.specs.text import LARGEST_FILE, decode, read_text

        source = text[1:]
        if source == "-":
            text = decode(sys.stdin.buffer.read(LARGEST_FILE + 1), "<stdin>", call.warn)
        else:
            text = read_text(Path(source), call.warn)
    try:
        json.loads(text)
        return str(text).encode()
    except (ValueError, RecursionError) as error:
        raise Invalid(
            f"{source} is not JSON ({error}); text needs quotes, as in '\"hi\"'"
        ) from None


@command(
    "run",
    replace(NAME, help="The workflow."),
    Flag("--input", "Its input: JSON, @FILE, or @- for standard input.", _JSON),
    Flag("--id", "A second start with this id gives the first run.", Value("ID")),
    Flag("--wait", "Wait for its end, and print its output in place of its name.", SWITCH),
    Flag("--timeout", "With --wait: give up waiting after this long. The run continues.", SECONDS),
    example="""workflow run --name fulfil --input '{"cents": 500}' --wait""",
)
def run(call: Call) -> None:
    """Start a run, and print its name. With --wait, a run that fails gives status 1."""
    if call.given("timeout") and not call["wait"]:
        raise Invalid("--timeout limits --wait; a run's own limit is the workflow's spec.timeout")
    if call["id"] == "":
        raise Invalid("--id is empty; give an id, or leave the flag out")
    started = Runs(call.client).start(call["name"], _json(call, "input"), call["id"])
    name = started["name"]
    if not started["created"]:
        call.note(f"A run with this id exists already: {name}")
    if not call["wait"]:
        terminal.say(name)
        return
    if started["created"]:
        call.note(f"Waiting for run {name}")
    _print_result(call, name)


def _print_result(call: Call, name: str) -> None:
    timeout = math.inf if call["timeout"] is None else call["timeout"]
    result = Runs(call.client).result(name, timeout)
    if result["phase"] == "Succeeded":
        terminal.say(to_json(result["output"]))
        return
    what = "is still running"
    if error := result["error"]:
        step = f" at step {result['step']}" if result["step"] else ""
        what = f"ended as {result['phase']}{step}: {error['type']}: {error['message']}"
    raise FissileError(f"run {name} {what}\nSee `fissile workflow runs describe --name {name}`")


@group.action(
    "list ls",
    Flag("--workflow", "Only this workflow's.", OBJECT_NAME),
    Flag("--phase", "Only those in this phase.", one_of(*_PHASES)),
    Flag("--limit", "The most to list.", POSITIVE, default=1000),
    ALL_NAMESPACES,
    OUTPUT,
    example="workflow runs list --workflow fulfil --phase failed",
)
def list_all(call: Call) -> None:
    """List runs, the latest first."""
    found = Runs(call.client).all(
        all_namespaces=call["all-namespaces"],
        workflow=call["workflow"],
        phase=_PHASES.get(call["phase"]),
        detail="all" if call["output"] in ("json", "yaml") else "running",
    )
    listed = list(islice(found, call["limit"]))
    if not print_document(call["output"], listed):
        namespace = {"NAMESPACE": "metadata.namespace"} if call["all-namespaces"] else {}
        run_id = {"ID": "status.runId"} if is_for_a_person(call["output"]) else {}
        columns = {**LIST, **(WIDE if call["output"] else namespace | run_id)}
        print_list(call["output"], columns, listed)
    if next(found, None):
        call.note(f"These are the latest {len(listed)}; raise --limit for more.")


@group.action("describe get", _RUN, _FORM, example="workflow runs describe --name fulfil-3f9a")
def describe_run(call: Call) -> None:
    """Show where a run stands: what it waits for and until when, or how it ended."""
    found = Runs(call.client).get(call["name"])
    if not print_document(call["output"], found):
        describe(found)


@group.action(
    "history",
    _RUN,
    Flag("--io", "Add inputs and outputs.", SWITCH),
    _FORM,
    example="workflow runs history --name fulfil-3f9a --io",
)
def history(call: Call) -> None:
    """List all that has happened in a run."""
    events = list(Runs(call.client).history(call["name"], io=call["io"]))
    if not print_document(call["output"], events):
        print_table({**HISTORY, **({"DETAIL": io_of} if call["io"] else {})}, events)


@group.action(
    "result",
    _RUN,
    Flag("--timeout", "Give up waiting after this long. The run continues.", SECONDS),
    example="workflow runs result --name fulfil-3f9a",
)
def result(call: Call) -> None:
    """Wait for a run's end, and print its output. A run that fails gives status 1."""
    _print_result(call, call["name"])


@group.action("graph", _RUN, diagram.OPEN, example="workflow runs graph --name fulfil-3f9a")
def graph(call: Call) -> None:
    """Print a run's graph in Mermaid, colored by how far it has come."""
    runs = Runs(call.client)
    found = runs.graph(call["name"])
    if found["spec"]:
        diagram.show(call, found["spec"], found["states"])
        return
    # Code has no graph, so its steps are drawn in the order in which they began.
    steps = [it for it in runs.steps(call["name"]) if not it["map"]]
    if not steps:
        raise NotFound(f"run {call['name']} has no steps to draw yet")
    if len(steps) > _MOST_DRAWN:
        call.note(f"These are the last {_MOST_DRAWN} of its {len(steps)} steps.")
    names = [it["step"] for it in steps[-_MOST_DRAWN:]]
    states: Json = {name: {"type": "Task", "next": to} for name, to in pairwise([*names, ""])}
    marks = {it["step"]: it["state"].replace("retrying", "waiting") for it in steps}
    diagram.show(call, {"startAt": names[0], "states": states}, marks)


@group.action(
    "signal",
    _RUN,
    Flag("--signal", "The signal's name.", required=True),
    Flag("--data", "Its data: JSON, @FILE, or @- for standard input.", _JSON),
    Flag("--id", "A second signal with this id is dropped.", Value("ID")),
    example="workflow runs signal --name fulfil-3f9a --signal approved --data true",
)
def signal(call: Call) -> None:
    """Send a run a signal. One that comes early is kept."""
    Runs(call.client).signal(call["name"], call["signal"], _json(call, "data"), call["id"])
    terminal.say(f"signal '{call['signal']}' sent to workflow run '{call['name']}'")


@group.action(
    "cancel",
    _RUN,
    Flag("--force", "End it at once, and undo nothing.", SWITCH),
    example="workflow runs cancel --name fulfil-3f9a",
)
def cancel(call: Call) -> None:
    """Cancel a run. A workflow in code first undoes its steps."""
    Runs(call.client).cancel(call["name"], force=call["force"])
    terminal.say(f"cancellation requested for workflow run '{call['name']}'")


@group.action(
    "redrive",
    _RUN,
    Flag("--latest", "Move a run in code to the code that is deployed now.", SWITCH),
    example="workflow runs redrive --name fulfil-3f9a",
)
def redrive(call: Call) -> None:
    """Resume a run that failed or timed out, from the step at which it stopped."""
    Runs(call.client).redrive(call["name"], latest=call["latest"])
    terminal.say(f"workflow run '{call['name']}' redriven")


@group.action("delete", _RUN, IGNORE_NOT_FOUND, example="workflow runs delete --name fulfil-3f9a")
def delete(call: Call) -> None:
    """Delete a run and its history. One that has not ended stops, and undoes nothing."""
    try:
        Runs(call.client).delete(call["name"])
    except NotFound:
        if not call["ignorenotfound"]:
            raise
    else:
        terminal.say(f"workflow run '{call['name']}' deleted")
