"""Keys, their limits and their backlogs, on a running Fissile."""

import itertools
import json
import re
import time
from urllib.request import Request

import pytest

from fissile.bus.bus import Bus, BusSettings
from fissile.model.envelope import Envelope
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.lanes.parked import ParkedEvents
from tests.support.flow import open_url
from tests.support.waiting import eventually

MIB = 1 << 20
# A router may hold 1,024 waiting events beside a window of 256, and must park to get more.
BACKLOG = 1400

STUCK_UNTIL_MENDED = """
    key = request.headers.get("X-Fissile-Event-Key")
    if key == "hot" and not is_open("mended"):
        return "", 503
    note(key, text()[:20])
    return "", 204
"""


def event(user, number=0, **more):
    return json.dumps({"user": user, "n": number} | more)


def of_key(flow, key):
    return [run[1] for run in flow.journal() if run[0] == key]


def kill_routers(platform):
    for name in platform.pids():
        if name.startswith("router"):
            platform.kill(name)


def park_a_backlog(flow, *flags):
    flow.function(STUCK_UNTIL_MENDED).trigger("--maxretries", 100_000, *flags).retry_quickly()
    flow.publish_lines(range(BACKLOG), key="hot")
    flow.publish("other", key="free")
    assert flow.journal(1) == [["free", "other"]]
    eventually(lambda: flow.activity()["parked"] > 800)
    eventually(lambda: flow.activity()["backlog"] == BACKLOG)


def call_async(url, body, **headers):
    request = Request(url, body.encode(), {"X-Fission-Invoke-Mode": "async"} | headers)
    with open_url(request, timeout=30) as answer:
        return json.load(answer)["invocationId"]


def result(flow, call, wait="0s"):
    with open_url(f"{flow.platform.router}/fissile-result/{call}?wait={wait}") as answer:
        return json.load(answer)


@pytest.mark.oldest_server
def test_a_failing_keys_backlog_holds_up_no_other_and_keeps_its_order_through_kills(flow):
    park_a_backlog(flow, "--ordered")
    eventually(lambda: "key 'hot' waits to retry" in flow.activity()["waiting"])
    assert not flow.activity()["stalled"]
    refused = flow.platform.cli("mqt", "update", flow.name, "--topic", "elsewhere", check=False)
    assert f"would drop {BACKLOG} pending events" in refused.stderr

    flow.publish_lines(range(BACKLOG, BACKLOG + 100), key="hot")
    kill_routers(flow.platform)
    flow.publish("again", key="free")
    assert flow.journal(2)[-1] == ["free", "again"]
    flow.open("mended")
    flow.journal(300)
    flow.platform.kill("nats")
    flow.platform.wait_ready()
    flow.journal(BACKLOG + 100)
    runs = [int(number) for number, _ in itertools.groupby(of_key(flow.settled(), "hot"))]
    assert runs == list(range(BACKLOG + 100))


def test_a_replay_skips_no_parked_event_and_runs_each_once(flow):
    park_a_backlog(flow, "--ordered")
    flow.mqt("pause")
    replay = flow.mqt("replay", "--from-sequence", 1100)
    assert "from sequence 1, not 1100" in replay.stderr
    eventually(lambda: (flow.activity()["backlog"], flow.activity()["parked"]) == (BACKLOG + 1, 0))
    flow.open("mended")
    flow.mqt("resume")
    assert of_key(flow.settled(), "hot") == list(map(str, range(BACKLOG)))


async def test_events_that_a_dead_router_had_copied_and_not_acknowledged_run_once(flow):
    flow.function(STUCK_UNTIL_MENDED).trigger("--maxretries", 100_000).retry_quickly().mqt("pause")
    flow.publish_lines(range(1, BACKLOG), key="hot")
    flow.publish("other", key="free")
    async with Bus.connect(BusSettings(nats_url=flow.platform.bus_url)) as bus:
        [lane] = await Lanes(bus).of_trigger("topic", "default", flow.name)
        events = ParkedEvents(bus, lane.source.consumer)
        await events.open(lane.id)
        # One of its writes had failed.
        for origin in sorted({*range(2, 100)} - {50}):
            copy = Envelope(b"%d" % origin, key="hot", invocation=f"{origin:032x}")
            copy.due, copy.parked = time.time(), (origin, 1, "dead")
            await EnvelopeStore(bus).send(events.stream, events.subject("hot"), copy)
    flow.patch(ordered=True, paused=False)
    assert flow.journal(1) == [["free", "other"]]
    flow.open("mended")
    assert of_key(flow.settled(), "hot") == list(map(str, range(1, BACKLOG)))


