"""Warm pods: how functions get them, and why one does not start."""

import asyncio
import json
import os

import pytest

from fissile.bus.bus import Bus, BusSettings
from fissile.kube.kinds import DEPLOYMENTS, PODS
from fissile.kube.pods import labels
from fissile.kube.pods.cache import PodCache
from fissile.kube.pods.claims import Claims, Lost
from fissile.kube.pods.manifests import PodSpecs
from fissile.kube.pods.pools import WarmPool
from fissile.kube.pods.settings import PodSettings
from fissile.kube.pods.sidecars import Sidecars
from fissile.model.resources.environment import Environment
from fissile.service.tasks import stop
from tests.controller.harness import (
    environment,
    function,
    secret,
)
from tests.kubernetes.pods.rig import (
    FOREIGN,
    NAMESPACE,
    OWNER,
    SETTINGS,
    WHO,
    constant_calls,
    ips,
    strategy,
)
from tests.support.waiting import until

HOG = """
import os, time
held = bytearray(b"x") * (50 << 20)
def main():
    began = time.thread_time()
    while time.thread_time() - began < 0.25:
        pass
    return os.environ["RUNTIME_HOST"]
"""
PARENT_OF_ORPHAN = """
import os, subprocess, time
def main():
    orphan = int(subprocess.check_output("sleep 0.1 & echo $!", shell=True))
    while os.path.exists(f"/proc/{orphan}"):
        time.sleep(0.01)
    return open("/proc/1/comm").read().strip()
"""
NEIGHBOUR = """
import glob, os, subprocess, time
def main():
    orphan = int(subprocess.check_output("true & echo $!", shell=True))
    while os.path.exists(f"/proc/{orphan}"):
        time.sleep(0.01)
    programs = {path: open(f"{path}/cmdline").read() for path in glob.glob("/proc/[0-9]*")}
    (fetcher,) = (path for path, program in programs.items() if "sidecar" in program)
    try:
        open(f"{fetcher}/environ").close()
    except PermissionError:
        return "closed"
    return "open"
"""


async def test_a_function_takes_a_warm_pod_and_gives_it_up_when_idle(rig):
    warm = await rig.warm(count=2)

    async def listed():
        return len(await rig.read("environments/python/pods")) == 2

    await until(listed)
    await rig.apply(secret("db", url="postgres://db"))
    code = """
import os
def main():
    token = os.path.exists("/var/run/secrets/kubernetes.io/serviceaccount/token")
    return [open("/secrets/pods/db/url").read(), os.environ["OWN"], os.getuid(), token]
"""
    own = [{"name": "OWN", "value": "$(x) é"}]
    await rig.deploy("first", code, secrets=[{"name": "db"}], env=own)
    assert (await rig.call("first")).json == ["postgres://db", "$(x) é", 10001, False]
    (pod,) = await rig.pods(functionName="first")
    assert ips([pod]) < ips(warm)
    assert [owner["name"] for owner in pod["metadata"]["ownerReferences"]] == [OWNER]
    assert ips([pod]).isdisjoint(ips(await rig.warm(count=2)))

    await rig.apply(function("first", secrets=[{"name": "db"}], env=own, idletimeout=1))

    async def reaped():
        return not await rig.pods(functionName="first")

    await until(reaped)


async def test_a_function_that_computes_gets_few_pods_and_their_memory_is_shown(rig):
    cores = len(os.sched_getaffinity(0))
    await rig.warm(count=2)
    await rig.deploy("hog", HOG)
    answers = await asyncio.gather(*(rig.call("hog") for _ in range(12 * cores)))
    assert {answer.status for answer in answers} == {200}
    assert 2 <= len(await rig.pods(functionName="hog")) <= 2 * cores

    async def sizes():
        shown = await rig.read("functions/hog/pods")
        return [pod["memory"] >> 20 for pod in shown if pod.get("memory")]

    assert 50 < max(await until(sizes)) < 150
    await rig.delete("functions/hog")


async def test_a_pod_reaps_orphans_and_its_function_cannot_read_the_fetcher(rig):
    await rig.deploy("neighbour", NEIGHBOUR)
    assert (await rig.call("neighbour")).text == "closed"


