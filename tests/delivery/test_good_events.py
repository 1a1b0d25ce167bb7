"""A good event survives its neighbours, large bodies and the router's own faults."""

import itertools
import json
import re
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request

import pytest

from fissile.router.dispatch.attempt import ROUTER_FAILED
from tests.support.flow import Flow, open_url
from tests.support.waiting import eventually

MIB = 1 << 20

# Each of these steps raises for the event that names it.
BROKEN_ROUTER = """
import sys

def break_step(owner, name):
    step = getattr(owner, name)

    def broken(self, delivery, *rest):
        if delivery.envelope.body == name.encode():
            raise RuntimeError("on purpose")
        return step(self, delivery, *rest)

    setattr(owner, name, broken)

if {"up", "router", "fissile.supervisor"} & set(sys.orig_argv):
    from fissile.router.dispatch import worker

    break_step(worker.LaneWorker, "_is_filtered_out")
    break_step(worker.Requests, "head")
    break_step(worker.Settler, "answered")
"""


@pytest.mark.parametrize(
    ("misdeed", "reason"),
    [
        ("raise KeyError", "RetriesExhausted"),
        ("return 'no', 400", "Http4xx"),
        ("return 'busy', 503", "RetriesExhausted"),
        ("return {'failed': [7]}", "RetriesExhausted"),
        ("wait_for('never')", "RetriesExhausted"),
    ],
)
def test_only_the_bad_event_of_a_batch_dies(flow, misdeed, reason):
    flow.function(
        f"""
        items = [item["data"] for item in request.get_json()]
        if "bad" in items:
            {misdeed}
        return items
        """,
        *(("--fntimeout", 2) if "never" in misdeed else ()),
    )
    flow.trigger("--batch-size", 4, "--batch-window", "1m", "--maxretries", 0).retry_quickly()
    flow.publish_lines(["a", "b", "bad", "c"])
    assert sorted(flow.settled().data()) == ["a", "b", "c"]
    assert [(letter["reason"], letter["sequence"]) for letter in flow.dead()] == [(reason, 3)]


def test_a_response_nested_too_deep_fails_its_own_event_and_says_why(flow):
    flow.function("""
        deep = {"deep": "[" * 300 + "]" * 300}
        return "[%s]" % ",".join(deep.get(item["data"], "1") for item in request.get_json())
    """).trigger("--batch-size", 2, "--batch-window", "1m", "--maxretries", 0)
    flow.publish_lines(["deep", "flat"])
    assert flow.settled().data() == ["1"]
    [letter] = flow.dead()
    assert "may nest 254 deep" in letter["answer"]


def test_after_an_instance_has_failed_under_several_events_each_runs_alone(flow):
    flow.function(
        """
        running = globals().setdefault("running", set())
        running.add(text())
        if attempt() == 1:
            while len(running) < 4:
                time.sleep(0.01)
            os._exit(1)
        time.sleep(0.05)
        note(len(running))
        running.remove(text())
        return text()
        """,
        *("--requestsperpod", 4, "--concurrency", 1),
    )
    flow.trigger("--maxretries", 0).retry_quickly().publish_lines("abcd")
    assert sorted(flow.settled().data()) == [*"abcd"]
    assert flow.journal() == [1, 1, 1, 1]


def test_a_rate_holds_when_calls_have_waited_for_a_slow_import(flow):
    flow.function("note(time.time())")
    code = flow.folder / "main.py"
    code.write_text(code.read_text() + "\ntime.sleep(1.5)\n")
    flow.platform.cli("fn", "update", "--name", flow.name, "--code", code)
    flow.trigger("--rate", "10/s").publish_lines(range(20))
    starts = sorted(flow.journal(20))
    assert starts[-1] - starts[0] > 1.4


