"""What every runtime does. docs/reference/runtimes.md says how to run this against your own."""

import http.client
import json
import os
import random
import select
import shlex
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import psutil
import pytest

from fissile.client.logs import read_logs
from fissile.executor.backends.process.launcher import ORDER
from fissile.executor.backends.process.runtimes import runtime_for
from fissile.executor.backends.protocol import Template
from fissile.supervisor.sweep import alive
from tests.conformance.workshop import PATIENCE, ROOT
from tests.runtime.wire import Wire, request
from tests.support.waiting import eventually

PROBES = ROOT / "tests/conformance/probes"


@dataclass
class Subject:
    name: str
    probe: str
    how: str = "--code"
    command: tuple = ()
    sets_status: bool = True
    # What a failed call shows to the function's owner alone.
    trace: str = ""
    # Stands in for the probe where a runtime, by itself, would take seconds to compile that.
    light_probe: str = ""
    package: str = ""


SUBJECTS = [
    Subject("python", "flask_style.py", trace='"flask_style.py", line'),
    Subject("python-fastapi", "fastapi_style.py", trace='"fastapi_style.py", line'),
    Subject("node", "node.js", trace="(node.js:13:"),
    Subject("go", "handler.go", "--src", trace="(handler.go:30)"),
    Subject("binary", "script.sh", sets_status=False),
    Subject("wasm", "wasi.go", "--src", light_probe="nap.wat"),
    Subject("perl", "perl.pl", command=("perl", str(ROOT / "examples/languages/perl/server.pl"))),
]
if own := os.environ.get("CONFORMANCE_COMMAND"):
    code = os.path.abspath(os.environ["CONFORMANCE_PROBE"])  # noqa: PTH100
    SUBJECTS = [Subject("own", code, command=tuple(shlex.split(own)))]
# The other runtimes that announce calls share Python's server, which tests/runtime covers.
OWN_SERVERS = [subject for subject in SUBJECTS if subject.name in ("node", "go")]


@pytest.fixture(scope="module")
def vault(shop):
    shop.cli("secret", "create", "--name", "vault", "--from-literal", "key=sesame")
    return "vault"


@pytest.fixture(scope="module", params=SUBJECTS, ids=lambda subject: subject.name)
def subject(request, shop, vault):
    return deployed(shop, vault, request.param)


def deployed(shop, vault, subject):
    if subject.package:
        return subject
    name = subject.name
    if subject.command:
        shop.environment(name, "--runtime-command", shlex.join(subject.command))
    flags = ("--secret", vault, "--env-var", "COLOUR=teal", "--publishes", f"{name}.fan")
    flags += ("--url", f"/{name}", "--method", "POST", "--idletimeout", "3600")
    subject.package = shop.deploy(name, name, subject.how, PROBES / subject.probe, *flags)
    # The first call installs the runtime.
    assert shop.call(name, b"ready").body == b"ready"
    return subject


@pytest.fixture
def probe(shop, subject):
    return partial(probing, shop, subject)


def probing(shop, subject, action, body=b"", headers=None, **options):
    return shop.call(subject.name, body, {"X-Probe": action, **(headers or {})}, **options)


def ask(address, method, path, body=b"", headers=None):
    with closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request(method, path, body, headers or {})
        answer = connection.getresponse()
        return answer.status, answer.read()


def first_event(shop, topic):
    with shop.client.topics.read(topic, start="start", count=1, follow=True, timeout=60) as reading:
        return next(reading.events)


def test_bodies_arrive_and_return_unchanged(probe):
    large = random.Random(1).randbytes(900_000)
    for body in (b"", "größe 大".encode(), bytes(range(256)), large):
        reply = probe("echo", body, {"Content-Type": "application/octet-stream"})
        assert (reply.status, reply.body) == (200, body)


def test_a_chunked_body_arrives_whole(shop, subject):
    parts = [b"a" * 100_000, b"b" * 200_000, b"c"]
    router = urlsplit(shop.platform.router).netloc
    assert ask(router, "POST", f"/{subject.name}", iter(parts)) == (200, b"".join(parts))


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "PATCH", "DELETE"])
def test_method_path_query_and_headers_arrive(probe, method):
    note = "$(a) 'b' \"c\"; d"
    reply = probe("request", headers={"X-Note": note}, method=method, subpath="a/b?c=d%20e")
    assert reply.text == f"{method} /a/b?c=d%20e {note}"


def test_a_route_parameter_with_an_underscore_arrives_and_cannot_be_forged(shop, subject):
    shop.route(subject.name, f"--url=/{subject.name}/{{user_id}}")
    headers = {
        "X-Probe": "parameter",
        "X-Fission-Params-User_id": "a",
        "X_Fission_Params_User_Id": "b",
    }
    router = urlsplit(shop.platform.router).netloc
    assert ask(router, "GET", f"/{subject.name}/7", headers=headers) == (200, b"7")


@pytest.mark.parametrize(("method", "path"), [("GET", "healthz"), ("POST", "v2/specialize")])
def test_the_runtimes_own_paths_become_the_functions(probe, method, path):
    reply = probe("request", headers={"X-Note": "n"}, method=method, subpath=f"{path}?a")
    assert reply.text == f"{method} /{path}?a n"


