"""`trace`, `fn invocations`, `top` and `events`, on a running Fissile."""

import json
import socket
import struct
import subprocess
import time

import pytest

from fissile.client import Client
from fissile.client.telemetry import Telemetry
from fissile.model.errors import Invalid, NotFound
from fissile.router.instances.recorder import BURST, RATE
from tests.support.waiting import eventually
from tests.telemetry.support import TRACE, TRACEPARENT, Site

HOSTILE = '\x1b[2J"quoted" \\ \u202e'


@pytest.fixture(scope="module")
def site(platform):
    """`judge` answers with the status that its body starts with."""
    site = Site(platform)
    site.function(
        "judge",
        f"""
        body = request.get_data()
        if body == b"exit":
            os._exit(1)
        if body == b"slow":
            open({str(platform.folder / "started")!r}, "w").close()
            time.sleep(1)
            return ""
        return body[3:], int(body[:3])
        """,
    )
    site.route("judge", "/judge/{rest}")
    return site


def test_a_trace_follows_a_request_through_three_functions_and_a_retry(site):
    site.function(
        "front",
        """
        print("took the order")
        requests.post(request.headers["X-Fissile-Publish-Url"] + "/orders", "tea")
        return "thanks"
        """,
        *("--publishes", "orders"),
    )
    site.function(
        "charge",
        """
        attempt = request.headers["X-Fission-Invocation-Attempt"]
        print("charging, try", attempt)
        if attempt == "1":
            raise RuntimeError("the bank is busy")
        return "paid"
        """,
    )
    site.function("ship", 'print(request.headers["traceparent"]); return "", 204')
    site.route("front")
    site.trigger("charge", "orders", respTopic="paid")
    site.trigger("ship", "paid", respTopic="shipped")
    request = site.post("/front?key=hush", headers={"traceparent": TRACEPARENT})
    request_id = request.getheader("X-Fission-Request-ID")

    site.trace_steps(request_id, *["succeeded"] * 3)

    def with_logs():
        steps = site.telemetry.trace(request_id)["invocations"]
        return all(it["logs"] for step in steps for it in step["attempts"]) and steps

    front, charge, ship = steps = eventually(with_logs)
    assert [(it["function"], it["depth"], it["published"]) for it in steps] == [
        ("front", 0, {"orders": 1}),
        ("charge", 1, {"paid": 1}),
        ("ship", 2, {}),
    ]
    assert (charge["cause"], ship["cause"]) == (front["id"], charge["id"])
    failed, retried = charge["attempts"]
    assert [(it["attempt"], it["status"]) for it in (failed, retried)] == [(1, 500), (2, 200)]
    assert "the bank is busy" in failed["message"]
    assert failed["waited"] >= failed["cold_start"] > 0 == retried["cold_start"]
    assert failed["queued"] > 0
    assert failed["logs"][0]["text"] == "charging, try 1"
    assert [line["text"] for line in retried["logs"]] == ["charging, try 2"]
    assert [line["text"] for line in ship["attempts"][0]["logs"]] == [TRACEPARENT]

    for wanted in (charge["id"], ship["id"], ship["event_id"], "orders:1", "paid:1", TRACE):
        assert site.telemetry.trace(wanted)["invocations"] == steps

    told = site.platform.cli("trace", ship["id"]).stdout
    expected = (
        "front: succeeded\n  from HTTP POST /front, by route front\n",
        "| took the order\n  published 1 event to orders\n    charge: succeeded\n",
        "from topic orders:1, by trigger charge",
        "attempt 1: 500, queued ",
        "cold start ",
        "| charging, try 1",
        "! RuntimeError: the bank is busy",
        "attempt 2: 200, retried after ",
        "\n        ship: succeeded\n",
    )
    rest = told
    for text in expected:
        assert text in rest, told
        rest = rest.partition(text)[2]
    assert "hush" not in json.dumps(steps)


def test_a_response_that_has_not_run_is_traced_to_the_call_that_made_it(site):
    site.function("asked", 'return "well", int(request.get_data())')
    site.trigger("asked", "asked", respTopic="answered", errorTopic="unread")
    site.trigger("resting", "answered", "asked", paused=True)
    for body in (b"200", b"404"):
        site.client.topics.publish("asked", body)
    site.trace_steps("asked:1", "succeeded", "waiting")
    (failed,) = site.trace_steps("asked:2", "dead-lettered")

    cause, waiting = site.telemetry.trace("answered:1")["invocations"]
    assert (cause["trigger"], waiting["trigger"], waiting["depth"]) == ("asked", "resting", 1)
    assert [it["id"] for it in site.trace_steps("unread:1", "dead-lettered")] == [failed["id"]]
    for nothing in ("unread:0", "unread:2", "never.made:1", "a..b:1"):
        with pytest.raises(NotFound, match="no record"):
            site.telemetry.trace(nothing)


