import base64
import logging
import subprocess
import sys
from pathlib import Path

import pytest

from fissile.api import Change, Fissile, FissileError, Forbidden, Invalid, NotFound, Receipt

CODE = """\
from flask import abort, request

def main():
    if request.data == b"refuse":
        abort(422)
    if request.data == b"crash":
        raise ValueError("on purpose")
    seen = [request.method, request.content_type, request.data.decode(), request.args.get("q")]
    return seen, {"X-Seen": request.headers.get("X-Sent", "")}
"""


def function(name, code=CODE):
    environment = {"environment": {"name": "python"}}
    archive = {"literal": base64.b64encode(code.encode()).decode()}
    return [
        {"kind": kind, "metadata": {"name": name}, "spec": environment | spec}
        for kind, spec in (
            ("Package", {"deployment": archive}),
            ("Function", {"package": {"packageref": {"name": name}}}),
        )
    ]


@pytest.fixture
def client(cli, namespace):
    return Fissile(namespace=namespace)


def test_events_come_back_as_they_were_published(client, namespace):
    assert client.publish(namespace, {"é": 1}, key="k", id="one") == Receipt(1, duplicate=False)
    assert client.publish(namespace, "again", id="one") == Receipt(1, duplicate=True)
    client.publish(namespace, b"\xff\0", headers={"X-Mood": "good: very"})
    first, second = client.read(namespace)
    assert (first.json(), first.key, first.id) == ({"é": 1}, "k", "one")
    assert first.headers["content-type"] == "application/json"
    assert (second.body, second.headers["x-mood"]) == (b"\xff\0", "good: very")
    assert first.time <= second.time
    assert client.read(namespace, start=2, count=1) == [second]
    with pytest.raises(TimeoutError, match="2 of 3 events"):
        client.read(namespace, count=3, timeout=0.2)


def test_calls_direct_and_async(client):
    client.apply(*function("f"))
    assert client.invoke("f", query={"q": "a&b"}).json() == ["GET", None, "", "a&b"]
    answer = client.invoke("f", {"n": 1}, headers={"X-Sent": "yes"})
    assert answer.json() == ["POST", "application/json", '{"n": 1}', None]
    assert (answer.ok, answer.headers["x-seen"]) == (True, "yes")
    crash = client.invoke("f", "crash")
    assert (crash.ok, crash.status) == (False, 500)
    assert "on purpose" in crash.text

    call = client.submit("f", "é", dedup_key="once")
    assert client.submit("f", "other", dedup_key="once") == call
    done = client.result(call, wait=60)
    assert (done.state, done.attempts, done.response.json()[2]) == ("succeeded", 1, "é")
    failed = client.result(client.submit("f", "refuse"), wait=60)
    assert (failed.state, failed.response.status) == ("failed", 422)
    waiting = client.result(client.submit("f", delay=3600), wait=0.05)
    assert (waiting.state, waiting.response) == ("pending", None)
    with pytest.raises(NotFound):
        client.submit("absent")


def test_apply_says_what_changed_and_changes_all_or_nothing(client, cli, namespace, caplog):
    assert client.apply(*function("f"))[1] == Change("Function", namespace, "f", "created")
    assert {change.result for change in client.apply(*function("f"))} == {"unchanged"}
    with pytest.raises(Invalid, match="does not compile"):
        client.apply(*function("g"), *function("h", "def ("))
    assert [one["metadata"]["name"] for one in cli.json("fn list")] == ["f"]
    with caplog.at_level(logging.WARNING):
        client.apply({"kind": "ConfigMap", "metadata": {"name": "c"}, "dta": {"a": "😀"}})
    assert "unknown field dta" in caplog.text


def test_a_failed_build_is_raised_with_its_log(client, cli, namespace):
    cli(f"init --name {namespace}")
    code = Path("specs/code.yaml")
    failing = "  buildcmd: ./build.sh\n  source:\n"
    Path("functions/build.sh").write_text("#!/bin/sh\necho no luck; exit 3\n")
    code.write_text(code.read_text().replace("  source:\n", failing))
    with pytest.raises(FissileError, match=r"(?s)build of package .* failed.*no luck"):
        client.apply_specs()


def test_bad_input_is_refused_by_name(client, cli_platform):
    with pytest.raises(Invalid, match="header 'X-A'"):
        client.invoke("f", headers={"X-A": "b\r\nForged: c"})
    with pytest.raises(Invalid, match="not an HTTP method"):
        client.invoke("f", method="GET /other")
    with pytest.raises(Invalid, match="invalid topic"):
        client.publish("a b", "x")
    with pytest.raises(NotFound):
        client.result("0" * 32)
    with pytest.raises(Forbidden, match="refused the token"):
        Fissile(cli_platform.api, "wrong").publish("a", "x")


def test_importing_it_loads_nothing_heavy():
    script = "import sys, fissile.api; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "fissile.api.client" in loaded
    assert not loaded & {"pydantic", "nats", "aiohttp", "yaml"}
