"""Prints a namespace's calls and log lines as they come."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from fissile.apps.trial import is_trial
from fissile.cli.call import Call
from fissile.cli.dev.journal import tell
from fissile.client import Client
from fissile.client.documents import Json
from fissile.client.logs import read_logs
from fissile.client.telemetry import Telemetry
from fissile.model.errors import FissileError, Unavailable
from fissile.model.resources.durations import format_duration

_RETRY_INTERVAL = 1.0
_LONGEST_START = 10

_Feed = Callable[[Client], AbstractContextManager[Iterator[Json]]]


def follow(call: Call, namespace: str, stopping: threading.Event) -> None:
    """Returns once both feeds have begun, so that no later call is missed."""

    def keep_reading(name: str, feed: _Feed, show: Callable[[Json], None]) -> None:
        while not stopping.is_set():
            try:
                with feed(call.client.within(namespace)) as entries:
                    begun[name].set()
                    for entry in entries:
                        show(entry)
            except FissileError as error:
                if not begun[name].is_set() and not isinstance(error, Unavailable):
                    tell("error", f"cannot show {name}: {error}")
                    begun[name].set()
                    return
                call.reconnect()
            except BrokenPipeError:
                stopping.set()
            stopping.wait(_RETRY_INTERVAL)

    feeds = (("calls", _calls, _show_call), ("logs", _lines, _show_line))
    begun = {name: threading.Event() for name, _, _ in feeds}
    for feed in feeds:
        threading.Thread(target=keep_reading, args=feed, name=f"dev.{feed[0]}", daemon=True).start()
    for event in begun.values():
        event.wait(_LONGEST_START)


def _calls(client: Client) -> AbstractContextManager[Iterator[Json]]:
    return Telemetry(client.transport).follow_invocations(namespace=client.namespace)


def _lines(client: Client) -> AbstractContextManager[Iterator[Json]]:
    return read_logs(client, last=0, follow=True)


def _show_line(line: Json) -> None:
    tell("log", f"{_function(line)}: {line['text']}")


def _function(entry: Json) -> str:
    """With its version, which explains a call that a save has not changed."""
    return ":".join(filter(None, (entry["function"], entry.get("version"))))


def _show_call(record: Json) -> None:
    function, status = _function(record), record.get("status") or 0
    source = _source(record)
    if record.get("verdict") == "Superseded" or is_trial(function):
        return
    if verdict := record.get("verdict"):
        advice = f"Once it is mended: fissile fn dlq redrive --id {record['id']}"
        advice += "" if record["namespace"] == "default" else f" -n {record['namespace']}"
        tell("error", f"{function} {source} is a dead letter now ({verdict})\n{advice}")
        return
    milliseconds = record["duration"] * 1000
    summary = f"{function} {source} -> {status or 'no answer'} in {milliseconds:.1f} ms"
    if record.get("attempt", 0) > 1:
        summary += f", attempt {record['attempt']}"
    if 0 < status < 400:
        tell("call", summary)
    elif pause := record.get("postponed"):
        tell("later", f"{summary}, RetryAfter {format_duration(pause)}")
    else:
        tell("error", f"{summary}\n{record.get('message') or record.get('reason') or ''}")


def _source(record: Json) -> str:
    if topic := record.get("topic"):
        # A redriven event has no place in its topic.
        return f"{topic}:{record['sequence']}" if record["sequence"] else str(topic)
    if record["kind"] == "http":
        return f"{record['method']} {record['path']}"
    return f"{record['kind']} {record.get('trigger') or ''}".rstrip()
