"""Functions that have a Deployment, and updates under load."""

import asyncio
import json
import os
import signal

import pytest

from fissile.kube.kinds import AUTOSCALERS, DEPLOYMENTS, PODS, SECRETS, SERVICES
from fissile.kube.pods import health
from tests.controller.harness import (
    environment,
    function,
    manifest,
    package,
    route,
    secret,
    subscription,
)
from tests.kubernetes.pods.rig import (
    FOREIGN,
    NAMESPACE,
    constant_calls,
    ips,
    strategy,
)
from tests.support.waiting import until


async def test_newdeploy_scales_from_zero_with_a_backlog_and_back(rig):
    code = "import time\ndef main():\n    time.sleep(0.1)\n    return 'done'"
    await rig.deploy("elastic", code, **strategy("newdeploy", 0, 2, TargetCPUPercent=60))
    await rig.apply(subscription("elastic", "jobs", functionref="elastic"))
    await until(lambda: rig.find(AUTOSCALERS, functionName="elastic"))
    assert (await rig.deployment("elastic"))["spec"]["replicas"] == 0

    async def grown():
        # A second replica comes only for a backlog that would outlast its start.
        answer = await rig.api.post("/v2/topics/jobs/events", data=b"job", namespace=NAMESPACE)
        assert answer.status < 300, answer.text
        return (await rig.deployment("elastic"))["spec"]["replicas"] == 2

    await until(grown, 60)
    (autoscaler,) = await rig.find(AUTOSCALERS, functionName="elastic")
    assert (autoscaler["spec"]["minReplicas"], autoscaler["spec"]["maxReplicas"]) == (2, 2)
    assert autoscaler["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"] == 60
    assert (await rig.call("elastic")).text == "done"
    await rig.apply(function("elastic", idletimeout=1, **strategy("newdeploy", 0, 2)))
    await rig.until_replicas("elastic", 0)

    await rig.delete("triggers/http/elastic")
    await rig.delete("triggers/messagequeue/elastic")
    await rig.delete("functions/elastic")
    for kind in (DEPLOYMENTS, AUTOSCALERS, SERVICES, SECRETS):
        await rig.until_none(kind, functionName="elastic")


async def test_newdeploy_rolls_without_a_failed_call_and_outlives_its_executor(rig):
    await rig.apply(environment("foreign", runtime=FOREIGN))

    async def version(number):
        own = [{"name": "VERSION", "value": f"$(PORT) {number}"}]
        await rig.deploy("steady", "x", "foreign", env=own, **strategy("newdeploy", 1, 1))

    await version(1)
    async with constant_calls(rig, "steady", nap=0.2) as answers:
        assert answers[0].json["variables"]["VERSION"] == "$(PORT) 1"
        await version(2)
        await until(lambda: answers[-1].json["variables"]["VERSION"] == "$(PORT) 2", 60)
        await rig.until_only_its_own("steady", DEPLOYMENTS, PODS)

    (pod,) = await rig.pods(functionName="steady")
    os.kill(rig.platform.pids()["executor"], signal.SIGSTOP)
    try:
        await rig.kube.delete(PODS, NAMESPACE, pod["metadata"]["name"], grace_seconds=1)

        async def replaced():
            pods = await rig.find(PODS, functionName="steady")
            fresh = [it for it in pods if not health.is_terminating(it) and health.has_started(it)]
            return ips([pod]).isdisjoint(ips(pods)) and fresh

        (successor,) = await until(replaced, 60)
        assert not health.is_ready(successor)
    finally:
        await asyncio.to_thread(rig.platform.kill, "executor")
    assert len((await rig.call("steady")).json["loads"]) == 1
    assert ips(await rig.pods(functionName="steady")) == ips([successor])


async def test_a_version_has_a_deployment_of_its_own(rig):
    async def deploy(text):
        code = f"def main():\n    return {text!r}"
        await rig.deploy("staged", code, versioning={}, **strategy("newdeploy", 0, 1))

    await deploy("one")
    await deploy("two")
    pinned = {"name": "staged", "version": "staged-v1"}
    await rig.apply(route("pinned", "/pinned", functionref=pinned))
    answers = await asyncio.gather(rig.call("pinned"), rig.call("staged"))
    assert [answer.text for answer in answers] == ["one", "two"]
    assert {
        it["metadata"]["labels"].get("fissile.io/version"): it["spec"]["replicas"]
        for it in await rig.find(DEPLOYMENTS, functionName="staged")
    } == {None: 1, "staged-v1": 1, "staged-v2": 0}

    await rig.delete("functions/staged")
    await rig.until_none(DEPLOYMENTS, functionName="staged")


async def test_a_container_function_is_served_directly_and_by_its_service(rig):
    await rig.apply(secret("web", GREETING="hello"))
    container = {"name": "web", "image": "other/web", "ports": [{"containerPort": 8080}]}
    spec = {"podspec": {"containers": [container]}, "secrets": [{"name": "web"}]}
    await rig.apply(
        manifest("Function", "web", **spec, **strategy("container", 0, 1)),
        route("web", "/web", functionref="web"),
    )
    answer = (await rig.call("web")).json
    assert (answer["variables"]["GREETING"], answer["loads"]) == ("hello", [])
    (service,) = await rig.find(SERVICES, functionName="web")

    async def answers():
        try:
            async with rig.session.get(f"http://{service['spec']['clusterIP']}/") as response:
                return response.status == 200
        except OSError:
            return False

    await until(answers)


