"""The installed chart while pods log, fail, die and are replaced."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from tests.kubernetes.installed.support import component, logged, names, repeating
from tests.support.kubernetes.installation import is_ready
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(400)

POOL_SIZE = 3
PRINTER = """
from flask import request
def main():
    for n in range(400):
        print(request.args["word"], n, "x" * 200)
    return "printed"
"""


def test_logs_are_whole_through_rotation_and_a_new_logger_and_outlive_the_pod(with_python):
    """Each call fills the test node's log files more than twice."""
    fissile, expected = with_python, []
    fissile.deploy("printer", PRINTER)

    def say(word):
        assert fissile.call(f"/printer?word={word}") == (200, "printed")
        expected.extend(f"{word} {n} {'x' * 200}" for n in range(400))

    def all_arrive():
        eventually(lambda: len(logged(fissile, "printer")) >= len(expected), 90)

    say("first")
    all_arrive()
    (logger,) = names(component(fissile, "logger"))
    fissile.cluster.kubectl("delete", "--namespace=fission", f"pod/{logger}", "--force")
    say("second")
    all_arrive()
    (pod,) = json.loads(fissile.cli("fn", "pods", "printer", "--output=json").stdout)
    (running,) = names(fissile.pods("fission-function", "functionName=printer"))
    assert f" fission-function/{running}\n" in fissile.cli("fn", "pods", "printer").stdout
    assert len(logged(fissile, "printer", f"--pod={running}")) == len(expected)
    fissile.cli("fn", "delete", "printer")
    eventually(lambda: not fissile.pods("fission-function", "functionName=printer"), 90)

    lines = logged(fissile, "printer", f"--pod={pod['id']}")
    assert [line["text"] for line in lines] == expected
    assert logged(fissile, "printer", f"--request-id={lines[-1]['request_id']}") == lines[400:]


def test_an_image_that_cannot_be_pulled_is_named_by_the_cli_and_in_the_status(fissile):
    fissile.cli("env", "delete", "--name=building", "--force")
    fissile.cli("env", "create", "--name=lost", "--image=localhost/lost:1", "--poolsize=1")
    fissile.deploy("lost", "def main(): pass", "--env=lost")
    failure = fissile.cli("function", "test", "--name=lost", check=False)
    assert failure.returncode
    assert "localhost/lost:1" in failure.stdout + failure.stderr
    eventually(lambda: "localhost/lost:1" in str(fissile.cluster.get("environment/lost")["status"]))
    fissile.cli("env", "delete", "--name=lost", "--force")


def test_a_watch_trigger_hears_of_a_new_object(with_python):
    fissile = with_python
    code = "from flask import request\ndef main(): return request.json['metadata']['name']"
    fissile.deploy("namer", code)
    watch = "--name=services", "--function=namer", "--type=service", "--start=now"
    fissile.cli("watch", "create", *watch, "--resptopic=seen")
    fissile.cluster.kubectl("create", "service", "clusterip", "watched", "--clusterip=None")
    seen = fissile.cli("topic", "read", "seen", "--from-start", "--count=1", "--timeout=90s")
    assert seen.stdout == "watched\n"
    fissile.cli("watch", "delete", "--name=services")
    fissile.cluster.kubectl("delete", "service", "watched")


BURST = """
import socket, time

def main():
    time.sleep(0.2)
    return "NAME " + socket.gethostname()
"""


