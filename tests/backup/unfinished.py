"""Work that a release leaves unfinished, and the checks that today's code finishes it.

The function knows which runtime runs it. Under the release it fails or hangs, so the work is still
there at the stop however slow the machine is.
"""

import shlex
import time
from datetime import datetime
from itertools import pairwise

import pytest

from fissile.api import Fissile, FissileError, Forbidden
from fissile.client.documents import payload_of
from tests.backup.sample import clients
from tests.support.waiting import eventually

# The release is unpacked into a folder of this name.
RELEASE_FOLDER = "earlier-release"
DECADES = "438000h"
BACKLOG = [f"fail {number}" for number in range(20)]
CODE = f"""\
import os, time
from pathlib import Path

import fissile_runtime
from flask import abort, request

def main():
    body, old = request.get_data(as_text=True), {RELEASE_FOLDER!r} in fissile_runtime.__file__
    if old and body == "hang":
        time.sleep(600)
    if old and (body.startswith("fail") or request.path.endswith("/fail")):
        abort(503)
    if old and body == "poison":
        return "refused", 422
    return {{
        "body": body,
        "old": old,
        "time": time.time(),
        "edition": os.environ["EDITION"],
        "secret": Path(os.environ["FISSILE_SECRETS_DIR"], "default/keys/word").read_text(),
        "build": Path(__file__).with_name("stamp").read_text(),
        "headers": {{name.lower(): value for name, value in request.headers}},
    }}
"""
# A second build would give another stamp.
BUILD = """\
#!/bin/sh
cp -r "$SRC_PKG" "$DEPLOY_PKG" && od -An -N8 -tx8 /dev/urandom > "$DEPLOY_PKG/stamp"
"""
RETRIES = "--maxretries 1000 --backoff-base 1s --backoff-cap 2s"


def deploy(platform, aged):
    """With the release's own commands."""
    (source := platform.folder / "source").mkdir()
    (source / "work.py").write_text(CODE)
    (source / "build.sh").write_text(BUILD)
    (source / "build.sh").chmod(0o755)
    for line in (
        "env create --name python --image fission/python-env --poolsize 1",
        "secret create --name keys --from-literal word=sesame",
        "pkg create --name built --env python --src source --buildcmd ./build.sh --wait",
        "fn create --name work --env python --pkg built --entrypoint work.main --secret keys "
        "-e EDITION=first --rpp 8 --async-retry-max-attempts 1000 "
        # No call may wait for over a week, so a stored folder's calls are all past their age.
        f"--async-max-age {'90s' if aged else '6h'}",
        "fn publish --name work",
        "fn update --name work -e EDITION=second",
        "alias create --name stable --function work --version 1 --wait",
        f"topic create --name answers --retention {DECADES}",
        f"mqt create --name plain --function work --topic plain --resptopic answers {RETRIES}",
        "mqt create --name ordered --function work --function-alias stable --topic ordered "
        f"--ordered --resptopic ordered-answers {RETRIES}",
        f"tt create --name rare --function work --cron '@every {DECADES}' --subpath /fail "
        f"--resptopic rare-answers {RETRIES}",
        # Nobody could wait for every tick since the folder was stored.
        "tt create --name often --function work --cron '@every 1s' --resptopic ticks "
        f"--catch-up {'latest' if aged else 'all'}",
        "tt run rare",
    ):
        platform.cli(*shlex.split(line))


def leave(platform, aged):
    """Returns what `finish` must know. `aged` is for a folder that is opened at any later date."""
    deploy(platform, aged)
    fissile, client = clients(platform)
    create = ("token", "create", "--access", "publish", "--topic", "open", "--name")
    notes = {name: platform.cli(*create, name).stdout.strip() for name in ("token", "revoked")}
    platform.cli("token", "revoke", "--name", "revoked")

    fissile.publish("plain", "done", id="only-once")
    answer = fissile.read("answers", count=1)[0].json()
    assert answer["old"], "the release is not what runs"
    notes["build"] = answer["build"]
    fissile.publish("plain", "poison")
    fissile.publish("plain", "fail", headers={"X-Kept": "yes"})
    for body in BACKLOG:
        fissile.publish("ordered", body, key="one")
    notes["retried"] = fissile.submit("work", "fail")
    if not aged:
        notes["ended"] = fissile.submit("work", "ended")
        assert fissile.result(notes["ended"], wait=30).state == "succeeded"
        notes["distant"] = fissile.submit("work", "distant", delay=3600)

    def lanes():
        return {lane["name"]: lane for lane in client.activity()}

    eventually(lambda: all(lanes()[it]["failures"] for it in ("ordered", "rare", "work")))
    eventually(lambda: lanes()["plain"]["failures"] > 1 and lanes()["plain"]["dead_letters"])
    [notes["letter"]] = client.dead_letters({})
    fissile.read("ticks", count=1)
    fissile.publish("plain", "hang")
    eventually(lambda: lanes()["plain"]["in_flight"])
    notes["due"] = time.time() + 8
    notes["delayed"] = fissile.submit("work", "fail later", delay=8)
    return notes