def release(executor, name, text):
    """A function that answers with `text`. With none, it cannot start."""
    if executor == "container":
        container = {"name": "web", "image": "other/web", "ports": [{"containerPort": 8080}]}
        container |= {} if text else {"command": ["python", "-c", "import not_installed"]}
        spec = {"podspec": {"containers": [container]}, "env": [{"name": "TEXT", "value": text}]}
        return [manifest("Function", name, **spec, **strategy(executor, 0, 1))]
    code = f"def main(): return {text!r}" if text else "import not_installed"
    scale = {} if executor == "poolmgr" else strategy(executor, 0, 1)
    return [package(name, code.encode()), function(name, **scale)]


@pytest.mark.parametrize("executor", ["poolmgr", "newdeploy", "container"])
async def test_a_function_serves_through_a_broken_update_and_leaves_no_trial(rig, executor):
    name = f"safe-{executor}"
    await rig.apply(*release(executor, name, "take-1"), route(name, f"/{name}", functionref=name))
    async with constant_calls(rig, name) as answers:
        assert "take-1" in answers[0].text
        for text in ("take-2", "take-3"):
            failed = await rig.api.try_apply(*release(executor, name, ""), namespace=NAMESPACE)
            assert failed.status == 422, failed.text
            assert executor == "container" or "No module named 'not_installed'" in failed.text
            await rig.apply(*release(executor, name, text))
            assert text in (await rig.call(name)).text
        others = [] if executor == "poolmgr" else [DEPLOYMENTS, SERVICES]
        await rig.until_only_its_own(name, PODS, *others)
    await rig.delete(f"triggers/http/{name}")
    await rig.delete(f"functions/{name}")


async def test_an_update_by_kubectl_shows_in_the_condition_up_to_date(rig, control_plane):
    def kubectl(*words):
        return asyncio.to_thread(control_plane.kubectl, *words, "--namespace", NAMESPACE)

    async def enter_by(entrypoint, reason):
        patch = json.dumps({"spec": {"package": {"functionName": entrypoint}}})
        await kubectl("patch", "functions.fission.io/patched", "--type=merge", "--patch", patch)
        path = '{.status.conditions[?(@.type=="UpToDate")].reason}'
        await kubectl("wait", "functions.fission.io/patched", f"--for=jsonpath={path}={reason}")

    await rig.deploy("patched", "def main(): return 'old'\ndef new(): return 'new'")
    async with constant_calls(rig, "patched") as answers:
        await enter_by("main.missing", "LoadFailed")
        assert (await rig.call("patched")).text == "old"
        await enter_by("main.new", "UpToDate")
        await until(lambda: answers[-1].text == "new")


@pytest.mark.parametrize("executor", ["newdeploy", "container"])
async def test_a_deleted_replica_finishes_its_call_and_goes_long_before_its_grace_ends(
    rig, node, executor
):
    name, pod = f"leaving-{executor}", {"terminationGracePeriodSeconds": 3600}
    if executor == "container":
        pod["containers"] = [
            {"name": "web", "image": "other/web", "ports": [{"containerPort": 8080}]}
        ]
        served = manifest("Function", name, podspec=pod, **strategy(executor, 0, 1))
        await rig.apply(served, route(name, f"/{name}", functionref=name))
    else:
        await rig.apply(environment("foreign", runtime=FOREIGN))
        await rig.deploy(name, "x", "foreign", podspec=pod, **strategy(executor, 0, 1))
    host = (await rig.call(name)).json["variables"]["HOSTNAME"]

    # It outlasts the pause that every pod gets, and SIGTERM would end the image at once.
    call = asyncio.create_task(rig.call(name, nap=5))
    await until(lambda: "napping" in node.logs(NAMESPACE, host))
    await rig.kube.delete(PODS, NAMESPACE, host)
    assert (await call).json["variables"]["HOSTNAME"] == host

    async def gone():
        return not await rig.kube.find(PODS, NAMESPACE, host)

    await until(gone, 60)
    await rig.delete(f"triggers/http/{name}")
    await rig.delete(f"functions/{name}")


async def test_a_deleted_replica_waits_for_a_silent_router_only_as_long_as_a_call_may_take(rig):
    await rig.apply(environment("foreign", runtime=FOREIGN))
    spec = {"podspec": {"terminationGracePeriodSeconds": 3600}, "functionTimeout": 8}
    await rig.deploy("unheard", "x", "foreign", **spec, **strategy("newdeploy", 0, 1))
    host = (await rig.call("unheard")).json["variables"]["HOSTNAME"]

    async def grace_is(seconds):
        pod = await rig.kube.find(PODS, NAMESPACE, host)
        return (pod and pod["metadata"]["deletionGracePeriodSeconds"]) == seconds

    router = rig.platform.pids()["router-0"]
    os.kill(router, signal.SIGSTOP)
    try:
        await rig.kube.delete(PODS, NAMESPACE, host)
        await until(lambda: grace_is(8))
    finally:
        os.kill(router, signal.SIGCONT)
    await until(lambda: grace_is(None), 60)
    await rig.delete("triggers/http/unheard")
    await rig.delete("functions/unheard")