def test_the_function_sets_status_and_headers_if_its_language_can(probe, subject):
    reply = probe("teapot")
    expected = (418, "brown", b"tea") if subject.sets_status else (200, None, b"")
    assert (reply.status, reply.header("X-Pot") or None, reply.body) == expected


def test_a_failure_is_logged_costs_one_call_and_is_explained_only_to_the_owner(
    shop, subject, probe
):
    instances = set(shop.platform.instance_pids(subject.name))
    router = urlsplit(shop.platform.router).netloc
    forged = {"X-Probe": "fail", "X-Fissile-Debug": "1"}
    status, public = ask(router, "POST", f"/{subject.name}", headers=forged)
    assert status == 500
    assert b"probe failed" not in public
    eventually(lambda: "probe failed" in shop.log(subject.name))
    assert subject.trace in probe("fail").text
    assert probe("echo", b"next").body == b"next"
    assert instances <= set(shop.platform.instance_pids(subject.name))


def test_output_reaches_the_log(shop, subject, probe):
    probe("log", "línea uno".encode())
    eventually(lambda: "línea uno\n" in shop.log(subject.name))


def test_each_line_that_a_call_prints_is_filed_under_its_id(shop, subject, probe):
    trace, request_id = "ab" * 16, f"call-of-{subject.name}"
    headers = {"X-Fission-Request-ID": request_id, "traceparent": f"00-{trace}-{'cd' * 8}-01"}
    probe("log", b"one\n\x1e[forged] two", headers)
    probe("log", b"of the next call")

    def logged(**filters):
        with read_logs(shop.client, function=subject.name, **filters) as lines:
            return [(line["text"], line["trace_id"]) for line in lines]

    eventually(lambda: logged(grep="of the next call") and logged(grep="two"))
    # A runtime of one's own need not mark its lines.
    marked = [] if subject.command else [("one", trace), ("\\x1e[forged] two", trace)]
    assert logged(request_id=request_id) == marked


def test_secrets_and_variables_are_there(probe):
    assert probe("secret").text == "sesame teal"


def test_an_event_calls_it_and_its_answer_is_published(shop, subject):
    name = subject.name
    topics = ("--topic", f"{name}.in", "--resptopic", f"{name}.out")
    shop.cli("mqt", "create", "--name", name, "--function", name, *topics)
    shop.client.topics.publish(f"{name}.in", b"an event", headers=[("Content-Type", "text/plain")])
    assert first_event(shop, f"{name}.out")["data"] == "an event"


def test_it_publishes_to_a_topic_that_it_declares(shop, subject, probe):
    assert probe("publish", f"{subject.name}.fan".encode()).status == 200
    assert first_event(shop, f"{subject.name}.fan")["data"] == "fanned"


def test_a_call_that_never_ends_times_out_alone_and_leaves_no_process(shop, vault):
    subjects = [deployed(shop, vault, subject) for subject in SUBJECTS]
    # Side by side, since each spends its time on waiting.
    with ThreadPoolExecutor(len(subjects)) as threads:
        list(threads.map(partial(outlast_a_timeout, shop), subjects))


def outlast_a_timeout(shop, subject):
    probe = partial(probing, shop, subject)

    def set_timeout(seconds):
        shop.client.patch("Function", subject.name, {"spec": {"functionTimeout": seconds}})

    probe("echo")
    families = [[psutil.Process(pid)] for pid in shop.platform.instance_pids(subject.name)]
    set_timeout(2)
    with ThreadPoolExecutor(1) as thread:
        stuck = thread.submit(probe, "sleep", b"600")
        eventually(lambda: "asleep" in shop.log(subject.name))
        for family in families:
            with suppress(psutil.NoSuchProcess):
                family += family[0].children(recursive=True)
        assert probe("echo", b"meanwhile").body == b"meanwhile"
        assert stuck.result().status == 504, subject.name
    set_timeout(60)
    eventually(lambda: any(not any(map(alive, family)) for family in families))
    assert probe("echo", b"after").body == b"after"


def command_alone(subject):
    if subject.command:
        return subject.command
    runtime = runtime_for(Template("", subject.name))
    launch = runtime.variables.get(ORDER)
    return json.loads(launch)[1:] if launch else [sys.executable, runtime.server]


def save_code(shop, subject, path):
    if subject.light_probe:
        path.write_bytes((PROBES / subject.light_probe).read_bytes())
    else:
        path.write_bytes(b"".join(shop.client.code(subject.package, "deployment")))


