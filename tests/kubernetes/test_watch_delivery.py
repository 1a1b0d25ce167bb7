"""From a change on a real API server to a function, under `fissile up --kubeconfig`."""

import asyncio
import json
import os
import random
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from fissile.kube.kinds import PODS, SERVICE_ACCOUNTS
from tests.kubernetes.watching import line, space
from tests.support.flow import Flow
from tests.support.forked_cli import ForkingPlatform
from tests.support.waiting import eventually, until

__all__ = ["space"]

EXAMPLE = Path(__file__).parents[2] / "examples" / "pod-crash"


@pytest.fixture(scope="module")
def platform(control_plane, nats_program, tmp_path_factory):
    flags = ("--nats-server", nats_program, "--kubeconfig", str(control_plane.kubeconfig))
    with ForkingPlatform(tmp_path_factory.mktemp("platform"), *flags) as platform:
        yield platform


@pytest.fixture
def flow(platform, space):
    platform.env["FISSION_DEFAULT_NAMESPACE"] = space.name
    return Flow(platform, space.name)


def watch(flow, body, *flags):
    flow.platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    flow.function(body)
    ours = ("--type", "configmap", "-l", "ours=yes")
    flow.platform.cli("watch", "create", "maps", "--function", flow.name, *ours, *flags)


async def test_a_function_gets_fissions_call_with_all_of_a_lane(flow, space):
    cli = flow.platform.cli
    body = """
        data = request.get_json()["data"]
        note(dict(request.headers), request.get_json())
        return ("no", 500) if data["n"] == "bad" else data["n"]
    """
    long = "x" * 30_000
    await space.add("a", long)
    outputs = ("--resptopic", flow.output, "--errortopic", flow.errors)
    retries = ("--maxretries", 1, "--backoff-base", "10ms")
    watch(flow, body, "--changed", "data.n", "--filter", 'data.data.n != "x"', *outputs, *retries)
    cli("watch", "pause", "maps")
    for number in ("bad", "x", "good"):
        await space.set("a", number)

    def listed():
        return json.loads(cli("watch", "list", "-o", "json").stdout)[0]["status"]["activity"]

    await until(lambda: listed()["backlog"] == 3)
    assert listed()["waiting"] == "paused"
    cli("watch", "resume", "maps")
    assert flow.data(1) == ["good"]
    assert json.loads(flow.data(1, flow.errors)[0])["data"] == {"n": "bad"}
    calls = flow.journal(3)
    assert [body["data"]["n"] for _, body in calls] == ["bad", "bad", "good"]
    headers, body = calls[0]
    assert (body["apiVersion"], body["kind"]) == ("v1", "ConfigMap")
    assert headers["Content-Type"] == "application/json"
    assert headers["X-Kubernetes-Event-Type"] == "MODIFIED"
    assert headers["X-Kubernetes-Object-Type"] == "ConfigMap"
    assert json.loads(headers["X-Kubernetes-Former-Value"]) == long

    row = cli("watch", "list").stdout.splitlines()[1].split()
    assert row == ["maps", space.name, "configmap", "ours=yes", flow.name, "True"]
    cli("fn", "dlq", "redrive", "--trigger", "maps")
    assert flow.journal(4)[3][1]["data"]["n"] == "bad"
    cli("watch", "update", "maps", "--type", "confgmap")
    cli("watch", "wait", "maps", "--for", "condition=Ready=False")
    assert "did you mean 'configmap'?" in cli("watch", "get", "maps").stdout
    cli("watch", "delete", "maps")


async def test_a_watch_debounces_each_object_by_itself(flow, space):
    cli = flow.platform.cli
    watch(flow, 'note(request.get_json()["data"]["n"])', "--debounce", "1h")
    cli("watch", "wait", "maps", "--for", "condition=Ready")
    for name in "ab":
        await space.add(name)
        await space.set(name, 1)

    def waiting():
        found = json.loads(cli("watch", "list", "-o", "json").stdout)[0]["status"]["activity"]
        return found["backlog"], found["debounced"]

    await until(lambda: waiting() == (2, 2))
    cli("watch", "update", "maps", "--debounce", "1s")
    for name in "ab":
        await space.set(name, f"last of {name}")
    await until(lambda: waiting() == (0, 0) and len(flow.journal()) >= 2)
    assert sorted(flow.journal()) == ["last of a", "last of b"]
    cli("watch", "delete", "maps")


