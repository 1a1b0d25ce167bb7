"""State as functions and operators use it, on a Fissile with two routers."""

import base64
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import Request

import psutil
import pytest

from tests.support.flow import open_url
from tests.support.forked_cli import ForkingPlatform
from tests.support.waiting import eventually

SDK = "from fissile_sdk import state\n"
EVAL = SDK + (
    "try:\n    return {'result': eval(text())}\n"
    "except state.StateError as error:\n    return {'code': error.code, 'error': str(error)}"
)


@pytest.fixture(scope="module")
def platform(nats_program, tmp_path_factory):
    flags = ("--nats-server", nats_program, "--router-workers", "2")
    with ForkingPlatform(tmp_path_factory.mktemp("platform"), *flags) as platform:
        platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
        yield platform


def run(flow, code):
    status, text = flow.call(code)
    assert status == 200, text
    answer = json.loads(text)
    return answer.get("result", answer)


def value(flow, key):
    return json.loads(
        json.loads(flow.api("GET", f"/v2/keyspaces/{flow.name}/value", key=key))["data"]
    )


def http(url, method="GET", body=None, headers=None):
    try:
        answer = open_url(Request(url, body, headers or {}, method=method), timeout=60)
    except HTTPError as error:
        answer = error
    with answer:
        return answer.status, answer.read(), answer.headers


def test_fissions_api(flow):
    flags = ("--state-max-keys", "3", "--state-max-value-bytes", "8", "--state-keyspace", "a.b")
    flow.function(EVAL, *flags)
    url = run(flow, "os.environ['FISSION_STATE_URL']") + "/v1/state"
    given = run(flow, "json.load(open(os.environ['FISSION_STATE_TOKEN_PATH']))")
    assert (given["namespace"], given["keyspace"]) == ("default", "a.b")
    own = {
        "Authorization": f"Bearer {given['token']}",
        "X-Fission-State-Namespace": "default",
        "X-Fission-State-Keyspace": "a.b",
    }

    def ask(method, path, body=None, **headers):
        named = {name.replace("_", "-"): text for name, text in headers.items()}
        status, content, _ = http(url + path, method, body, own | named)
        return (status, json.loads(content)["code"]) if status >= 400 else (status, content)

    def swap(version, content):
        return json.dumps({"expectVersion": version, "value": base64.b64encode(content).decode()})

    assert ask("GET", "/k") == (404, "not_found")
    assert ask("PUT", "/k", b"\xff\0") == (204, b"")
    status, content, headers = http(f"{url}/k", headers=own)
    version = headers["X-Fission-State-Version"]
    assert (status, content) == (200, b"\xff\0")
    assert ask("PUT", "/k", b"2", If_Match=version) == (204, b"")
    assert ask("PUT", "/k", b"3", If_Match=version) == (412, "version_conflict")
    assert ask("DELETE", "/k", If_Match=version) == (412, "version_conflict")
    assert ask("POST", "/a%2Fb/cas", swap(0, b"x").encode()) == (204, b"")
    assert ask("POST", "/a%2Fb/cas", swap(0, b"y").encode()) == (412, "version_conflict")
    assert ask("POST", "/k/add", b"-0.5") == (200, b"1.5")
    assert ask("POST", "/a/b/add", b"1") == (409, "not_a_number")
    assert ask("PUT", "/large", b"123456789") == (413, "quota_value_bytes")
    assert ask("PUT", "/third", b"1") == (204, b"")
    assert ask("PUT", "/fourth", b"1") == (429, "quota_keys")
    page = json.loads(ask("GET", "?limit=2")[1])
    assert page["keys"] == ["a/b", "k"]
    rest = json.loads(ask("GET", f"?cursor={page['cursor']}")[1])
    assert rest == {"keys": ["third"], "cursor": ""}
    assert ask("PUT", "/third", b"1", X_Fission_State_TTL="50ms") == (204, b"")
    eventually(lambda: ask("GET", "/third") == (404, "not_found"))
    assert ask("PUT", "/fourth", b"1") == ask("DELETE", "/k") == ask("DELETE", "/k") == (204, b"")

    for bad in (
        ask("PUT", "/" + "k" * 257, b""),
        ask("PUT", "/%ff", b""),
        ask("PUT", "/", b""),
        ask("PUT", "/k", b"", If_Match="new"),
        ask("PUT", "/k", b"", X_Fission_State_TTL="soon"),
        ask("PUT", "/k", b"", X_Fission_State_TTL="-1s"),
        ask("POST", "/k/cas", b'{"value": "*"}'),
        ask("POST", "/k/cas", b"[]"),
        ask("POST", "/k/add", b"NaN"),
        ask("GET", "?limit=many"),
        ask("GET", "?cursor=elsewhere"),
    ):
        assert bad == (400, "bad_request")
    assert ask("POST", "/k") == (405, "bad_request")
    assert ask("GET", "/k", X_Fission_State_Keyspace="other") == (403, "forbidden")
    assert ask("GET", "/k", X_Fission_State_Namespace="other") == (403, "forbidden")
    assert ask("GET", "/k", Authorization=own["Authorization"] + "00") == (401, "unauthorized")
    assert http(f"{flow.platform.router}/v1/state/fourth", headers=own)[0] == 404
    flow.platform.cli("fn", "update", flow.name, "--state=false")
    assert ask("GET", "/k") == (403, "forbidden")
    assert "--state" in run(flow, "state.get('k')")["error"]