def test_a_parked_event_changes_state_once_however_often_it_runs(flow):
    flow.function(
        """
        from fissile_sdk import state
        wait_for("go")
        if int(text()) >= 200:
            return "", 204
        total = state.add("count")
        return (str(total), 200) if attempt() > 1 or int(text()) % 50 else ("", 500)
        """,
        "--state",
    ).trigger("--ordered").retry_quickly().publish_lines(range(BACKLOG))
    eventually(lambda: flow.activity()["parked"] > 800)
    flow.open("go")
    assert flow.settled().data() == [str(total) for total in range(1, 201)]


def test_parked_events_run_after_their_trigger_has_stopped_ordering(flow):
    park_a_backlog(flow, "--ordered")
    flow.mqt("pause")
    flow.open("mended")
    flow.patch(ordered=False, paused=False)
    assert sorted(map(int, of_key(flow.settled(), "hot"))) == list(range(BACKLOG))


def test_a_key_from_the_body_orders_events_also_large_ones(flow):
    flow.function("""
        body = json.loads(text())
        if body["n"] % 4 == 0 and attempt() == 1:
            return "", 500
        note(request.headers["X-Fissile-Event-Key"], body["n"])
    """).trigger("--ordered", "--key", "data.user").retry_quickly().mqt("pause")
    for number in range(24):
        flow.publish(event(number % 3, number, pad="x" * (2 * MIB if number % 5 == 0 else 0)))
    flow.mqt("resume")
    for user in range(3):
        assert of_key(flow.settled(), str(user)) == list(range(user, 24, 3))


def test_a_keys_concurrency_is_reached_and_never_passed_and_its_retries_hold_up_nothing(flow):
    flow.function("""
        body = json.loads(text())
        if body["n"] == 400 and not is_open("mended"):
            return "", 503
        note(body["user"], 1)
        body["user"] == "hot" and wait_for("go")
        note(body["user"], -1)
    """).trigger("--key", "data.user", "--concurrency-per-key", 3, "--maxretries", 100_000)
    flow.retry_quickly().publish_lines([*(event("hot", n) for n in range(BACKLOG)), event("free")])
    eventually(lambda: of_key(flow, "free") == [1, -1] and of_key(flow, "hot") == [1, 1, 1])
    flow.open("go")
    eventually(lambda: flow.activity()["backlog"] == 1, timeout=60)
    flow.open("mended")
    steps = of_key(flow.settled(), "hot")
    assert (max(itertools.accumulate(steps)), len(steps)) == (3, 2 * BACKLOG)


def test_each_key_has_its_own_rate(flow):
    flow.function("note(request.headers['X-Tenant'], time.time())")
    flow.trigger("--key", "headers.X-Tenant", "--rate-per-key", "10/s")
    for tenant in "ab":
        flow.publish_lines(range(8), header=f"X-Tenant:{tenant}")
    a, b = of_key(flow.settled(), "a"), of_key(flow, "b")
    assert min(max(a) - min(a), max(b) - min(b)) > 0.6
    assert min(b) < max(a)


def test_a_low_rate_holds_through_a_takeover(flow):
    flow.function("note(text())").trigger("--rate-per-key", "1/h")
    flow.publish("first", key="hot")
    flow.settled()
    flow.mqt("update", "--concurrency-per-key", 5)
    flow.publish("second", key="hot")
    flow.publish("other", key="free")
    eventually(lambda: flow.activity()["waiting"] == "key 'hot' waits for --rate-per-key")
    assert flow.journal(2) == ["first", "other"]
    flow.mqt("update", "--rate-per-key", "0")
    assert flow.journal(3)[-1] == "second"


def test_keys_that_wait_for_a_free_call_have_not_used_up_their_low_rate(flow):
    flow.function("note(text()); wait_for('go')")
    flow.trigger("--key", "data.user", "--rate-per-key", "1/h", "--max-concurrency", 2).mqt("pause")
    events = [event(user) for user in range(50)]
    flow.publish_lines(events)
    flow.mqt("resume")
    flow.journal(2)
    # A new worker takes over, and knows only what the bus has noted.
    flow.patch(concurrencyPerKey=5)
    flow.open("go")
    assert sorted(flow.settled().journal()) == sorted(events)


