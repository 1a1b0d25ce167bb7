"""`fissile trace`"""

from collections.abc import Iterator

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.flags import Flag, Value, one_of
from fissile.cli.groups import command
from fissile.cli.output import print_document
from fissile.cli.timing import duration, instant
from fissile.client.documents import Json
from fissile.client.telemetry import Telemetry
from fissile.model.resources.durations import format_duration

_INDENT = "    "


@command(
    "trace",
    Flag(
        "--id",
        "An invocation's, request's, event's or W3C trace's id, a run's name, or TOPIC:SEQUENCE.",
        Value("ID"),
        required=True,
        positional=True,
    ),
    Flag("--output -o", "The form of the output.", one_of("json", "yaml")),
    example="trace orders:42",
)
def trace(call: Call) -> None:
    """Show one event's trace: its origin, each attempt with its log, and what it caused."""
    traced = Telemetry(call.client.transport).trace(call["id"], call.chosen_namespace or None)
    if not print_document(call["output"], traced):
        steps = traced["invocations"]
        times = [it["time"] for step in steps for it in step["attempts"]]
        start = min(times + [it["started"] for step in steps for it in step["steps"]], default=0)
        causes = {step["cause"] for step in steps}
        for step in steps:
            if step["depth"] and step["id"] not in causes and _only_replayed(step):
                continue
            for line in _told(step, start):
                terminal.say(_INDENT * step["depth"] + terminal.one_line(line))
    if traced["truncated"]:
        call.note("The trace is too long to show in full; trace one of its invocations by its id.")


def _only_replayed(step: Json) -> bool:
    """A workflow's code runs after each wait. Mostly it just asks for the next step."""
    is_plain = (step["kind"], step["state"], len(step["attempts"])) == ("workflow", "succeeded", 1)
    return is_plain and not (step["serves"] or step["published"] or step["attempts"][0]["logs"])


def _told(step: Json, start: float) -> Iterator[str]:
    name = f"{step['namespace']}/{step['function']}".removeprefix("default/")
    name = name if step["function"] else "no function"
    if step["kind"] == "run":
        yield from _run(name, step, start)
        return
    # A workflow's function succeeds also when it has recorded a failure.
    state = "ran" if (step["kind"], step["state"]) == ("workflow", "succeeded") else step["state"]
    yield f"{name}: {state}" + (f" ({step['detail']})" if step["detail"] else "")
    yield f"  from {_origin(step)}"
    if step["cause"] and not step["depth"]:
        yield f"  caused by {step['cause']}, which is not shown"
    if step["id"]:
        began = f", at {instant(step['attempts'][0]['time'])}" if step["attempts"] else ""
        yield f"  invocation {step['id']}{began}"
    if step.get("due") and step["attempts"]:
        delay = format_duration(step["attempts"][0]["delay"])
        yield f"  delayed by {delay}, until {instant(step['due'])}"
    previous = None
    for attempt in step["attempts"]:
        yield from _attempt(attempt, previous, start)
        previous = attempt
    for topic, count in step["published"].items():
        yield f"  published {count} event{'s' * (count != 1)} to {topic}"


def _run(workflow: str, run: Json, start: float) -> Iterator[str]:
    detail = f" ({run['detail']})" if run["detail"] else ""
    yield f"run {run['event_id']} of {workflow}: {run['state']}{detail}"
    if run["cause"] and not run["depth"]:
        yield f"  caused by {run['cause']}, which is not shown"
    for step in run["steps"]:
        what = f"{step['kind']} {step['target']}".strip()
        for attempt in step["attempts"]:
            outcome = step["state"]
            if error := attempt["error"]:
                outcome = f"{error['type']}: {error['message']}".removesuffix(": ")
            if attempt["finished"]:
                outcome += f", after {duration(attempt['finished'] - attempt['started'])}"
            which = f", attempt {attempt['attempt']}" * (len(step["attempts"]) > 1)
            yield f"  +{attempt['started'] - start:.3f}s {step['step']} ({what}{which}): {outcome}"


def _origin(step: Json) -> str:
    if served := step["serves"]:
        return f"step{'s' * (len(served) > 1)} {', '.join(served)}"
    if step["kind"] == "workflow":
        return "its run, to go on with its code"
    first = step["attempts"][0] if step["attempts"] else {"method": "", "path": ""}
    request = f"{first['method']} {first['path']}".strip()
    if step["kind"] == "async":
        return f"an async call {request}".strip()
    if step["kind"] == "http" and step["cause"]:
        return "a call by another function"
    if step["kind"] == "http":
        way = f"route {step['trigger']}" if step["trigger"] else "the function's URL"
        return f"HTTP {request}, by {way}"
    event = f", event id {step['event_id']}" if step["event_id"] and not step["cause"] else ""
    if step["topic"]:
        place = f":{step['sequence']}" if step["sequence"] else ""
        reader = f"by trigger {step['trigger']}" if step["trigger"] else "which no trigger reads"
        return f"topic {step['topic']}{place}{event}, {reader}"
    return f"{step['kind']} trigger {step['trigger']}{event}"


def _attempt(attempt: Json, previous: Json | None, start: float) -> Iterator[str]:
    waits = []
    if previous and previous["redrives"] == attempt["redrives"]:
        pause = attempt["time"] - previous["time"] - previous["waited"] - previous["duration"]
        waits += [f"retried after {duration(pause)}"] if attempt["kind"] != "http" else []
    elif attempt["queued"]:
        waits.append(f"queued {duration(attempt['queued'])}")
    if attempt["cold_start"]:
        waits.append(f"cold start {duration(attempt['cold_start'])}")
    if (wait := attempt["waited"] - attempt["cold_start"]) >= 0.001:
        waits.append(f"waited {duration(wait)} for an instance")
    if attempt["instance"]:
        waits.append(f"ran {duration(attempt['duration'])} on {attempt['instance']}")
    which = f"attempt {attempt['attempt']}"
    which += f" of redrive {attempt['redrives']}" if attempt["redrives"] else ""
    which += f" ({attempt['version']})" if attempt["version"] else ""
    outcome = f"{attempt['status'] or 'no answer'} {attempt['reason']}".strip()
    if pause := attempt.get("postponed"):
        outcome += f" RetryAfter {format_duration(pause)}"
    yield f"  +{attempt['time'] - start:.3f}s {which}: {', '.join([outcome, *waits])}"
    for line in attempt["logs"]:
        yield f"    | {line['text']}"
    if attempt["message"]:
        yield f"    ! {attempt['message'].splitlines()[-1]}"