def test_the_sdk_and_the_commands(flow):
    flow.function(EVAL, "--state")
    cli = flow.platform.cli

    def command(verb, *flags, **options):
        return cli("fn", "state", verb, "--name", flow.name, *flags, **options)

    assert run(flow, "[state.get('n', 7), state.add('n'), state.add('n', -3)]") == [7, 1, -2]
    assert run(flow, "state.update('a/../é', lambda old: old + [None], [1])") == [1, None]
    assert command("get", "--key", "a/../é").stdout == "[1,null]"
    command("set", "--key", "a/2", "--value", "-", "--ttl", "1h", input='{"x": 1}')
    assert run(flow, "state.update('a/2', lambda old: old | {'y': 2})") == {"x": 1, "y": 2}
    assert json.loads(command("get", "a/2", "-o", "json").stdout)["expires"]
    assert run(flow, "state.list('a/')") == ["a/../é", "a/2"]
    assert "read it again" in command("delete", "n", "--if-version", "0", check=False).stderr
    command("set", "--key", "n", "--value", "plain")
    assert "not JSON" in run(flow, "state.get('n')")["error"]
    assert run(flow, "state.add('n')")["code"] == "not_a_number"
    assert run(flow, "[state.delete('n'), state.get('n')]") == [None, None]
    in_thread = "__import__('concurrent.futures').futures.ThreadPoolExecutor().submit"
    assert run(flow, f"{in_thread}(state.add, 'bare').result()") == 1

    with ThreadPoolExecutor(6) as callers:
        code = "state.update('all', lambda old: old + 1, 0)"
        assert sorted(callers.map(lambda _: run(flow, code), range(60))) == list(range(1, 61))

    cli("fn", "delete", flow.name)
    left = ("--keyspace", flow.name)
    assert cli("fn", "state", "list", *left).stdout == "a/../é\na/2\nall\nbare\n"
    cli("fn", "state", "purge", *left)
    assert flow.name not in cli("fn", "state", "keyspaces").stdout
    flow.function(EVAL, "--state")
    assert run(flow, "state.add('all')") == 1


def test_code_reaches_its_state_as_it_loads_and_a_token_only_its_namespace(flow):
    code = flow.folder / "loading.py"
    code.write_text(SDK + "LOADS = state.add('loads')\ndef main():\n    return str(LOADS)\n")
    cli = flow.platform.cli
    cli("fn", "create", flow.name, "--env", "python", "--code", code, "--state")
    assert int(flow.call()[1]) == value(flow, "loads")
    url = f"{flow.platform.api}/v2/keyspaces/{flow.name}/value?namespace=default&key=loads"
    for flags, statuses in (
        (("--access", "read"), [200, 403]),
        (("--access", "write", "--namespace", "other"), [403, 403]),
    ):
        token = cli("token", "create", "--name", f"t{statuses[0]}", *flags).stdout.strip()
        headers = {"Authorization": f"Bearer {token}"}
        assert [http(url, method, None, headers)[0] for method in ("GET", "DELETE")] == statuses


