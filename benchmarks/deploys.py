"""Updates of every sort, a third of them broken, under a steady load of calls and events."""

import base64
import io
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.rig import Figure, running_fissile
from fissile.api import Fissile, NotServing

UPDATES = 100
CALLERS = 2
BETWEEN_CALLS = 0.01
BETWEEN_EVENTS = 0.02

CODE = """{first_line}
import os, time
from flask import request
SETTINGS = int(os.environ["VARIABLE"]), int(os.environ["SECRET"])

def main():
    attempt = int(request.headers.get("X-Fission-Invocation-Attempt", 1))
    return dict(delay=time.time() - float(request.get_data()), attempt=attempt)

other = main
"""
START = {
    "first_line": "",
    "part": "deployment",
    "entrypoint": "main.main",
    "variable": "0",
    "secret": "0",
    "calls": 4,
    "type": "",
    "image": "fission/python-env",
}


def sorts(number: int, state: dict[str, Any]) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """For each sort of update, a change that works and one that cannot load."""
    code, broken = {"first_line": f"# {number}"}, {"first_line": "import not_installed"}
    other = "main.other" if state["entrypoint"] == "main.main" else "main.main"
    return [
        (code | {"part": "deployment"}, broken | {"part": "deployment"}),
        (code | {"part": "source"}, broken | {"part": "source"}),
        ({"entrypoint": other}, {"entrypoint": "main.missing"}),
        ({"variable": str(number)}, {"variable": "none"}),
        ({"secret": str(number)}, {"secret": "none"}),
        ({"calls": 5 + number}, {"type": "express"}),
        ({"image": f"fission/python-env:take-{number}"}, {"image": "fission/node-env"}),
    ]


def resources(state: dict[str, Any]) -> Iterator[dict[str, Any]]:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("main.py"), CODE.format_map(state))
    code = {"type": "literal", "literal": base64.b64encode(buffer.getvalue()).decode()}
    images = {"runtime": {"image": state["image"]}, "builder": {"image": "fission/python-builder"}}
    environment = {"environment": {"name": "shop"}}
    entry = {"functionName": state["entrypoint"], "entrypointType": state["type"]}
    function = environment | {
        "package": {"packageref": {"name": "shop"}} | entry,
        "env": [{"name": "VARIABLE", "value": state["variable"]}],
        "envFrom": [{"secretRef": {"name": "shop"}}],
        "requestsPerPod": state["calls"],
    }
    trigger = {"functionref": {"name": "shop"}, "topic": "in", "respTopic": "out"}
    named = {"apiVersion": "fission.io/v1", "metadata": {"name": "shop"}}
    yield named | {"apiVersion": "v1", "kind": "Secret", "stringData": {"SECRET": state["secret"]}}
    yield named | {"kind": "Environment", "spec": images | {"version": 3, "poolsize": 3}}
    yield named | {"kind": "Package", "spec": environment | {state["part"]: code}}
    yield named | {"kind": "Function", "spec": function}
    yield named | {"kind": "MessageQueueTrigger", "spec": trigger}


def update(client: Fissile) -> int:
    """Returns how many were wrongly taken, or wrongly refused."""
    state, wrong = dict(START), 0
    for number in range(1, UPDATES + 1):
        choices = sorts(number, state)
        good, bad = choices[number % len(choices)]
        is_broken = number % 3 == 0
        state |= {} if is_broken else good
        try:
            client.apply(*resources(state | bad if is_broken else state))
            wrong += is_broken
        except NotServing:
            wrong += not is_broken
    return wrong


def measure() -> Iterator[Figure]:
    done = threading.Event()

    def repeat(action: Callable[[], object], pause: float) -> list[Any]:
        results = []
        while not done.wait(pause):
            results.append(action())
        return results

    with running_fissile() as platform, ThreadPoolExecutor(CALLERS + 1) as pool:
        client = Fissile(platform.api, platform.token)

        def call() -> bool:
            return client.invoke("shop", str(time.time())).ok

        client.apply(*resources(START))
        assert call()
        callers = [pool.submit(repeat, call, BETWEEN_CALLS) for _ in range(CALLERS)]
        publisher = pool.submit(
            repeat, lambda: client.publish("in", str(time.time())), BETWEEN_EVENTS
        )
        try:
            wrong = update(client)
        finally:
            done.set()
        calls = [ok for caller in callers for ok in caller.result()]
        answers = [it.json() for it in client.read("out", count=len(publisher.result()))]
    yield Figure(f"Updates with the wrong outcome, of {UPDATES}", [wrong], under=1)
    yield Figure(f"Failed calls, of {len(calls):,}", [calls.count(False)], under=1)
    retried = sum(it["attempt"] > 1 for it in answers)
    yield Figure(f"Events that needed a retry, of {len(answers):,}", [retried], under=1)
    yield Figure("An event's delay, ms", [it["delay"] * 1000 for it in answers])