def finish(platform, notes, aged):
    fissile, client = clients(platform)

    def checked(message, edition="second"):
        answer = message.json()
        found = (answer["old"], answer["edition"], answer["secret"], answer["build"])
        assert found == (False, edition, "sesame", notes["build"])
        return answer

    # The built package, the secret, the version and its alias.
    checked(fissile.invoke("work"))
    checked(fissile.invoke("work:stable"), "first")
    checked(fissile.invoke("work:work-v1"), "first")
    assert client.get("Package", "built")["status"]["buildstatus"] == "succeeded"

    # The backlog, the retries, and the event that was running.
    ordered = fissile.read("ordered-answers", count=len(BACKLOG), timeout=60)
    assert [checked(event, "first")["body"] for event in ordered] == BACKLOG
    later = fissile.read("answers", start=2, count=2, timeout=60)
    answers = {answer["body"]: answer for answer in map(checked, later)}
    assert answers.keys() == {"fail", "hang"}
    assert answers["fail"]["headers"]["x-kept"] == "yes"
    tick = checked(fissile.read("rare-answers", count=1, timeout=60)[0])
    assert tick["headers"]["x-fission-timer-name"] == "rare"

    retried, delayed = (fissile.result(notes[it], wait=60) for it in ("retried", "delayed"))
    for call, body in ((retried, "fail"), (delayed, "fail later")):
        if aged:
            assert (call.state, call.reason) == ("failed", "EventAgeExceeded")
            assert payload_of(client.dead_letter(call.id)) == body.encode()
        else:
            assert (call.state, checked(call.response)["body"]) == ("succeeded", body)

    [letter] = client.dead_letters({"kind": "topic"})
    assert letter.items() >= notes["letter"].items()
    assert (letter["reason"], letter["status"], letter["trigger"]) == ("Http4xx", 422, "plain")
    assert payload_of(client.dead_letter(letter["id"])) == b"poison"
    assert client.settle_dead_letters("redrive", {"id": letter["id"]}) == 1
    redriven = checked(fissile.read("answers", start=4, count=1)[0])
    assert redriven["headers"]["x-fission-invocation-id"] == letter["id"]

    limited = Fissile(platform.api, notes["token"])
    assert limited.publish("open", "allowed").sequence == 1
    with pytest.raises(Forbidden, match="token 'token' has publish access"):
        limited.publish("plain", "not allowed")
    with pytest.raises(FissileError, match="token"):
        Fissile(platform.api, notes["revoked"]).publish("open", "not allowed")

    eventually(lambda: any(not event.json()["old"] for event in fissile.read("ticks")))
    ticks = [
        event.json()["headers"]["x-fission-timer-scheduled"] for event in fissile.read("ticks")
    ]
    gaps = {(b - a).total_seconds() for a, b in pairwise(map(datetime.fromisoformat, ticks))}
    assert all(gap >= 1 for gap in gaps)

    if not aged:
        # What expires: counts of attempts, results, and the ids of a duplicate window.
        assert gaps == {1}
        assert int(answers["fail"]["headers"]["x-fission-invocation-attempt"]) > 1
        assert retried.attempts > 1
        assert delayed.response.json()["time"] >= notes["due"]
        assert fissile.result(notes["ended"]).response.json()["body"] == "ended"
        assert fissile.result(notes["distant"]).state == "pending"
        assert fissile.publish("plain", "done", id="only-once").duplicate

    # Nothing is left, and nothing was answered twice.
    eventually(lambda: not any(lane["backlog"] for lane in client.activity("topic")))
    bodies = sorted(event.json()["body"] for event in fissile.read("answers"))
    assert bodies == ["done", "fail", "hang", "poison"]
    assert len(fissile.read("ordered-answers")) == len(BACKLOG)
    assert len(fissile.read("rare-answers")) == 1