def test_retries_and_a_redrive_apply_each_change_once(flow):
    body = """
        def grow(old):
            note("grow")
            return old + [text()]
        outcomes = [state.add("n"), state.add("n", 10), state.update("list", grow, [])]
        state.set("copy", state.get("copy", 0) + 1)
        state.set("flag", "raised")
        state.delete("lock")
        if not is_open("mended"):
            state.set("status", "failed")
            state.add("failures")
            return "no", 500
        state.set("status", "done")
        return outcomes + [state.add("n", 100)]
    """
    flow.function("\n        " + SDK + body, "--state").trigger("--maxretries", "2").retry_quickly()
    flow.publish("a")
    assert flow.dead(1)[0]["attempts"] == 3
    for key, content in (("n", b"50"), ("flag", b'"lowered"'), ("lock", b"1"), ("list", b"[]")):
        flow.api("PUT", f"/v2/keyspaces/{flow.name}/value", content, key=key)
    flow.open("mended")
    flow.api("POST", "/v2/deadletters/redrive", function=flow.name)
    assert json.loads(flow.data(1)[0]) == [1, 11, ["a"], 150]
    expected = {"copy": 1, "flag": "lowered", "lock": 1, "status": "done", "failures": 1}
    assert {key: value(flow, key) for key in expected} == expected
    assert (value(flow, "list"), flow.journal()) == ([], ["grow"])


def test_the_items_of_a_batch_count_once_when_it_is_split(flow):
    body = """
        batch = request.get_json()
        try:
            if len(batch) > 1:
                state.add("nobody")
        except state.StateError as error:
            note(str(error))
        for item in state.each(batch):
            state.add("sum", int(item["data"]))
        return "", 500 if len(batch) > 1 else 200
    """
    flow.function("\n        " + SDK + body, "--state")
    flow.trigger("--batch-size", "4", "--batch-window", "10s").retry_quickly()
    flow.publish_lines([1, 10, 100, 1000])
    assert "state.each" in flow.journal(1)[0]
    assert value(flow.settled(), "sum") == 1111


def test_async_calls_and_named_scopes_count_once(flow):
    body = """
        for _ in range(2):
            with state.scope("step " + text()):
                state.add("steps")
        note(state.add("calls"))
        return "", 500 if request.headers.get("X-Fission-Invocation-Attempt") == "1" else 200
    """
    flow.function("\n        " + SDK + body, "--state")
    url = f"{flow.platform.internal}/fission-function/{flow.name}"
    assert http(url, "POST", b"a", {"X-Fission-Invoke-Mode": "async"})[0] == 202
    assert flow.journal(2) == [1, 1]
    flow.call("a"), flow.call("b")
    assert (value(flow, "steps"), value(flow, "calls")) == (2, 3)


def test_a_frozen_routers_call_and_its_repeat_count_once(flow):
    body = """
        port = int(request.headers["X-Fissile-Publish-Url"].split(":")[2].split("/")[0])
        first = not is_open("frozen")
        note("began", port)
        wait_for("thawed" if first else "frozen")
        note("added", state.add("n"))
    """
    flow.function("\n        " + SDK + body, "--state").trigger().publish("a")
    [[_, port]] = flow.journal(1)
    routers = (psutil.Process(flow.platform.pids()[f"router-{n}"]) for n in (0, 1))
    [router] = [it for it in routers if port in {c.laddr.port for c in it.net_connections("tcp")}]
    router.suspend()
    try:
        flow.open("frozen")
        assert flow.journal(3)[2] == ["added", 1]
        flow.api("PUT", f"/v2/keyspaces/{flow.name}/value", b"5", key="n")
    finally:
        router.resume()
    flow.open("thawed")
    assert (flow.journal(4)[3], value(flow, "n")) == (["added", 1], 5)


