"""The function behind every trigger of the chaos run. It counts and echoes its events.

An event's last word says how it behaves. A line of the function's own journal is
`<run> <event> <attempt> <what> <time>`.
"""

import os
import time
import zlib
from contextlib import nullcontext

from fissile_sdk import state
from flask import abort, request

JOURNAL = os.open(os.environ["JOURNAL"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
HUGE = 3 << 20


def main():
    if "X-Fissile-Batch-Size" in request.headers:
        return [run(item["data"], item["attempt"]) for item in state.each(request.get_json())]
    event = request.get_data(as_text=True) or request.headers["X-Fission-Timer-Scheduled"]
    return run(event, int(request.headers["X-Fission-Invocation-Attempt"]))


def count(event):
    """Half of the events add to one of 4 keys, and the others to one of 5,000."""
    number = zlib.crc32(event.encode())
    key = f"hot/{number // 2 % 4}" if number % 2 else f"cold/{number // 2 % 5000}"
    # A replay is a new event, which only a named scope knows for the same.
    with state.scope(event) if event.startswith("again") else nullcontext():
        return f"{key}={state.add(key)}"


def run(event, attempt):
    prefix = f"{os.urandom(6).hex()} {event} {attempt}"

    def note(what):
        os.write(JOURNAL, f"{prefix} {what} {time.time()}\n".encode())

    note("starts")
    if "/" in event:
        note(count(event))
    behaviour = event.rpartition("/")[2]
    if behaviour in ("bad", "raise", "crash", "stuck"):
        note("fails")
    match behaviour, attempt:
        case "slow", _:
            time.sleep(0.05)
        case "burn", _:
            until = time.process_time() + 0.05
            while time.process_time() < until:
                pass
        case ("hang", 1) | ("stuck", _):
            for _ in range(1200):
                time.sleep(0.05)
                note("runs")
        case "flaky", 1:
            abort(503)
        case "bad", _:
            abort(400)
        case "raise", _:
            raise ValueError(event)
        case "crash", _:
            os._exit(1)
    note("ends")
    return event.ljust(HUGE) if behaviour == "huge" else event