def test_two_functions_that_are_called_with_one_request_id_are_two_steps(site):
    for name in ("outer", "inner"):
        site.function(name, f'print("in {name}"); return ""')
        site.route(name)
        site.post(f"/{name}", headers={"X-Fission-Request-ID": "passed-on"})

    def printed():
        steps = site.trace_steps("passed-on", "succeeded", "succeeded")
        return [line["text"] for step in steps for line in step["attempts"][0]["logs"]]

    eventually(lambda: printed() == ["in outer", "in inner"])


def test_an_event_is_traced_while_it_waits_and_dies_and_is_redriven(site):
    site.trigger("held", "held", "judge", paused=True, errorTopic="held.errors")
    site.client.topics.publish("held", b"404" + HOSTILE.encode() + b"\xff", event_id='e"1\\')
    assert site.trace_steps("held:1", "waiting")[0]["detail"] == "the trigger is paused"
    assert site.trace_steps('e"1\\', "waiting")[0]["sequence"] == 1
    with pytest.raises(NotFound, match="no record of 'held:2'"):
        site.telemetry.trace("held:2")
    row = site.row("triggers", "held")
    assert (row["backlog"], row["waiting"], row["oldest_age"] > 0) == (1, "paused", True)
    assert site.row("functions", "judge")["backlog"] == 1

    site.client.patch("MessageQueueTrigger", "held", {"spec": {"paused": False}})
    (step,) = site.trace_steps("held:1", "dead-lettered")
    assert step["detail"].startswith("Http4xx")
    assert step["published"] == {"held.errors": 1}
    assert step["attempts"][0]["message"] == HOSTILE + "\ufffd"
    assert site.row("triggers", "held")["dead_letters"] == 1

    site.client.settle_dead_letters("redrive", {"id": step["id"]})
    eventually(lambda: len(site.telemetry.trace('e"1\\')["invocations"][0]["attempts"]) == 2)
    for command in (("trace", step["id"]), ("fn", "invocations", "--trigger=held", "-o", "wide")):
        shown = site.platform.cli(*command).stdout
        assert '\\x1b[2J"quoted" \\ \\u202e' in shown
        assert not {"\x1b", "\u202e"} & set(shown)


def test_a_caused_event_shows_under_its_cause_while_it_waits(site):
    site.trigger("first", "first", "judge", respTopic="second")
    site.trigger("second", "second", "judge", paused=True)
    site.client.topics.publish("first", b"200a\n200b", lines=True)
    eventually(lambda: site.row("triggers", "second")["backlog"] == 2)
    cause, effect = site.trace_steps("first:2", "succeeded", "waiting")
    assert (effect["trigger"], effect["cause"], effect["depth"]) == ("second", cause["id"], 1)
    assert (
        "    judge: waiting (the trigger is paused)" in site.platform.cli("trace", "first:2").stdout
    )


def test_a_delayed_call_waits_and_is_not_late(site):
    headers = {"X-Fission-Invoke-Mode": "async"}
    later = site.post("/judge/x", b"200", headers | {"X-Fissile-Delay": "1h"})
    assert (
        site.trace_steps(later.getheader("X-Fission-Invocation-Id"), "waiting")[0]["kind"]
        == "async"
    )
    row = site.row("triggers", "judge", kind="async")
    assert (row["backlog"], row["oldest_age"] or 0) == (0, 0)

    now = site.post("/judge/x", b"200", headers)
    eventually(lambda: site.records("judge", trigger="judge", limit=1)[0]["kind"] == "async")
    (step,) = site.trace_steps(now.getheader("X-Fission-Request-ID"), "succeeded")
    assert step["id"] == now.getheader("X-Fission-Invocation-Id")


def test_calls_that_get_no_answer_are_recorded_with_their_reason(site):
    crashed = site.post("/judge/x", b"exit").getheader("X-Fission-Request-ID")
    (attempt,) = site.trace_steps(crashed, "failed")[0]["attempts"]
    assert (attempt["status"], attempt["reason"]) == (500, "function_error")
    assert attempt["instance"]

    connection = site.connect()
    connection.request("POST", "/judge/x", b"slow", {"X-Fission-Request-ID": "impatient"})
    eventually((site.platform.folder / "started").exists)
    reset(connection)
    eventually(lambda: site.records("judge", limit=1)[0]["id"] == "impatient")
    (attempt,) = site.trace_steps("impatient", "failed")[0]["attempts"]
    assert (attempt["status"], attempt["reason"]) == (499, "client_disconnect")


