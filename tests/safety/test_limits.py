"""docs/reference/limits.md against the code: each figure, and what happens on both sides of it."""

import asyncio
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from fissile_sdk._app.app import LONGEST_APP_NAME
from fissile_sdk.workflows import steps
from fissile_sdk.workflows import values as step_values

from fissile.apps import describing
from fissile.bus import layout, writer
from fissile.bus.events.brokers import MAX_REQUEST_BYTES
from fissile.components.builder.component import Settings as BuilderSettings
from fissile.components.controller import editing
from fissile.components.controller.admission import pending_events
from fissile.components.controller.admission.releases import LONGEST_VERSIONED_NAME
from fissile.components.controller.api import (
    calling,
    delayed,
    endpoint,
    invocations,
    logs,
    tokens,
    tools,
)
from fissile.components.controller.api import runs as runs_api
from fissile.components.controller.console import codes
from fissile.components.controller.telemetry import runs as traced_runs
from fissile.components.controller.telemetry import search
from fissile.fetcher import archives
from fissile.model import delays, envelope, names, runs, state, webhooks
from fissile.model.cloudevents import LONGEST_ATTRIBUTE
from fissile.model.errors import Invalid, TooLarge
from fissile.model.resources import json_paths, selectors, states, workflow_run
from fissile.model.resources.cron import Schedule
from fissile.model.resources.features import State
from fissile.model.resources.fields import WEEK
from fissile.model.resources.filters import LONGEST_KEY, parse_filter
from fissile.model.resources.kinds import parse_resource
from fissile.model.resources.patterns import Pattern
from fissile.model.schemas import metering, schema
from fissile.router.budget import Budget
from fissile.router.dispatch import queues, verdicts
from fissile.router.instances import call_queue, connection, pool, publishing, websockets
from fissile.router.proxy import request, results, spool
from fissile.router.proxy.clients import Deadlines
from fissile.specs import documents, text
from fissile.storage.archives import StorageSettings
from fissile.storage.lanes import consumers, parked
from fissile.storage.logs import limiter, marks
from fissile.storage.state import receipts
from fissile.storage.topics import TopicSettings
from tests.controller.harness import TOKEN, literal, secret
from tests.support.archives import tar_of