def test_the_executor_killed_during_a_burst_leaks_no_pod_and_gives_none_twice(with_python):
    fissile = with_python
    functions = [f"burst{number}" for number in range(4)]
    for name in functions:
        fissile.deploy(name, BURST.replace("NAME", name), "--concurrency=2")
    (executor,) = names(component(fissile, "executor"))
    before = names(fissile.pods("fission-function", "fissile.io/state=claimed"))
    served = set()

    def claimed():
        return names(fissile.pods("fission-function", "fissile.io/state=claimed")) - before

    def call(name):
        status, text = fissile.call(f"/{name}")
        assert (status, text.split()[0]) == (200, name), text
        served.add((name, text.split()[1]))

    # Eight pods are wanted of a pool of three, so most are still owed at the first answer.
    with repeating(*(partial(call, name) for name in functions * 3)):
        eventually(lambda: served, 90)
        fissile.cluster.kubectl("delete", "--namespace=fission", "pod", executor, "--force")
        eventually(lambda: len(served) >= 8, 150)
    pods = [pod for _, pod in served]
    assert len(pods) == len(set(pods))

    for name in functions:
        fissile.cli("function", "delete", f"--name={name}")
    eventually(lambda: not claimed(), 90)
    pool = "fission-function", "fissile.io/state=warm,environmentName=python"
    eventually(lambda: list(map(is_ready, fissile.pods(*pool))) == [True] * POOL_SIZE, 90)


def test_replacing_every_pod_under_load_fails_no_call_and_loses_no_event(with_python):
    fissile = with_python
    relay = "from flask import request\nimport fissile_sdk\n"
    relay += "def main(): fissile_sdk.publish('load.in', request.args['n']); return 'sent'"
    fissile.deploy("relay", relay, "--publishes=load.in", "--concurrency=2")
    echo = "from flask import request\ndef main(): return request.get_data()"
    fissile.deploy("echo", echo, "--concurrency=1")
    topics = "--topic=load.in", "--resptopic=load.out"
    fissile.cli("mqt", "create", "--name=echo", "--function=echo", *topics)
    accepted = []

    def send(connection, name):
        event = f"{name}{len(accepted)}"
        connection.request("GET", f"/relay?n={event}")
        answer = connection.getresponse()
        assert (answer.status, answer.read()) == (200, b"sent")
        accepted.append(event)

    def on_a_new_connection():
        with closing(fissile.connect()) as connection:
            send(connection, "new")

    before = names(fissile.pods("fission"))
    with (
        closing(fissile.connect()) as kept,
        repeating(lambda: send(kept, "kept"), on_a_new_connection),
    ):
        eventually(lambda: len(accepted) > 10, 90)
        fissile.upgrade("images.tag=next")
        so_far = len(accepted)
        eventually(lambda: len(accepted) > so_far + 10)
    assert before & names(fissile.pods("fission")) == {"nats-0"}

    # This also shows that the token has survived.
    def missing():
        delivered = fissile.cli("topic", "read", "load.out", "--from-start").stdout.split()
        return set(accepted) - set(delivered)

    eventually(lambda: not missing(), 90)


@pytest.mark.parametrize("executor", ["poolmgr", "newdeploy"])
def test_out_of_memory_is_in_the_call_the_log_and_the_status(fissile, executor):
    name, said = f"hog-{executor}", "ran out of memory (its limit is 200 MiB; raise --maxmemory)"
    (fissile.folder / "hog.py").write_text(
        "import time\ndef main():\n    held = b'x' * (250 << 20)\n    time.sleep(60)\n"
    )
    limit = "--maxmemory=200"
    of_pool, own = ([limit], []) if executor == "poolmgr" else ([], [limit])
    fissile.cli("env", "create", name, "--image=fission/python-env", "--poolsize=0", *of_pool)
    code = f"--env={name}", "--code=hog.py", f"--executortype={executor}"
    fissile.cli("fn", "create", name, *code, *own, "--concurrency=1" if of_pool else "--maxscale=1")

    # The second breaks with the first, or finds the instance dead before the kubelet has said why.
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(fissile.cli, "fn", "test", name, check=False) for _ in range(2)]
    assert [said in call.result().stderr for call in calls] == [True, True]
    eventually(lambda: fissile.cli("fn", "logs", name, check=False).stdout.count(said) in (1, 2))
    path = '{.status.conditions[?(@.type=="WithinMemory")].message}'
    status = "get", f"functions.fission.io/{name}", f"--output=jsonpath={path}"
    eventually(lambda: said in fissile.cluster.kubectl(*status))
    fissile.cli("fn", "delete", name)
    fissile.cli("env", "delete", name)
