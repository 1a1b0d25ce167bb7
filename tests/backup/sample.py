"""One of everything that a data folder keeps, and the checks that it all still works."""

import base64
import urllib.request
from pathlib import Path

from fissile.api import Fissile
from fissile.client import Client, packing
from fissile.client.changes import Changes
from fissile.client.documents import payload_of
from tests.support.waiting import eventually

# Too large for one message, and nothing once it is compressed.
LARGE_EVENT = b"large " * 300_000
CODE = b"""\
import os
from pathlib import Path

from flask import abort, request

def main():
    if request.data == b"poison" and not os.environ.get("MENDED"):
        abort(422)
    word = Path(os.environ["FISSILE_SECRETS_DIR"], "default/keys/word").read_text()
    return f"{word} {len(request.data)} {request.data[:6].decode()}"
"""


def resource(kind, name, **content):
    return {"kind": kind, "metadata": {"name": name}, **content}


def clients(platform):
    return Fissile(platform.api, platform.token), Client(platform.api, platform.token)


def fill(platform):
    """Returns the id of an async call that is still pending."""
    fissile, client = clients(platform)
    environment, function = {"name": "python"}, {"name": "answer"}
    secret = {"word": base64.b64encode(b"sesame").decode()}
    runtime = {"version": 3, "poolsize": 1, "runtime": {"image": "fission/python-env"}}
    trigger = {"functionref": function, "topic": "in", "respTopic": "out"}
    route = {"functionref": function, "relativeurl": "/a", "methods": ["GET"]}
    trigger["contentType"] = "text/plain"
    # The comment makes the code too large to be inline.
    (code := Path(platform.folder, "answer.py")).write_bytes(CODE + b"#" * 300_000 + b"\n")
    with Changes() as changes:
        package = {"environment": environment, "deployment": changes.attach(packing.copy(code))}
        uses = {"environment": environment, "package": {"packageref": {"name": "code"}}}
        for one in (
            resource("Secret", "keys", data=secret),
            resource("Environment", "python", spec=runtime),
            resource("Package", "code", spec=package),
            resource("Function", "answer", spec=uses | {"secrets": [{"name": "keys"}]}),
            resource("HTTPTrigger", "answer", spec=route),
            resource(
                "TimeTrigger", "rare", spec={"functionref": function, "cron": "@every 87600h"}
            ),
            resource("MessageQueueTrigger", "answer", spec=trigger),
        ):
            changes.add(one)
        changes.apply(client)
    fissile.publish("in", "done")
    fissile.publish("in", "poison")
    fissile.read("out", count=1)
    eventually(lambda: client.dead_letters({}) and not backlog(client))
    client.patch("MessageQueueTrigger", "answer", {"spec": {"paused": True}})
    fissile.publish("in", "first", key="k", headers={"X-Kept": "yes"})
    fissile.publish("in", LARGE_EVENT)
    return fissile.submit("answer", "later", delay=3600)


def backlog(client):
    return sum(lane["backlog"] + lane["in_flight"] for lane in client.activity("topic"))


def verify(platform):
    fissile, client = clients(platform)
    pending = fissile.read("in", start=3)
    assert [event.body for event in pending] == [b"first", LARGE_EVENT]
    assert (pending[0].key, pending[0].headers["x-kept"]) == ("k", "yes")
    assert client.get("TimeTrigger", "rare")["spec"]["cron"] == "@every 87600h"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert direct.open(f"{platform.router}/a").read() == b"sesame 0 "
    # In stored data, the async call has passed its maximum age by now.
    [letter] = [it for it in client.dead_letters({}) if it["reason"] != "EventAgeExceeded"]
    assert payload_of(client.dead_letter(letter["id"])) == b"poison"

    client.patch("Function", "answer", {"spec": {"env": [{"name": "MENDED", "value": "1"}]}})
    client.patch("MessageQueueTrigger", "answer", {"spec": {"paused": False}})
    assert client.settle_dead_letters("redrive", {"id": letter["id"]}) == 1
    # In stored data, the first response has passed its topic's retention.
    fissile.read("out", start=2, count=3)
    eventually(lambda: not backlog(client))
    assert sorted(event.text for event in fissile.read("out", start=2)) == [
        "sesame 1800000 large ",
        "sesame 5 first",
        "sesame 6 poison",
    ]