def test_other_keys_go_on_past_large_events_behind_a_failing_key(flow):
    flow.function("""
        if text() == "first" and not is_open("mended"):
            return "", 503
        return text()[:5] + str(len(text()))
    """).trigger("--ordered", "--maxretries", 100_000).retry_quickly()
    flow.publish("first", key="stuck")
    for number in range(80):
        flow.publish(f"{number:05}".ljust(MIB // 2), key="stuck")
    flow.publish("other", key="free")
    assert flow.data(1) == ["other5"]
    flow.open("mended")
    assert flow.data(82)[1:] == ["first5", *(f"{n:05}{MIB // 2}" for n in range(80))]


def test_a_function_that_fills_its_own_topic_says_so_and_the_advice_works(flow):
    flow.platform.cli("topic", "create", flow.input, "--size", "8KiB")
    flow.function(
        f"""
        from fissile_sdk import publish
        for _ in range(20 * (text() == "root")):
            publish({flow.input!r}, "x" * 1000)
        note(1)
        """,
        *("--publishes", flow.input),
    )
    flow.trigger().publish("root")
    eventually(lambda: "its events lead to more events in it" in flow.activity()["waiting"])
    assert f"`fissile topic update {flow.input} --size SIZE`" in flow.activity()["waiting"]
    flow.platform.cli("topic", "update", flow.input, "--size", "1MiB")
    assert len(flow.settled().journal()) == 21


def test_a_redriven_event_keeps_its_sequence_and_the_time_that_it_was_accepted(flow):
    flow.function("note(int(request.headers['X-Fissile-Accepted-At'])); return '', int(text())")
    before = int(time.time())
    flow.trigger("--ordered").publish_lines([204, 204, 400])
    accepted = flow.journal(3)[-1]
    assert before <= accepted <= time.time()
    flow.dead(1)
    eventually(lambda: time.time() > accepted + 1)
    flow.platform.cli("fn", "dlq", "redrive", "--trigger", flow.name)
    eventually(lambda: [(it["redrives"], it["sequence"]) for it in flow.dead()] == [(1, 3)])
    assert flow.journal()[-1] == accepted


@pytest.mark.parametrize(("mode", "status"), [("sync", 200), ("", 202)])
def test_a_route_set_to_sync_ignores_a_callers_wish_for_async(flow, mode, status):
    flow.function("return 'now'")
    route = ("--name", flow.name, "--function", flow.name, "--url", f"/{flow.name}")
    flow.platform.cli("route", "create", *route, "--invocation-mode", mode)
    headers = {"X-Fission-Invoke-Mode": "async"}
    with open_url(Request(f"{flow.platform.router}/{flow.name}", headers=headers)) as answer:
        assert answer.status == status


def test_large_events_for_many_triggers_run_once_each(flow):
    flow.function("note(request.headers['X-Fission-Invocation-Id'])")
    spec = {"topic": flow.input, "functionref": {"name": flow.name}, "paused": True}
    names = [f"{flow.name}-{number}" for number in range(20)]

    def apply(spec):
        kind = {"apiVersion": "fission.io/v1", "kind": "MessageQueueTrigger", "spec": spec}
        items = [{"resource": kind | {"metadata": {"name": name}}} for name in names]
        flow.api("POST", "/v2/apply", json.dumps({"items": items}).encode())

    apply(spec)
    for _ in range(10):
        flow.publish(b"x" * 900_000)
    apply(spec | {"paused": False})
    flow.journal(200)

    def backlog():
        lanes = json.loads(flow.api("GET", "/v2/activity"))
        return sum(it["backlog"] for it in lanes if it["name"] in names)

    eventually(lambda: not backlog())
    assert len(flow.journal()) == len(set(flow.journal())) == 200
    assert "slow consumer" not in flow.platform.log().lower()


def test_large_events_and_answers_pass_through_a_budget_that_is_smaller(start_platform):
    platform = start_platform(env={"FISSILE_ROUTER_BUFFER_BYTES": str(2 * MIB)})
    platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    flow = Flow(platform, "large").function("""
        from flask import Response
        body = request.get_data()[:1] * (3 << 20)
        return body if body[0] % 2 else Response(iter([body]))
    """)
    flow.trigger("--maxretries", 0)
    for letter, size in zip("abcdefgh", itertools.cycle((1, 1, 2 * MIB, 2 * MIB)), strict=False):
        flow.publish(letter * size)
    assert sorted(flow.settled().data()) == [letter * 3 * MIB for letter in "abcdefgh"]


def test_no_command_drops_pending_events_unless_it_is_told_to(flow):
    topic, cli = f"{flow.name}.in.a", flow.platform.cli
    flow.function("return text()").trigger(topic=f"{flow.name}.in.*").mqt("pause")
    for number in range(3):
        flow.publish(number, topic)
    update = ("mqt", "update", "--name", flow.name)
    for slip in (
        (*update, "--topic", "typo"),
        (*update, "--resptopic", topic),
        ("topic", "delete", topic),
    ):
        refused = cli(*slip, check=False)
        assert refused.returncode == 1
        assert "would drop 3 pending events" in refused.stderr
        assert "--force" in refused.stderr
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": flow.name}}
    pruning = {"items": [{"resource": secret}]}
    pruning["delete"] = [{"kind": "MessageQueueTrigger", "name": flow.name}]
    with pytest.raises(HTTPError, match="409") as refusal:
        flow.api("POST", "/v2/apply", json.dumps(pruning).encode())
    refusal.value.close()

    cli(*update, "--topic", topic)
    assert flow.activity()["backlog"] == 3
    assert "drops 3 pending events" in cli(*update, "--topic", flow.input, "--force").stderr
    flow.publish("x")
    assert "drops 1 pending event " in flow.mqt("delete").stderr


def test_a_trigger_that_is_moved_by_mistake_says_how_to_catch_up(flow):
    flow.function("note(text())").trigger()
    flow.publish("before")
    eventually(lambda: flow.journal() and not flow.activity()["backlog"])
    warning = flow.mqt("update", "--topic", "typo").stderr
    flow.publish("meanwhile")
    assert "starts after what" in flow.mqt("update", "--topic", flow.input).stderr
    flow.platform.cli(*re.search(r"`fissile ([^`]*--from-sequence \d+)`", warning)[1].split())
    assert flow.journal(2) == ["before", "meanwhile"]


def test_a_shorter_maximum_age_warns_of_pending_events(flow):
    flow.function("return ''").trigger().mqt("pause")
    flow.publish("x")
    assert "1 pending event, and makes dead letters" in flow.mqt("update", "--max-age=1s").stderr


def test_a_backlog_behind_a_slow_import_says_so(flow):
    code = flow.function("return text()").folder / "main.py"
    code.write_text(f"{code.read_text()}\nwait_for('loaded')\n")
    flow.platform.cli("fn", "delete", flow.name)
    flow.platform.cli("fn", "create", flow.name, "--env=python", "--code", code, "--no-check")
    flow.trigger().publish("x")
    eventually(lambda: "may still be loading" in flow.activity()["waiting"])
    flow.open("loaded")
    assert flow.data(1) == ["x"]


def test_the_trace_of_a_topic_that_was_made_again_tells_of_the_new_event(flow):
    flow.function("return text()")
    for event_id in ("old", "new"):
        flow.trigger().publish("x", id=event_id)
        flow.settled()
        traced = flow.platform.cli("trace", f"{flow.input}:1", "-o", "json").stdout
        assert [step["event_id"] for step in json.loads(traced)["invocations"]] == [event_id]
        flow.mqt("delete")
        flow.platform.cli("topic", "delete", flow.input)


def test_slow_uploads_hold_no_instance(flow):
    flow.function("return str(len(request.get_data()))", "--concurrency", 1)
    address = urlsplit(flow.platform.internal)
    with ExitStack() as stack:
        uploads = [stack.enter_context(closing(HTTPConnection(address.netloc))) for _ in range(3)]
        for upload in uploads:
            upload.putrequest("POST", f"/fission-function/{flow.name}")
            upload.putheader("Content-Length", 2 * MIB)
            upload.endheaders(b"x" * MIB)
        assert flow.call("normal") == (200, "6")
        for upload in uploads:
            upload.send(b"x" * MIB)
            assert int(upload.getresponse().read()) == 2 * MIB


def test_a_damaged_consumer_is_rebuilt_and_a_damaged_topic_is_reported(start_platform):
    platform = start_platform()
    platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    flow = Flow(platform, "damaged").function("return text()").trigger()
    flow.publish("settled")
    flow.settled().mqt("pause")
    flow.publish_lines(range(20))
    for number in range(10):
        flow.publish(number, "cut")
    platform.stop()
    [block] = platform.home.glob("**/topic-cut-*/msgs/*.blk")
    block.write_bytes(block.read_bytes()[: block.stat().st_size // 2])
    [state] = platform.home.glob("**/topic-damaged-in-*/obs/*/o.dat")
    state.write_bytes(state.read_bytes()[:3])
    platform.start()
    assert flow.activity()["backlog"] >= 20
    flow.mqt("resume")
    assert sorted(flow.settled().data()) == sorted(["settled", *map(str, range(20))])
    assert "topic cut has lost 5 of its events" in platform.cli("check", check=False).stderr


def test_an_exception_in_the_router_gives_its_event_an_outcome(start_platform, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BROKEN_ROUTER)
    # Compiled methods cannot be replaced.
    platform = start_platform(env={"PYTHONPATH": str(tmp_path), "FISSILE_COMPILED": "false"})
    platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    flow = Flow(platform, "broken").function("return text()")
    flow.trigger("--maxretries", 0, "--ordered", "--filter", "!has(headers.X-Skip)")
    flow.publish_lines(["_is_filtered_out", "head", "answered", "good"])
    assert flow.settled().data() == ["good"]
    assert [letter["message"] for letter in flow.dead()] == [ROUTER_FAILED.message] * 3
    assert platform.log().count("RuntimeError: on purpose") >= 3


def test_a_key_waits_for_the_end_of_a_call_whose_router_was_killed(flow):
    flow.function("""
        is_first_run = not is_open("killed")
        while is_first_run:
            note("orphan")
            time.sleep(0.02)
        note(text())
    """).trigger("--ordered")
    flow.publish_lines(["long", "next"], key="k")
    flow.journal(1)
    flow.open("killed")
    for name in flow.platform.pids():
        if name.startswith("router"):
            flow.platform.kill(name)
    eventually(lambda: "next" in flow.journal(), timeout=60)
    flow.publish("last", key="k")
    eventually(lambda: "last" in flow.journal())
    assert [line for line, _ in itertools.groupby(flow.journal())] == [
        "orphan",
        "long",
        "next",
        "last",
    ]