def reset(connection):

    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def test_each_event_of_a_batch_has_its_own_outcome(site):
    site.function(
        "batch",
        """
        bad = [it["id"] for it in request.json if it["data"] == "bad"]
        return {"failed": [{"id": each, "status": 422} for each in bad]}
        """,
    )
    site.trigger("batch", "batch", batchSize=3, batchWindow="30s")
    site.client.topics.publish("batch", b"good\nbad\ngood", lines=True)
    site.trace_steps("batch:2", "dead-lettered")
    assert site.trace_steps("batch:3", "succeeded")
    row = site.row("triggers", "batch")
    assert (row["calls"], row["errors"]) == (3, 1)


def test_under_load_all_are_counted_failures_recorded_and_successes_sampled(site):
    site.function("busy", 'return "", int(request.data)')
    site.trigger("busy", "busy", maxRetries=0)
    began, count = time.monotonic(), 3000
    lines = b"\n".join(b"200" if number % 150 else b"500" for number in range(count))
    site.client.topics.publish("busy", lines, lines=True)
    eventually(lambda: site.row("triggers", "busy")["backlog"] == 0, timeout=120)

    row, records = site.row("functions", "busy"), site.records("busy")
    allowed = (BURST + RATE * (time.monotonic() - began)) * len(routers(site))
    assert (row["calls"], row["errors"], row["dead_letters"]) == (count, 20, 20)
    assert 0 < row["p50"] <= row["p99"]
    failures = {it["sequence"] for it in records if it["status"] == 500}
    assert failures == set(range(1, count, 150))
    warm = [it for it in records if it["status"] == 200 and not it["cold_start"]]
    assert 0 < len(warm) <= allowed
    assert sum(it["status"] == 200 for it in records) >= BURST - 1

    points = site.telemetry.series("default", "busy")["points"]
    assert len(points) == 90
    assert sum(point["rate"] for point in points) * 10 >= count * 0.999
    newest = site.records("busy", limit=5)
    assert newest == records[:5]


def routers(site):
    return [name for name in site.platform.pids() if name.startswith("router")]


def test_followers_see_invocations_and_events_as_they_happen(site):
    site.trigger("doomed", "doomed", "judge")
    command = site.platform.command("events", "--type", "deadlettered", "--count", 1)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(command, env=site.platform.env, **pipes) as events,
        site.telemetry.follow_invocations(trigger="doomed", failed=True) as invocations,
    ):
        assert events.stderr.readline().startswith("Following")
        site.client.topics.publish("doomed", b"200\n418", lines=True)
        failure = next(invocations)
        assert (failure["status"], failure["sequence"]) == (418, 2)
        expected = f"DeadLettered function=judge trigger=doomed invocation={failure['id']} reason="
        assert expected in events.communicate(timeout=60)[0]


def test_top_shows_functions_and_triggers(site):
    site.trigger("stuck", "stuck", "judge", paused=True)
    site.client.topics.publish("stuck", b"200\n200\n200", lines=True)
    site.post("/judge/x", b"200")
    rows = [line.split() for line in site.platform.cli("top", "--window=1m").stdout.splitlines()]
    headings = next(row for row in rows if row[:1] == ["FUNCTION"])
    judge = dict(zip(headings, next(row for row in rows if row[:1] == ["judge"]), strict=True))
    assert min(float(judge[name]) for name in ("CALLS/S", "INSTANCES")) > 0
    stuck = next(row for row in rows if row[:2] == ["topic", "stuck"])
    assert (stuck[6], stuck[-1]) == ("3", "paused")


def test_a_token_for_one_namespace_sees_no_other(site):
    request_id = site.post("/judge/x", b"200").getheader("X-Fission-Request-ID")
    wanted = {"name": "shop", "access": "read", "namespace": "shop"}
    token = site.client.transport.call("POST", "/v2/tokens", document=wanted)["token"]
    limited = Telemetry(Client(site.platform.api, token).transport)
    assert site.trace_steps(request_id, "succeeded")
    assert (
        limited.invocations() == limited.stats()["functions"] == limited.stats()["triggers"] == []
    )
    with pytest.raises(NotFound):
        limited.trace(request_id)


@pytest.mark.parametrize("wanted", ["nothing", "a.>", "* *\r\nPUB x 0", "é\udcff", "a..b:1", '"'])
def test_an_unknown_id_is_not_found_whatever_it_holds(site, wanted):
    with pytest.raises(NotFound, match="no record of"):
        site.telemetry.trace(wanted)


def test_bad_questions_name_the_fix(site):
    with pytest.raises(Invalid, match="InstanceReady"), site.telemetry.events(types=["Ready"]):
        pass
    with pytest.raises(Invalid, match="window"):
        site.telemetry.stats(window=600)
    with pytest.raises(Invalid, match="function"):
        site.telemetry.invocations(function="*")
    assert "'jugde'" in site.platform.cli("fn", "invocations", "jugde", check=False).stderr