ROOT = Path(__file__).parents[2]
UNITS = {"": 1, "s": 1, "day": 86_400, "days": 86_400, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def amount(written):
    number, _, unit = written.partition(" ")
    return int(number.replace(",", "")) * UNITS[unit]


STATED = {
    what: amount(limit)
    for what, limit in re.findall(
        r"^\| ([^|]+) \| (\d[^|]*) \|",
        (ROOT / "docs/reference/limits.md").read_text(),
        re.MULTILINE,
    )
}


def in_runtime(file, name):
    """Runtimes import each other by paths of their own, so this reads the constant."""
    source = (ROOT / "environments/python" / file).read_text()
    number, shift = re.search(rf"^{name} = (\d+) << (\d+)$", source, re.MULTILINE).groups()
    return int(number) << int(shift)


def room_of(stream):
    return next(it["max_bytes"] for it in layout._STREAMS if it["name"] == stream)


# Limits that take a running function, much memory or much time to reach.
CONSTANTS = {
    "Path and query": request.LONGEST_TARGET,
    "Number of headers": request.MOST_HEADERS,
    "Headers together": request.LARGEST_HEADERS,
    "Headers of a function's response": connection._LARGEST_HEAD,
    "Calls that wait for one function, in each router worker": call_queue.MOST_WAITING,
    "WebSockets to one function, in each router worker": websockets.MOST_SOCKETS,
    "A WebSocket message to a Python function": in_runtime(
        "fissile_runtime/websocket.py", "LARGEST_MESSAGE"
    ),
    "Output of a binary or WebAssembly function": in_runtime("fissile_cgi.py", "LARGEST_OUTPUT"),
    "Uploads that hold instances of one function while they arrive, in each router worker": (
        pool.MOST_UPLOADS
    ),
    "An upload that is taken in before its call starts": spool.LARGEST_SPOOLED,
    "Such uploads together, in each router worker's temporary files": spool.MOST_SPOOLED,
    "Time to send the headers": Deadlines().head,
    "A pause in sending a body or reading a response": Deadlines().stall,
    "Sending on after the last response": Deadlines().linger,
    "An idle connection": Deadlines().idle,
    "One wait for an async result": results.LONGEST_WAIT,
    "Body of an event, an async call or its response": envelope.LARGEST_EVENT,
    "Headers of an event, as stored": writer.LARGEST_HEADERS,
    "Bytes that one router worker holds, unless `FISSILE_ROUTER_BUFFER_BYTES` is set": (
        Budget().size
    ),
    "Delay of an event or an async call": delays.LONGEST_DELAY,
    "Events that one call holds back until it succeeds": publishing.MOST_HELD,
    "Chain of events that cause each other": envelope.DEEPEST_CHAIN,
    "Characters in a key that is taken from an event": LONGEST_KEY,
    "Keys of one trigger that wait": queues.MOST_KEYS,
    "Parked events of one trigger and topic": parked.STREAM_SIZE,
    "`--debounce`, or the time between a key's starts": WEEK,
    "Events of one trigger that run or wait for a retry": consumers.MOST_UNSETTLED,
    "Characters in a CloudEvent's `source`, `id` or `partitionkey`": LONGEST_ATTRIBUTE,
    "Pending events in a topic, unless `--size` is set": TopicSettings().size,
    "Delayed events and calls together, without large bodies": room_of(layout.SCHEDULE),
    "A `RetryAfter`": verdicts.LONGEST_POSTPONEMENT,
    "Functions that wait for each other in `call`": envelope.DEEPEST_CHAIN,
    "Delayed events or calls in one list": delayed.MOST_LISTED,
    "Pending async calls": room_of(layout.WORK),
    "Dead letters": room_of(layout.DEAD),
    "Large bodies together": room_of(layout.BLOBS),
    "A result is kept for": layout.RESULT_LIFETIME,
    "What is published through a trigger's broker at once": MAX_REQUEST_BYTES,
    "JSON in one request to the API": endpoint.LARGEST_JSON,
    "Characters in the name of a function with versions": LONGEST_VERSIONED_NAME,
    "Topic patterns of a token": tokens.MOST_TOPICS,
    "An archive, unless `FISSILE_MAX_ARCHIVE_BYTES` is set": StorageSettings().max_archive_bytes,
    "An archive, unpacked": archives.LIMITS.size,
    "Files and folders in an archive": archives.LIMITS.entries,
    "A build, unless `FISSILE_BUILD_TIMEOUT` is set": (
        BuilderSettings.model_fields["build_timeout"].default
    ),
    "Characters in an app's name": LONGEST_APP_NAME,
    "The import of an app by `deploy`": describing.IMPORT_TIME_LIMIT,
    "Values in a file, with aliases expanded": documents.MOST_VALUES,
    "Text in a file, with aliases expanded": documents.MOST_CHARACTERS,
    "A line of a function's log": marks.LONGEST_LINE,
    "What one instance prints, each second": limiter.DEFAULT_RATE,
    "Lines of logs in one answer": logs.MOST_LINES,
    "Invocations in one list": invocations.MOST_LISTED,
    "Invocations in one trace": search.MOST_INVOCATIONS,
    "Body of a request to a signed route": webhooks.LARGEST_SIGNED,
    "Keys of a signed route": webhooks.MOST_KEYS,
    "Bytes in a key": state.LONGEST_KEY,
    "A value, unless `--state-max-value-bytes` is set": State().max_value_bytes,
    "A value at most": state.LARGEST_VALUE,
    "Keys in a keyspace, unless `--state-max-keys` is set": State().max_keys,
    "Keys in one page of a list": state.LARGEST_PAGE,
    "Characters in a number that `add` works with": state.LONGEST_NUMBER,
    "Bytes in a scope's name, percent-encoded": state.LONGEST_SCOPE,
    "How long a change is remembered after its event has finished": receipts.KEPT,
    "A change in a named scope is remembered for": receipts.SCOPE_KEPT,
    "A JSON Schema": schema.LARGEST_SCHEMA,
    "`$ref`, `allOf` and the like around one value, each inside the last": metering.LONGEST_CHAIN,
    "Steps to check one: a step is an item of an array or a map, or a `$ref`": schema.MOST_STEPS,
    "Pending events that a new schema is checked against": pending_events.MOST_CHECKED,
    "Their bodies together": pending_events.MOST_BYTES_CHECKED,
    "A request to `/mcp`": tools.LARGEST_REQUEST,
    "A tool's response": calling.LARGEST_ANSWER,
    "States of a graph": states.MOST_STATES,
    "States of a branch": states.MOST_BRANCH_STATES,
    "Branches of a Parallel": states.MOST_BRANCHES,
    "A state's `maxConcurrency`": states.MOST_CONCURRENCY,
    "A state's `maxAttempts`": states.MOST_ATTEMPTS,
    "Characters in a JSONPath": json_paths.LONGEST,
    "A graph's wait or timeout": states.LONGEST_WAIT,
    "An input, a result, a signal, or the items of a map": step_values.LARGEST,
    "Items of `step.map`": steps.MOST_ITEMS,
    "Concurrency of `step.map`": steps.MOST_CONCURRENCY,
    "Steps of a run, items included": runs.MOST_STEPS,
    "The history of a run": runs.LARGEST_JOURNAL,
    "Characters in a run's id, or a step's or a signal's name": runs.LONGEST_NAME,
    "A sleep or a timeout": runs.LONGEST_WAIT,
    "Items of a Map": runs.MOST_STEPS,
    "The document of a graph": runs.LARGEST_VALUE,
    "Input of a WorkflowRun object": workflow_run.LARGEST_INPUT,
    "Output in a run's status": workflow_run.LARGEST_OUTPUT,
    "One wait for a run's result": runs_api.LONGEST_WAIT,
    "Steps of one run in a trace": traced_runs.MOST_STEPS,
    "A file in the editor": editing.LARGEST_FILE,
    "Files listed of one package": editing.MOST_FILES,
    "A test call's response": calling.LARGEST_ANSWER,
    "A link that signs in": codes.LIFETIME,
}


def archive_with(path):
    file = Path("one.tar")
    file.write_bytes(tar_of({path: "text"}))
    archives.check_archive(file)


# Each reads an input of the given size.
READERS = {
    "Characters in a name or a namespace": lambda n: names.check_name("a" * n),
    "Characters in a topic's name": lambda n: names.check_topic("a" * n),
    "Characters in a route's template": lambda n: Pattern.parse("/".ljust(n, "a")),
    "Characters in a cron line": lambda n: Schedule.parse("0 3 * * *".ljust(n)),
    "Characters in a filter": lambda n: parse_filter("data.a == 1".ljust(n)),
    "Nesting of a filter": lambda n: parse_filter("(" * n + "data.a == 1" + ")" * n),
    "Characters in a selector": lambda n: selectors.parse_labels("a=b".ljust(n)),
    "Values of a secret or a configmap": lambda n: parse_resource(secret(key="a" * n)),
    "An archive inside a package": lambda n: parse_resource(
        {
            "kind": "Package",
            "metadata": {"name": "code"},
            "spec": {"environment": "python", "deployment": literal(b"a" * n)},
        }
    ),
    "Bytes in a file's name": lambda n: archive_with("a" * n),
    "Bytes in a path, without its slashes": lambda n: archive_with(
        "/".join(re.findall(".{1,100}", "a" * n))
    ),
    "Depth of a path": lambda n: archive_with("/".join("a" * n)),
    "An event of a typed topic": lambda n: schema.read_json(b"1".ljust(n)),
    "Nesting of such an event, or of a tool's arguments": lambda n: schema.read_json(
        b"[" * n + b"]" * n
    ),
    "One YAML file": lambda n: text.decode(b"a" * n, "big.yaml", print),
    "Nesting of YAML": lambda n: documents.parse_documents(
        "[" * n + "1" + "]" * n, "deep.yaml", print
    ),
}
ONE_RESOURCE = "One resource as JSON, where a secret's values take a third more"


def test_every_row_is_checked_and_every_constant_is_as_stated():
    assert STATED.keys() == {*CONSTANTS, *READERS, ONE_RESOURCE}
    assert {what: STATED[what] for what in CONSTANTS} == CONSTANTS


@pytest.mark.parametrize("what", READERS)
def test_the_limit_is_taken_and_one_more_is_refused_with_the_figure(what, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    limit = STATED[what]
    READERS[what](limit)
    with pytest.raises((Invalid, TooLarge)) as refusal:
        READERS[what](limit + 1)
    figures = (str(limit), f"{limit / 2**10:g} KiB", f"{limit / 2**20:g} MiB")
    assert any(figure in str(refusal.value) for figure in figures), refusal.value


async def test_one_resource(api):
    fitting = STATED[ONE_RESOURCE] * 3 // 4 - 1024
    assert (await api.post("/v2/secrets", secret("fits", key="a" * fitting))).status == 201
    refused = await api.post("/v2/secrets", secret(key="a" * (fitting + 1024)))
    assert (refused.status, str(STATED[ONE_RESOURCE]) in refused.text) == (413, True)


@pytest.mark.parametrize(
    ("path", "what"),
    [
        ("/v2/apply", "JSON in one request to the API"),
        ("/v2/topics/words/events", "Body of an event, an async call or its response"),
        ("/v2/archives", "An archive, unless `FISSILE_MAX_ARCHIVE_BYTES` is set"),
    ],
)
async def test_a_body_that_is_too_large_is_refused_before_it_is_sent(api, path, what):
    url = urlsplit(api.url)
    answers, requests = await asyncio.open_connection(url.hostname, url.port)
    headers = f"Host: {url.netloc}\r\nAuthorization: Bearer {TOKEN}"
    requests.write(
        f"POST {path} HTTP/1.1\r\n{headers}\r\nContent-Length: {STATED[what] + 1}\r\n\r\n".encode()
    )
    assert b" 413 " in await answers.readuntil(b"\r\n\r\n")
    assert b"at most %d MiB" % (STATED[what] >> 20) in await answers.readline()
    requests.close()
