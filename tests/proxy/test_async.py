"""What the proxy stores for an async call, and what it says of the result."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fissile.bus import layout
from fissile.model.envelope import LARGEST_EVENT
from fissile.model.plans import DISK_PRESSURE_KEY, Deduplication, DiskPressure, Lane
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.calls import Calls, Result, async_lane, call_key
from fissile.storage.schedule import Schedule
from tests.proxy.rig import request
from tests.proxy.wire import chunk
from tests.support.waiting import eventually

ASYNC = "X-Fission-Invoke-Mode: async"


def accepted(answer):
    assert answer.status == 202, answer.body
    return answer.json["invocationId"]


def stored(rig, call_id):
    envelopes = EnvelopeStore(rig.bus)
    subject = f"fissile.work.async.{call_id[:16]}.{call_id}"
    if item := rig.run(Schedule(rig.bus).get(call_key(call_id))):
        assert (item.subject, item.due) == (subject, item.envelope.due)
        return item.envelope
    envelope = envelopes.unpack(rig.run(envelopes.fetch(layout.WORK, {"last_by_subj": subject})))
    envelope.body = rig.run(envelopes.body(envelope))
    return envelope


def backlog(rig, function):
    return rig.run(Calls(rig.bus).lanes.progress(async_lane("default", function.name))).backlog


def finish(rig, call_id, body=b"", **fields):
    result = Result(id=call_id, **{"state": "succeeded", "attempts": 1, "status": 200} | fields)
    rig.run(Calls(rig.bus).finish(result, 0, body))


@pytest.mark.parametrize("body", [b"", b"\0\xff\r\n", bytes(range(256)) * 12_000], ids=len)
def test_stored_call_is_what_a_direct_call_gets(rig, body):
    function = rig.function()
    rig.route(function, f"{function.path}/{{id}}", is_prefix=True)
    target = f"{function.path}/7/more?a=%20"
    headers = ["X-Signature: caf\xe9", "Cookie: a", "Cookie: b", "X-Fission-Request-ID: r"]
    answer = rig.ask("PUT", target, *headers, ASYNC, body=body)
    call_id = accepted(answer)
    assert answer["X-Fission-Invocation-Id"] == call_id
    assert answer["Location"] == f"/fissile-result/{call_id}"
    assert not function.calls

    rig.ask("PUT", target, *headers, body=body)
    (direct,) = function.calls
    lines = [f"{name}: {value}" for name, value in direct.headers]
    same = [direct.first_line, *lines[: lines.index(f"Content-Length: {len(body)}")], ""]
    envelope = stored(rig, call_id)
    assert envelope.request.replace(f"{ASYNC}\r\n", "") == "\r\n".join(same)
    assert envelope.body == body


def test_first_call_declares_a_lane_that_goes_by_the_functions_retry_policy(rig):
    function = rig.function()
    accepted(rig.ask("POST", function.path, ASYNC))
    lane = async_lane("default", function.name)
    assert rig.run(rig.bus.plans.get(lane.key, Lane)) == lane


def test_delay(rig):
    function = rig.function()
    rig.route(function, "/later", asynchronous=True, delay=3600)
    for path, headers, delay in [
        (function.path, [ASYNC], 0),
        (function.path, [ASYNC, "X-Fissile-Delay: 366d"], 366 * 86400),
        ("/later", [], 3600),
        ("/later", ["X-Fissile-Delay: 1m30s"], 90),
    ]:
        before = time.time()
        envelope = stored(rig, accepted(rig.ask("POST", path, *headers)))
        assert before + delay <= envelope.due <= time.time() + delay


@pytest.mark.parametrize(
    ("headers", "advice"),
    [
        ([ASYNC, "X-Fissile-Delay: 5"], "has no unit"),
        ([ASYNC, "X-Fissile-Delay: \xff"], "not a duration"),
        ([ASYNC, "X-Fissile-Delay: -1s"], "from 0s to 366d"),
        ([ASYNC, "X-Fissile-Delay: 366d1s"], "from 0s to 366d"),
        (["X-Fissile-Delay: 5s"], "add X-Fission-Invoke-Mode: async"),
        (["X-Fission-Invoke-Mode: later"], "async or sync"),
    ],
)
def test_bad_option_is_refused(rig, headers, advice):
    function = rig.function()
    answer = rig.ask("POST", function.path, *headers)
    assert answer.status == 400
    assert advice in answer.json["message"]
    assert (backlog(rig, function), function.calls) == (0, [])


def test_deduplication_by_key_is_scoped_and_holds_in_a_race(rig):
    one, other = rig.function(), rig.function()

    def call(path, key="k", port=None):
        return accepted(rig.ask("POST", path, ASYNC, f"X-Fission-Dedup-Key: {key}", port=port))

    with ThreadPoolExecutor(8) as threads:
        (first,) = set(threads.map(call, [one.path] * 8))
    assert backlog(rig, one) == 1
    by_url = call(f"/fission-function/{one.name}", port=rig.internal_port)
    assert call(f"/fission-function/{one.name}/a", port=rig.internal_port) == by_url
    apart = [call(one.path, "other"), call(other.path), call(one.path, ""), call(one.path, "")]
    assert len({first, by_url, *apart}) == 6


def test_deduplication_by_the_routes_header_and_its_window(rig):
    function = rig.function()
    rig.route(function, "/hook", asynchronous=True, deduplicate=Deduplication(header="X-Delivery"))
    headers = ["X-Delivery: 1", "x-delivery: 1 ", "X-Delivery: 2", "Other: 1", "Other: 1"]
    ids = [accepted(rig.ask("POST", "/hook", header)) for header in headers]
    assert [ids.index(each) for each in ids] == [0, 0, 2, 3, 4]

    brief = Deduplication(header="X-Delivery", window=0.1)
    rig.route(function, "/brief", asynchronous=True, deduplicate=brief)
    first = accepted(rig.ask("POST", "/brief", "X-Delivery: 1"))
    eventually(lambda: accepted(rig.ask("POST", "/brief", "X-Delivery: 1")) != first)


def test_deduplication_by_a_json_field(rig):
    function = rig.function()
    rig.route(function, "/json", asynchronous=True, deduplicate=Deduplication(field="event.id"))

    def call(body):
        return accepted(rig.ask("POST", "/json", body=body))

    keys = [b'"a"', b"0", b"false", b'"\\ud800"', b"1" + b"0" * 30, b"1" + b"0" * 29 + b"1"]
    ids = [call(b'{"event": {"id": %b}}' % key) for key in keys]
    assert len(set(ids)) == len(keys)
    assert [call(b'{"n": 2, "event": {"id": %b}}' % key) for key in keys] == ids
    keyless = [b"", b"\xff", b"{}", b'{"event": {"id": null}}', b"[" * 50_000] * 2
    assert len(set(map(call, keyless))) == len(keyless)
    assert backlog(rig, function) == len(keys) + len(keyless)


def test_too_large_and_no_room(own_rig):
    rig = own_rig()
    function, budget = rig.function(), rig.invoker.budget
    huge = rig.ask("POST", function.path, ASYNC, f"Content-Length: {LARGEST_EVENT + 1}")
    assert (huge.status, huge.json["message"]) == (413, "an event holds at most 128 MiB")

    wordy = rig.ask("POST", function.path, ASYNC, "A: " + "a" * (63 << 10))
    assert (wordy.status, wordy.json["message"]) == (413, "the headers are larger than 63 KiB")

    budget.size = 400_000
    head = request("POST", function.path, ASYNC, "Transfer-Encoding: chunked")
    unfinished = rig.connect(head + chunk(b"a" * 200_000))
    eventually(lambda: budget.used == 200_000)
    busy = rig.ask("POST", function.path, ASYNC, body=b"a" * 200_000)
    assert (busy.status, busy.json["reason"], busy["Retry-After"]) == (503, "router_busy", "1")
    accepted(rig.ask("POST", rig.function().path, ASYNC, body=b"small"))
    unfinished.close()
    eventually(lambda: budget.used == 0)
    accepted(rig.ask("POST", function.path, ASYNC, body=b"a" * 200_000))
    assert (budget.used, backlog(rig, function)) == (0, 1)


def test_shortage_refuses_with_its_cause(rig):
    function = rig.function()
    rig.plans[DISK_PRESSURE_KEY] = DiskPressure(message="the disk is nearly full")
    refused, direct = rig.ask("POST", function.path, ASYNC), rig.ask("POST", function.path)
    del rig.plans[DISK_PRESSURE_KEY]
    assert (refused.status, refused.json["message"]) == (507, "the disk is nearly full")
    assert direct.status == 200
    accepted(rig.ask("POST", function.path, ASYNC))


def test_without_the_bus_async_calls_fail_and_direct_ones_work(nats_server, own_rig):
    rig = own_rig(nats_server.url)
    function = rig.function()
    call_id = accepted(rig.ask("POST", function.path, ASYNC))
    nats_server.kill()
    eventually(lambda: not rig.bus.connection.is_connected)
    refused = rig.ask("POST", function.path, ASYNC)
    assert (refused.status, refused.json["reason"]) == (503, "bus_unavailable")
    assert rig.ask("GET", f"/fissile-result/{call_id}").status == 503
    assert rig.ask("POST", function.path, body=b"warm").body == b"warm"
    nats_server.start()
    eventually(lambda: rig.ask("POST", function.path, ASYNC).status == 202)


def test_result_from_pending_to_finished(rig):
    call_id = accepted(rig.ask("POST", rig.function().path, ASYNC))
    url = f"/fissile-result/{call_id}"
    for suffix in ("", "/body", "?wait=10ms"):
        pending = rig.ask("GET", url + suffix)
        assert pending.status == 202
        assert pending.json == {"id": call_id, "state": "pending", "attempts": 0}

    waiter = rig.connect(request("GET", f"{url}?wait=1m"))
    eventually(lambda: rig.proxy.site.results.waiters)
    headers = (("Set-Cookie", "a"), ("Set-Cookie", "b"), ("Content-Type", "text/x"))
    finish(rig, call_id, "né".encode(), status=201, headers=headers)
    done = waiter.answer()
    assert (done.status, done["Cache-Control"]) == (200, "no-store")
    assert done.json == {
        "id": call_id,
        "state": "succeeded",
        "attempts": 1,
        "status": 201,
        "headers": {"Set-Cookie": "a, b", "Content-Type": "text/x"},
        "reason": "",
        "body": "né",
    }
    raw = rig.ask("GET", f"{url}/body", port=rig.internal_port)
    assert (raw.status, raw.body, raw.all("Set-Cookie")) == (201, "né".encode(), ["a", "b"])


def test_binary_result_and_one_with_no_answer(rig):
    binary, unanswered, body = "a" * 48, "b" * 48, b"\xff\0" * 600_000
    finish(rig, binary, body)
    document = rig.ask("GET", f"/fissile-result/{binary}").json
    assert (base64.b64decode(document["body_base64"]), "body" in document) == (body, False)
    assert rig.ask("GET", f"/fissile-result/{binary}/body").body == body

    finish(rig, unanswered, state="failed", status=0, reason="EventAgeExceeded")
    assert rig.ask("GET", f"/fissile-result/{unanswered}").json["reason"] == "EventAgeExceeded"
    assert rig.ask("GET", f"/fissile-result/{unanswered}/body").status == 502


def test_bad_result_requests(rig):
    for name in ("", "c" * 48, "*", ">?wait=1m", "%ff", "c" * 48 + "/other"):
        assert rig.ask("GET", f"/fissile-result/{name}").status == 404
    assert rig.ask("DELETE", "/fissile-result/x").status == 405
    assert "wait: 'soon' is not" in rig.ask("GET", "/fissile-result/x?wait=soon").json["message"]


def test_wait_ends_with_its_client_or_with_the_router(own_rig):
    rig = own_rig()
    location = rig.ask("POST", rig.function().path, ASYNC)["Location"]
    leaves, stays = (rig.connect(request("GET", f"{location}?wait=5m")) for _ in range(2))
    waiters = rig.proxy.site.results.waiters
    eventually(lambda: len(waiters) == 2)
    leaves.close()
    eventually(lambda: len(waiters) == 1)
    rig.run(rig.proxy.stop(100))
    assert stays.answer().json["state"] == "pending"