@pytest.mark.parametrize("container", [{}, {"command": ["python", "/app/server.py"]}])
async def test_a_runtime_that_shares_no_process_ids_has_tini_to_reap_orphans(rig, container):
    name = f"alone{len(container)}"
    alone = environment(name, poolsize=1, terminationGracePeriod=1)
    alone["spec"]["runtime"] |= {
        "container": container,
        "podspec": {"shareProcessNamespace": False},
    }
    await rig.apply(alone)
    await rig.deploy(name, PARENT_OF_ORPHAN, environment=name)
    assert (await rig.call(name)).text == "tini"
    await rig.delete(f"functions/{name}")
    await rig.delete(f"environments/{name}")


async def test_nobody_else_can_specialize_a_pod(rig):
    pod, *_ = await rig.warm()
    ip = pod["status"]["podIP"]
    request = {"filepath": "/app/fissile_runtime/sample.py", "fissile": {"key": "guess"}}
    for target in ("8000/specialize", "8888/v2/specialize", "8888/specialize"):
        async with rig.session.post(f"http://{ip}:{target}", json=request) as response:
            assert response.status == 403, target


async def test_two_executors_cannot_both_claim_a_pod(rig):
    await rig.warm()
    cache = PodCache(rig.kube, PodSettings(**SETTINGS), "function")
    watching = asyncio.create_task(cache.run())
    async with Bus.connect(BusSettings(nats_url=rig.platform.bus_url)) as bus:
        python = await bus.resources.get(Environment.key_for(NAMESPACE, "python"), Environment)
        specs = PodSpecs(cache.settings, bus.signer)
    pool = WarmPool.of(cache, python, 2, lambda name: specs.runtime(python, name, "single"))
    try:
        await cache.loaded()
        claims = [await Claims(cache, lambda: True).take(name, pool, {}) for name in "ab"]
        outcomes = await asyncio.gather(*(it.confirm() for it in claims), return_exceptions=True)
    finally:
        await stop(watching)
    assert len(ips(claim.pod for claim in claims)) == 1
    assert {type(outcome) for outcome in outcomes} == {type(None), Lost}
    # The real executor knows of neither claim, as if their maker had been killed.
    await rig.until_none(PODS, **{labels.CLAIM: claims[outcomes.index(None)].id})


async def test_a_pod_that_was_loaded_but_not_relabelled_goes_to_no_function(rig):
    taken = await rig.warm(count=2)
    async with (
        Bus.connect(BusSettings(nats_url=rig.platform.bus_url)) as bus,
        Sidecars.open(bus.signer) as sidecars,
    ):
        for pod in taken:
            order = {"claim": "killed", "url": "http://127.0.0.1:1/", "digest": "0" * 64}
            request = json.dumps(order | {"keepArchive": False}).encode()
            async with sidecars.call(pod, "POST", "/specialize", request) as response:
                assert "cannot fetch the function's code" in await response.text()
    await rig.deploy("second", WHO.format("second"))
    assert (await rig.call("second")).json["ip"] not in ips(taken)


async def test_a_pod_that_dies_or_is_deleted_is_replaced(rig):
    await rig.deploy("frail", WHO.format("frail"))
    first = (await rig.call("frail")).json["ip"]
    assert (await rig.call("frail", die=1)).status == 500

    async def given_up():
        return first not in ips(await rig.pods(functionName="frail"))

    await until(given_up)
    async with constant_calls(rig, "frail", nap=0.02) as answers:
        second = answers[0].json["ip"]
        (pod,) = [it for it in await rig.pods(functionName="frail") if ips([it]) == {second}]
        await rig.kube.delete(PODS, NAMESPACE, pod["metadata"]["name"])
        await until(lambda: answers[-1].json["ip"] != second, 60)
    await rig.delete("triggers/http/frail")
    await rig.delete("functions/frail")