def test_a_key_that_waited_for_an_instance_has_not_used_up_its_low_rate(flow):
    flow.function("note(text()); wait_for('go')", "--concurrency", 1)
    call_async(f"{flow.platform.internal}/fission-function/{flow.name}", "in the way")
    flow.journal(1)
    flow.trigger("--rate-per-key", "1/h").publish("waited", key="a")
    eventually(lambda: flow.activity()["in_flight"] == 1)
    flow.patch(concurrencyPerKey=5)
    flow.open("go")
    assert flow.settled().journal() == ["in the way", "waited"]


def test_a_keys_backlog_does_not_wait_for_batches_that_it_cannot_fill(flow):
    flow.function("note(request.get_json()[0]['data']); return '', 204")
    flow.trigger("--ordered", "--batch-size", 10, "--batch-window", "1m").mqt("pause")
    flow.publish_lines(range(6), key="hot")
    flow.mqt("resume")
    assert flow.journal(5) == list("01234")


def test_debouncing_runs_each_keys_last_event_and_accounts_for_the_others(flow):
    flow.function("return text()")
    flow.trigger("--key", "data.user", "--debounce", "1h", "--filter", "data.n < 99")
    flow.publish_lines([*(event(user, n) for n in range(5) for user in "ab"), event("a", 99)])
    eventually(lambda: flow.activity()["backlog"] == flow.activity()["debounced"] == 2)
    assert flow.activity()["waiting"] == "2 wait for their keys to be quiet"
    trace = flow.platform.cli("trace", f"{flow.input}:9").stdout
    assert "waiting (it runs if its key stays quiet for 3" in trace

    flow.mqt("update", "--debounce", "200ms")
    sent = time.time()
    flow.publish_lines([event("a", 5), event("b", 5)])
    assert sorted(flow.data(2)) == [event("a", 5), event("b", 5)]
    assert time.time() - sent > 0.2
    assert len(flow.settled().data()) == 2
    for sequence in (1, 10):
        trace = flow.platform.cli("trace", f"{flow.input}:{sequence}").stdout
        assert "superseded (a later event of its key came" in trace
    counted = re.compile(rf'^fissile_lane_superseded_total.*"{flow.name}".* 10(.0)?$', re.M)
    eventually(lambda: counted.search(flow.api("GET", "/metrics").decode()))


def test_a_functions_own_limits_hold_for_its_async_calls(flow):
    flow.function("note(1); wait_for('go'); note(-1)", "--async-concurrency", 2)
    url = f"{flow.platform.internal}/fission-function/{flow.name}"
    calls = [call_async(url, "") for _ in range(6)]
    flow.journal(2)
    flow.open("go")
    assert [result(flow, call, "30s")["state"] for call in calls] == ["succeeded"] * 6
    assert max(itertools.accumulate(flow.journal())) == 2


def test_an_async_route_debounces_and_each_caller_hears_what_became_of_its_call(flow):
    flow.function("return text()")
    route = ("--name", flow.name, "--function", flow.name, "--url", f"/{flow.name}")
    keyed = ("--method", "POST", "--key", "headers.X-User", "--debounce", "1h")
    refused = flow.platform.cli("route", "create", *route, *keyed, check=False)
    assert "--key needs --invocation-mode async" in refused.stderr
    flow.platform.cli("route", "create", *route, *keyed, "--invocation-mode", "async")
    url = f"{flow.platform.router}/{flow.name}"
    first, second = (call_async(url, body, **{"X-User": "ann"}) for body in ("1", "2"))
    assert result(flow, first, "30s")["reason"] == "Superseded"
    assert result(flow, second)["state"] == "pending"

    flow.platform.cli("route", "update", "--name", flow.name, "--debounce", "10ms")
    assert result(flow, call_async(url, "3", **{"X-User": "ann"}), "30s")["body"] == "3"
    assert result(flow, second)["reason"] == "Superseded"


def test_a_function_that_pages_may_go_deeper_and_so_may_what_it_publishes(flow):
    items = f"{flow.name}.items"
    flow.function(
        f"""
        from fissile_sdk import publish
        publish({flow.input!r}, str(int(text()) + 1))
        publish({items!r}, text())
        return "", 204
        """,
        *("--publishes", f"{flow.name}.*", "--max-depth", 50),
    ).trigger()
    reader = type(flow)(flow.platform, f"{flow.name}-reader").function("return text()")
    reader.trigger(topic=items)
    flow.publish(0)
    assert sorted(map(int, reader.data(50))) == list(range(50))
    [letter] = flow.dead(1)
    assert (letter["reason"], reader.dead()) == ("LoopDetected", [])
    assert "--max-depth of 50" in letter["message"]