@pytest.mark.parametrize("extension", [{}, {"fissile": {"requestsPerPod": 1}}], ids=["plain", "1"])
def test_by_itself_it_serves_fissions_contract_on_a_port(shop, subject, tmp_path, extension):
    code, log = tmp_path / "deployarchive", tmp_path / "log"
    save_code(shop, subject, code)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"127.0.0.1:{port}"
    variables = {"RUNTIME_HOST": "127.0.0.1", "RUNTIME_PORT": port, "USERFUNCVOL": tmp_path}
    key = tmp_path / "key"
    keyed = bool(extension) and not subject.command
    variables |= {"RUNTIME_KEY_FILE": key} if keyed else {}
    variables = os.environ | {name: str(value) for name, value in variables.items()}

    def healthy():
        with suppress(ConnectionError):
            return ask(address, "GET", "/healthz")[0] == 200

    def specialize(path):
        order = {"filepath": str(path), "functionName": "", **extension}
        headers = {"Content-Type": "application/json"}
        return ask(address, "POST", "/v2/specialize", json.dumps(order), headers)[0]

    with log.open("w") as output:
        server = subprocess.Popen(command_alone(subject), env=variables, stderr=output)
    try:
        eventually(healthy, 60)
        assert ask(address, "GET", "/")[0] == 500
        if keyed:
            assert specialize(code) == 403
            extension = {"fissile": extension["fissile"] | {"key": key.read_text()}}
        assert specialize(tmp_path / "nothing") >= 400
        assert specialize(code) < 300
        assert ask(address, "POST", "/", b"plain") == (200, b"plain")
        if extension:
            nap = (address, "POST", "/", b"0.05", {"X-Probe": "sleep"})
            with ThreadPoolExecutor(3) as threads:
                assert {status for status, _ in threads.map(lambda _: ask(*nap), range(3))} == {200}
            steps = [line for line in log.read_text().split("\n") if line in ("asleep", "awake")]
            assert steps == ["asleep", "awake"] * 3
        server.terminate()
        server.wait(30)
    finally:
        server.kill()
        server.wait()


@pytest.fixture(params=OWN_SERVERS, ids=lambda subject: subject.name)
def announcer(request, shop, vault):
    return deployed(shop, vault, request.param)


def occupy(address):
    """Does as another router: its call holds the instance until its body is ended."""
    wire = Wire(address)
    wire.send(request("/", "POST", headers={"Transfer-Encoding": "chunked"}, start_by=0))
    assert wire.reply().status == 102
    return wire


def test_calls_are_announced_in_turn_and_none_starts_late_or_for_a_router_that_left(
    shop, announcer, tmp_path
):
    code, log = tmp_path / "code", tmp_path / "log"
    save_code(shop, announcer, code)
    order = {"filepath": str(code), "fissile": {"requestsPerPod": 1, "exclusive": True}}

    def logging(text, start_by):
        return request("/", "POST", text, {"X-Probe": "log"}, start_by)

    with ExitStack() as stack:
        address = f"{stack.enter_context(TemporaryDirectory(dir='/tmp'))}/socket"
        variables = os.environ | {"RUNTIME_SOCKET": address}
        output = stack.enter_context(log.open("w"))
        server = stack.enter_context(
            subprocess.Popen(command_alone(announcer), env=variables, stderr=output)
        )
        stack.callback(server.kill)

        def connect():
            with suppress(OSError):
                return stack.enter_context(closing(Wire(address)))

        loading = eventually(connect, 60)
        assert loading.call("/v2/specialize", "POST", json.dumps(order).encode()).status < 300
        holder, gone, wire = stack.enter_context(closing(occupy(address))), connect(), connect()
        gone.send(logging(b"abandoned", 0))
        gone.close()
        soon = time.monotonic() + 0.05
        calls = [(b"late", soon), (b"unannounced", None), (b"in time", soon + 600)]
        wire.send(b"".join(logging(*call) for call in calls))
        eventually(lambda: time.monotonic() > soon)
        assert not select.select([wire.socket], [], [], 0)[0]
        holder.send(b"0\r\n\r\n")
        replies = [wire.reply() for _ in range(5)]
        assert [reply.status for reply in replies] == [102, 503, 200, 102, 200]
        assert replies[1].headers["x-fissile-declined"] == "1"
        # Far more than a server reads by itself to keep a connection.
        wire.send(logging(b"large" * 200_000, soon) + logging(b"last", 0))
        assert [wire.reply().status for _ in range(4)] == [102, 503, 102, 200]
    assert log.read_text().splitlines() == ["unannounced", "in time", "last"]


def test_a_call_behind_another_routers_gets_an_instance_of_its_own(shop, announcer):
    name = announcer.name
    shop.call(name)
    with ExitStack() as stack:
        for pod in eventually(lambda: ready_pods(shop, name)):
            stack.enter_context(closing(occupy(pod["address"].removeprefix("unix:"))))
        assert shop.call(name, b"not kept waiting", timeout=60).body == b"not kept waiting"


def ready_pods(shop, name):
    pods = shop.client.pods("Function", name)
    return all(pod["state"] == "ready" for pod in pods) and pods


def test_every_instance_is_adopted_by_the_next_executor(shop, vault):
    names = [deployed(shop, vault, subject).name for subject in SUBJECTS]
    for name in names:
        shop.call(name)
    before = shop.platform.instance_pids()
    shop.platform.kill("executor")
    shop.platform.wait_ready()
    assert [shop.call(name, b"still").body for name in names] == [b"still"] * len(names)
    assert len(before) >= len(names)
    assert set(before) <= set(shop.platform.instance_pids())