async def test_an_executor_killed_in_a_burst_leaks_no_pod_and_shares_none(rig):
    names = [f"burst{number}" for number in range(4)]
    for name in ("elder", *names):
        await rig.deploy(name, WHO.format(name), concurrency=1)
    elder = (await rig.call("elder")).json
    await rig.warm(count=2)
    calls = asyncio.gather(*map(rig.call, names))

    async def under_way():
        claimed = await rig.pods(state="claimed")
        return {labels.label(pod, labels.FUNCTION) for pod in claimed} & set(names)

    await until(under_way)
    await asyncio.to_thread(rig.platform.kill, "executor")
    assert [answer.json["loaded"] for answer in await calls] == [[name] for name in names]
    assert (await rig.call("elder")).json == elder

    async def one_pod_each():
        return [len(await rig.pods(functionName=name)) for name in names] == [1] * len(names)

    await until(one_pod_each)
    for name in ("elder", *names):
        await rig.delete(f"triggers/http/{name}")
        await rig.delete(f"functions/{name}")


async def test_a_foreign_image_gets_fissions_contract(rig):
    await rig.apply(
        environment("foreign", runtime=FOREIGN),
        environment("shared", runtime=FOREIGN, allowedFunctionsPerContainer="infinite"),
    )
    await rig.deploy("alien", "any text", "foreign", entrypoint="a.b")
    await rig.deploy("needy", "x", "foreign", env=[{"name": "A", "value": "b"}])
    await rig.deploy("left", "left", "shared")
    await rig.deploy("right", "right", "shared")
    alien, needy, _ = await asyncio.gather(*map(rig.call, ("alien", "needy", "left")))
    (given,) = alien.json["loads"]
    assert (given["path"], given["code"]) == ("/v2/specialize", "any text")
    assert given["request"].pop("FunctionMetadata")["name"] == "alien"
    assert given["request"] == {
        "filepath": "/userfunc/deployarchive",
        "functionName": "a.b",
        "url": "",
        "envVersion": 3,
    }
    assert "--executortype newdeploy" in (await rig.why_not_ready("functions/needy"))["message"]
    assert needy.status >= 500
    loads = (await rig.call("right")).json["loads"]
    assert [it["code"] for it in loads] == ["left", "right"]
    assert all(
        it["request"]["filepath"].endswith(it["request"]["FunctionMetadata"]["uid"]) for it in loads
    )


async def test_version_1_of_the_contract_has_no_body_and_one_path(rig):
    await rig.apply(environment("old", runtime=FOREIGN, version=1))
    await rig.deploy("ancient", "old text", "old")
    loads = (await rig.call("ancient")).json["loads"]
    assert loads == [{"path": "/specialize", "request": None, "code": "old text"}]


TOO_BIG = {"resources": {"requests": {"cpu": "100000"}}}


@pytest.mark.parametrize(
    ("name", "spec", "reason", "cause"),
    [
        ("typo", {"runtime": {"image": "no/such"}}, "ImagePullFailed", "the image 'no/such'"),
        ("huge", TOO_BIG, "Unschedulable", "Insufficient cpu"),
        (
            "odd",
            {"runtime": FOREIGN | {"podspec": {"dnsPolicy": "Sideways"}}},
            "PodRefused",
            "Sideways",
        ),
    ],
)
async def test_a_pod_that_cannot_start_says_why(rig, name, spec, reason, cause):
    await rig.apply(environment(name, poolsize=1, **spec))
    await rig.deploy(name, WHO, name)
    await rig.deploy(f"{name}-own", WHO, name, **strategy("newdeploy", 0, 1))
    for called in (name, f"{name}-own"):
        answer = await rig.call(called)
        assert (answer.status >= 500, cause in answer.text) == (True, True), answer.text
        assert cause in (await rig.why_not_ready(f"functions/{called}"))["message"]
        await rig.delete(f"triggers/http/{called}")
        await rig.delete(f"functions/{called}")
    assert (await rig.why_not_ready(f"environments/{name}"))["reason"] == reason
    for called in (name, f"{name}-own"):
        await rig.delete(f"packages/{called}")
    await rig.delete(f"environments/{name}")
    await rig.until_none(DEPLOYMENTS, environmentName=name)


async def test_code_that_does_not_load_says_why(rig):
    await rig.deploy("broken", "import nothing_here")
    await rig.deploy("fatal", "import os; os._exit(7)", **strategy("newdeploy", 0, 1))
    broken, fatal = await asyncio.gather(rig.call("broken"), rig.call("fatal"))
    assert "No module named 'nothing_here'" in broken.text
    assert "exited with status 7" in fatal.text
    await rig.delete("triggers/http/fatal")
    await rig.delete("functions/fatal")
