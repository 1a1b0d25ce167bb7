"""`fn test` and `fn result`."""

import json
import os
import time
from contextlib import suppress

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.columns import EXECUTION
from fissile.cli.commands.function.pins import ALIAS, VERSION, version_of, versions_meant
from fissile.cli.flags import DURATION, HEADER, METHOD, NAME, OUTPUT, SECONDS, SWITCH, Flag, Value
from fissile.cli.groups import command
from fissile.cli.output import print_document, timestamp
from fissile.client.documents import dig, payload_of
from fissile.client.transport import Answer
from fissile.model.errors import FissileError, Unavailable

_LONGEST_POLL = 30.0
_SLACK = 5


def _parameter(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    return name, value


@command(
    "test",
    NAME,
    Flag("--method", "The request's method.", METHOD, default="GET"),
    Flag("--body -b", "The request's body."),
    Flag("--header -H", "A header.", HEADER, repeat=True),
    Flag("--query -q", "A query parameter.", Value("KEY=VALUE", _parameter), repeat=True),
    Flag("--subpath", "A path after the function's own.", Value("PATH"), default=""),
    Flag(
        "--timeout -t", "How long to wait. Without it, as long as the function may take.", SECONDS
    ),
    Flag("--async", "Queue the call, and print its id for `fn result`.", SWITCH),
    Flag("--delay", "Queue the call, to start after this long.", DURATION),
    Flag("--dbtype", "", ignored="a failure's traceback comes with its answer"),
    ALIAS,
    VERSION,
    example="fn test --name shout --method POST --body hello",
)
def test(call: Call) -> None:
    """Call a function, with no route, and print its answer or its traceback."""
    name = call["name"]
    function = call.client.get("Function", name)
    pin = ""
    if versions := versions_meant(call):
        pin = call["alias"] or versions[0]
        function = {"spec": version_of(call, versions[0])["spec"]["snapshot"]}
    # The router times the call out itself, and its answer says more than silence here would.
    longest = dig(function, "spec.functionTimeout", 60) + _SLACK
    timeout = call["timeout"] or longest + dig(function, f"{EXECUTION}.SpecializationTimeout", 120)
    headers = list(call["header"])
    queued = call["async"] or bool(call["delay"])
    if queued:
        headers.append(("X-Fission-Invoke-Mode", "async"))
    if call["delay"]:
        headers.append(("X-Fissile-Delay", call["delay"]))
    try:
        with call.client.invoke(
            name,
            pin=pin,
            method=call["method"],
            subpath=call["subpath"],
            query=call["query"],
            headers=headers,
            body=None if call["body"] is None else os.fsencode(call["body"]),
            timeout=timeout,
        ) as answer:
            _print_answer(call, answer, queued)
    except Unavailable as error:
        if isinstance(error.__cause__, TimeoutError):
            raise FissileError(f"function '{name}' did not answer within {timeout:g}s") from None
        raise


def _print_answer(call: Call, answer: Answer, queued: bool) -> None:
    if answer.status >= 400:
        terminal.note(_failure(call["name"], answer))
        raise FissileError("error getting function response")
    if queued:
        terminal.say(f"Accepted ({answer.status})")
        terminal.say(f"invocationId: {answer.json()['invocationId']}")
        return
    if request := answer.header("X-Fission-Request-ID"):
        call.note(f"Request ID: {request}")
    terminal.emit(answer.chunks())


def _failure(name: str, answer: Answer) -> str:
    text = answer.read().decode(errors="backslashreplace").rstrip()
    if component := answer.header("X-Fission-Component"):
        with suppress(ValueError, KeyError, TypeError):
            fault = json.loads(text)
            request = fault.get("requestId") or answer.header("X-Fission-Request-ID")
            summary = (
                f'✗ function "{name}" failed in {component} ({fault["reason"]}) — '
                f"status {answer.status}, request {request}"
            )
            message, detail = fault.get("message") or "", (fault.get("detail") or "").rstrip()
            return "\n".join(filter(None, (summary, "" if message in detail else message, detail)))
    return f'✗ function "{name}" returned {answer.status}: {text}'


@command(
    "result",
    Flag("--id", "The call's id.", Value("ID"), required=True, positional=True),
    Flag("--wait", "Wait until it has ended.", SWITCH),
    Flag("--timeout", "With --wait, give up after this long.", SECONDS),
    OUTPUT,
    example="fn result ID --wait",
)
def result(call: Call) -> None:
    """Print the answer to an async call.

    Its state goes to standard error. It exits with 1 if the call failed or was cancelled, or the
    wait ran out.
    """
    deadline = time.monotonic() + (call["timeout"] or float("inf"))
    found = call.client.result(call["id"])
    while call["wait"] and found["state"] == "pending":
        if (left := deadline - time.monotonic()) <= 0:
            break
        found = call.client.result(call["id"], min(left, _LONGEST_POLL))
    state = found["state"]
    facts = ", ".join(
        f"{key} {found[key]}" for key in ("reason", "status", "attempts") if found.get(key)
    )
    if found.get("due"):
        facts = f"due at {timestamp(found['due'])}"
    summary = f"{state} ({facts})" if facts else state
    if not print_document(call["output"], found):
        if state not in ("failed", "cancelled"):
            call.note(f"State: {summary}")
        terminal.emit([payload_of(found)])
    if state == "failed":
        raise FissileError(f"the call {summary}; see `fissile fn dlq show --id {call['id']}`")
    if state == "cancelled":
        raise FissileError("the call was cancelled, and never ran")
    if state == "pending" and call["wait"]:
        raise FissileError(f"the call is still pending after {call['timeout']:g}s")