async def test_the_example_tells_of_each_crash_once(flow, space):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = flow.platform.env | {"PATH": path}
    subprocess.run([EXAMPLE / "deploy.sh"], env=environment, check=True)  # noqa: ASYNC221
    await until(lambda: space.kube.find(SERVICE_ACCOUNTS, space.name, "default"))
    containers = [{"name": name, "image": "none"} for name in ("app", "proxy")]
    spec = {"containers": containers, "schedulerName": "none"}
    await space.kube.create(PODS, space.name, {"metadata": {"name": "shop"}, "spec": spec})

    def ended(run, code):
        return {"terminated": {"exitCode": code, "containerID": f"test://{run}"}}

    running, waiting = {"running": {}}, {"waiting": {"reason": "CrashLoopBackOff"}}
    statuses = {
        each["name"]: each | {"imageID": "", "ready": False, "restartCount": 0, "state": running}
        for each in containers
    }
    # The steps that a kubelet reports. It may skip the first of a crash's three.
    for name, state, last, restarts in [
        ("app", running, {}, 0),
        ("app", ended(1, 1), {}, 0),
        ("app", waiting, ended(1, 1), 0),
        ("app", running, ended(1, 1), 1),
        ("app", running, ended(2, 1), 2),
        ("app", running, ended(3, 0), 3),
        ("proxy", ended(4, 137), {}, 0),
    ]:
        statuses[name] |= {"state": state, "lastState": last, "restartCount": restarts}
        patch = {"status": {"containerStatuses": list(statuses.values())}}
        await space.kube.patch(PODS, space.name, "shop", patch, "status")
    told = ["app exited with 1", "app exited with 1", "proxy exited with 137"]
    assert flow.data(3, "pod.crashes") == [f"{space.name}/shop: {it} (Error)" for it in told]


class Churn:
    """Makes changes to 50 objects, and keeps its own record of them."""

    def __init__(self, space):
        self.made = []
        self.state = {}
        self._space = space
        self._random = random.Random(6)

    async def make(self, count):
        for _ in range(count):
            number = len(self.made)
            name = f"o{number if number < 50 else self._random.randrange(50)}"
            if name not in self.state:
                await self._space.add(name, number)
                self.state[name] = (number, number)
                self.made.append(f"ADDED {name} {number}")
            elif self._random.random() < 0.15:
                await self._space.remove(name)
                self.made.append(f"DELETED {name} {self.state.pop(name)[1]}")
            else:
                await self._space.set(name, number)
                self.state[name] = (self.state[name][0], number)
                self.made.append(f"MODIFIED {name} {number}")


def difference(before, after):
    """An object's state is the change that made it, and its latest change."""
    for name in sorted({*before, *after}):
        old, new = before.get(name), after.get(name)
        if old and new and old[0] == new[0]:
            if old != new:
                yield f"MODIFIED {name} {new[1]}"
            continue
        if old:
            yield f"DELETED {name} {old[1]}"
        if new:
            yield f"ADDED {name} {new[1]}"


def by_object(lines):
    found = defaultdict(list)
    for each in lines:
        found[each.split()[1]].append(each)
    return found


@pytest.mark.timeout(400)
async def test_500_changes_through_kills_and_a_compaction(flow, space, own_control_plane):
    platform, churn = flow.platform, Churn(space)
    body = """
        headers = request.headers
        note(headers["X-Fission-Invocation-Id"], headers["X-Kubernetes-Event-Type"], request.json)
    """
    watch(flow, body)

    def check(expected):
        def delivered():
            # A lane may run an event again. An event that was stored twice has two ids.
            calls = {invocation: line(*call) for invocation, *call in flow.journal()}
            return len(calls) >= len(expected) and calls.values()

        assert by_object(eventually(delivered, timeout=90)) == by_object(expected)

    def freeze():
        os.kill(platform.pids()["kubewatcher"], signal.SIGSTOP)

    # Killed in full flow, and changes go on while it is down.
    await churn.make(120)
    platform.kill("kubewatcher")
    await churn.make(80)
    platform.wait_ready()
    check(churn.made)

    # The API server comes back with no history from before, and changes come before we do.
    freeze()
    await space.add("unwatched", labels={"ours": "no"})
    await asyncio.to_thread(own_control_plane.restart_api_server)
    await churn.make(100)
    os.kill(platform.pids()["kubewatcher"], signal.SIGCONT)
    check(churn.made)

    # These changes are in no history by the time that anyone asks.
    freeze()
    expected, before = churn.made.copy(), churn.state.copy()
    await churn.make(100)
    own_control_plane.compact()
    await asyncio.to_thread(own_control_plane.restart_api_server)
    platform.kill("kubewatcher")
    net = list(difference(before, churn.state))
    assert {each.split()[0] for each in net} == {"ADDED", "MODIFIED", "DELETED"}
    assert any(churn.state.get(name) == state for name, state in before.items())
    check(expected + net)

    await churn.make(100)
    assert len(churn.made) == 500
    check(expected + net + churn.made[400:])