def test_hot_keys_count_exactly_through_kills(flow):
    body = """
        total = state.add("hot")
        state.add(f"of/{int(text()) % 7}")
        if int(text()) % 10 == 0:
            state.update("tenth", lambda old: old + [int(text())], [])
        note(int(text()), total)
    """
    platform, count = flow.platform, 1400
    flow.function("\n        " + SDK + body, "--state", "--concurrency", "6")
    flow.trigger("--maxretries", "50").retry_quickly().publish_lines(range(count))
    for turn, victim in enumerate(("router-0", "instance", "nats", "router-1"), 1):
        flow.journal(100 * turn)
        if victim == "instance":
            os.kill(platform.instance_pids(flow.name)[0], signal.SIGKILL)
        else:
            platform.kill(victim)
    platform.wait_ready()
    runs = {tuple(each) for each in flow.settled().journal()}
    assert sorted(total for _, total in runs) == list(range(1, count + 1))
    assert value(flow, "hot") == count
    assert [value(flow, f"of/{n}") for n in range(7)] == [count // 7] * 7
    assert sorted(value(flow, "tenth")) == list(range(0, count, 10))


@pytest.mark.parametrize("source", ["header", "queryparam"])
def test_sticky_calls_of_one_key_meet_in_one_instance(flow, source):
    flags = ("--executortype", "newdeploy", "--minscale", "3")
    flags += ("--state-sticky-source", source, "--state-sticky-name", "user")
    flow.function("return str(os.getpid())", *flags)
    url = f"{flow.platform.internal}/fission-function/{flow.name}"

    def instance(user):
        if source == "header":
            return http(url, headers={"USER": user})[1]
        return http(f"{url}?page=1&user={user}")[1]

    def owners():
        return [instance(f"u{n}") for n in range(40)]

    eventually(lambda: len(set(owners())) == 3)
    first = owners()
    again = [instance(f"u{n}") for n in reversed(range(40))][::-1]
    # A call moves on if its instance is slow to start it. By chance, a third would agree.
    assert sum(a == b for a, b in zip(first, again, strict=True)) >= 30


SCRIPT = """#!/bin/sh
field() { sed "s/.*\\"$1\\":\\"\\([^\\"]*\\)\\".*/\\1/" "$FISSION_STATE_TOKEN_PATH"; }
curl -s --noproxy '*' -X POST "$FISSION_STATE_URL/v1/state/n/add" \\
  -H "Authorization: Bearer $(field token)" -H "X-Fission-State-Namespace: $(field namespace)" \\
  -H "X-Fission-State-Keyspace: $(field keyspace)"
"""
MODULE = """(module
  (import "fissile" "state" (func $state (param i32 i32 i32 i32 i32 i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\\40\\00\\00\\00") (data (i32.const 16) "POST/n/add1")
  (func (export "_start")
    (drop (call $state (i32.const 16) (i32.const 4) (i32.const 20) (i32.const 6) (i32.const 26)
      (i32.const 1) (i32.const 64) (i32.const 200) (i32.const 4)))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))
"""


@pytest.mark.parametrize(
    ("runtime", "file", "code"), [("binary", "n.sh", SCRIPT), ("wasm", "n.wat", MODULE)], ids="bw"
)
def test_other_runtimes_reach_their_state(flow, runtime, file, code):
    (flow.folder / file).write_text(code)
    cli = flow.platform.cli
    cli("env", "create", "--name", runtime, "--runtime", runtime)
    cli("fn", "create", flow.name, "--env", runtime, "--code", flow.folder / file, "--state")
    assert [flow.call(), flow.call()] == [(200, "1"), (200, "2")]


APP = """
import os
from fissile_sdk import App, Steps, state

app = App("once")
numbers = app.topic("once.numbers", int)


def fails_once(name):
    path = os.path.join({folder!r}, name)
    if not os.path.exists(path):
        open(path, "w").close()
        raise RuntimeError(name)


@app.startup
def count_start():
    state.set("started", True)


@app.function()
def charge(cents: int) -> int:
    return state.add("charged", cents)


@app.on(numbers, batch=2)
def tally(batch: list[int]) -> None:
    batch.sort(reverse=True)
    for number in state.each(batch):
        state.add("sum", number)
    if len(batch) > 1:
        raise RuntimeError("split it")


@app.on(app.topic("once.orders", int))
def order(cents: int) -> None:
    totals = [charge.call(cents), charge.call(cents)]
    fails_once("order")
    state.set("totals", totals)


@app.function()
def ship(count: int) -> int:
    total = state.add("shipped", count)
    fails_once("ship")
    return total


def reserve() -> int:
    total = state.add("reserved")
    fails_once("reserve")
    return total


@app.workflow()
def fulfil(step: Steps, count: int) -> list[int]:
    reserved = [step.run("reserve", reserve, retries=1) for _ in range(2)]
    return [*reserved, step.call("ship", ship, count)]
"""


def test_an_apps_batches_calls_and_steps_count_once(flow):
    (file := flow.folder / "once.py").write_text(APP.format(folder=str(flow.folder)))
    cli, flow.name = flow.platform.cli, "once"
    cli("deploy", file)
    flow.publish(5, "once.orders")
    flow.api("POST", "/v2/topics/once.numbers/lines", b"1\n10\n100\n1000")
    done = cli("workflow", "run", "--name", "once-fulfil", "--input", "3", "--wait")
    assert json.loads(done.stdout) == [1, 2, 3]

    def settled():
        lanes = json.loads(flow.api("GET", "/v2/activity", kind="topic"))
        return not any(it["backlog"] for it in lanes if it["name"].startswith("once"))

    eventually(settled, 60)
    expected = {"started": True, "sum": 1111, "charged": 10, "totals": [5, 10], "shipped": 3}
    assert {key: value(flow, key) for key in expected} == expected
