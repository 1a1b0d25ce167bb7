"""The controller on a real API server, which holds the truth."""

import asyncio
import copy

import yaml

from fissile.kube.kinds import SERVICES
from fissile.model.plans import Route
from fissile.storage.archives import Archives
from fissile.storage.topics import Topics
from tests.controller.harness import (
    HELLO,
    TOKEN,
    environment,
    function,
    package,
    route,
    secret,
    subscription,
    timer,
)
from tests.kubernetes.mirror.observing import revision, until_status
from tests.kubernetes.mirroring import (
    kind,
)


async def test_a_write_is_in_the_cluster_and_in_the_plans_when_it_returns(site, api):
    items = environment(), package("my_fn"), function("my_fn"), route("a__b", functionref="my_fn")
    assert await api.apply(*items) == ["created"] * 4

    stored = await site.get("Function", "my.fn")
    planned = await revision(api, "my_fn")
    assert (planned.uid, planned.obstacle) == (stored["metadata"]["uid"], None)
    assert await api.bus.plans.get(f"routes.{site.namespace}.a__b", Route)
    await site.until_ready_is("Function", "my.fn", "Available")
    assert await api.apply(*items) == ["unchanged"] * 4

    assert (await api.delete("/v2/functions/my_fn")).status == 200
    assert await site.get("Function", "my.fn") is None
    assert await revision(api, "my_fn") is None


async def test_kubectl_applies_in_any_order_shows_status_and_deletes(site, api, control_plane):
    def apply(*items):
        placed = [it | kind(it["kind"]).type_fields for it in copy.deepcopy(items)]
        for item in placed:
            item["metadata"]["namespace"] = site.namespace
        return asyncio.to_thread(control_plane.apply, *placed)

    def kubectl(*arguments):
        return asyncio.to_thread(control_plane.kubectl, *arguments, "--namespace", site.namespace)

    await apply(route(), subscription(), function())
    await site.until_ready_is("Function", "hello", "EnvironmentNotFound")
    await apply(package(), environment())
    await site.until_ready_is("Function", "hello", "Available")
    await site.until_ready_is("HTTPTrigger", "hello", "RouteAdmitted")

    digest = (await revision(api)).code.digest
    assert b"".join([chunk async for chunk in Archives(api.bus).read(digest)]) == HELLO
    assert await Topics(api.bus).info("words.in")
    assert "annotations" not in (await api.read("/v2/functions/hello"))["metadata"]
    table = await kubectl("get", "functions.fission.io")
    assert table.splitlines()[1].split()[:4] == ["hello", "0", "True", "Available"]

    await kubectl("delete", "functions.fission.io", "hello")
    await site.until_ready_is("HTTPTrigger", "hello", "FunctionNotFound")
    assert await revision(api) is None


async def test_an_invalid_object_is_told_why_and_stops_nothing(site, api):
    await site.apply(environment(), package(), function(), timer(), route("x" * 70))
    rude = {"containers": [{"name": "a", "securityContext": {"privileged": True}}]}
    await site.apply(function("rude", podspec=rude), timer("odd", cron="soon"))
    for address, cause in {
        ("HTTPTrigger", "x" * 70): "at most 63",
        ("Function", "rude"): "securityContext.privileged",
        ("TimeTrigger", "odd"): "spec.cron",
    }.items():
        assert cause in (await site.until_ready_is(*address, "Invalid"))["message"]
    refused = await api.try_apply(timer("odd"))
    assert (refused.status, "spec.cron" in refused.text) == (400, True)

    await site.until_ready_is("Function", "hello", "Available")
    working = await revision(api)
    await site.patch("Function", "hello", {"spec": {"concurrency": -1}})
    ready = await site.until_ready_is("Function", "hello", "Invalid")
    assert "last valid version" in ready["message"]
    assert await revision(api) == working

    await api.apply(function())
    await site.until_ready_is("Function", "hello", "Available")
    await site.apply(timer("odd"))
    await until_status(api, "/v2/triggers/time/odd", 200)


async def test_no_edit_is_lost_between_two_controllers_and_kubectl(site, api):
    await api.apply(environment())
    async with site.controller("two") as other:
        for turn in range(4):
            both = (api, other)[turn % 2], (other, api)[turn % 2]
            await site.patch("Environment", "python", {"metadata": {"labels": {f"k{turn}": "x"}}})
            patches = ({"metadata": {"labels": {f"{mark}{turn}": "x"}}} for mark in "ab")
            answers = await asyncio.gather(
                *(
                    one.patch("/v2/environments/python", patch)
                    for one, patch in zip(both, patches, strict=True)
                )
            )
            assert [answer.status for answer in answers] == [200, 200], answers
            assert (await both[0].post("/v2/triggers/time", timer(f"t{turn}"))).status == 201
        labels = (await other.read("/v2/environments/python"))["metadata"]["labels"]
    assert set(labels) == {f"{mark}{turn}" for mark in "kab" for turn in range(4)}
    assert (await site.get("Environment", "python"))["metadata"]["labels"] == labels


async def test_a_refused_request_leaves_nothing_and_names_the_cause(site, api):
    labelled = function() | {"metadata": {"name": "hello", "labels": {"team": "no spaces"}}}
    refused = await api.try_apply(environment(), package(), labelled)
    assert (refused.status, "metadata.labels" in refused.text) == (400, True)
    assert await site.get("Environment", "python") is None
    assert await api.read("/v2/packages") == []

    elsewhere = await api.try_apply(environment(), namespace="elsewhere")
    assert (elsewhere.status, "'elsewhere' is not served" in elsewhere.text) == (403, True)


async def test_the_cli_finds_an_installation_by_its_context(
    site,
    api,
    admin_config,
    offline,
    monkeypatch,
    tmp_path,
):
    config = yaml.safe_load(admin_config)
    (context,) = config["contexts"]
    context["name"], context["context"]["namespace"] = "shop", site.namespace
    (tmp_path / "admin").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "admin"))
    monkeypatch.setenv("FISSION_NAMESPACE", site.namespace)

    def cli(line, expecting=offline):
        return asyncio.to_thread(expecting, line, "--kube-context=shop")

    assert "has no Fissile in namespace" in await cli("fn list", offline.error)
    await site.apply(secret("fissile-credentials", token=TOKEN))
    port = int(api.url.rpartition(":")[2])
    service = {"metadata": {"name": "controller"}, "spec": {"ports": [{"port": port}]}}
    await site.kube.create(SERVICES, site.namespace, service)
    assert "kubectl port-forward" in await cli("fn list", offline.error)
    await cli(f"secret create --name db --from-literal user=ann --server {api.url}")
    assert (await site.get("Secret", "db"))["data"] == {"user": "YW5u"}

    address = SERVICES, site.namespace, "controller"
    await site.kube.patch(*address, {"spec": {"type": "LoadBalancer"}})
    balancer = {"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}}
    await site.kube.patch(*address, {"status": balancer}, "status")
    assert (await cli("fn runc --name my_web --image web:1 --port 80 --secret db")).err == ""
    await cli("fn updatec --name my_web --image web:2")
    (container,) = (await site.get("Function", "my.web"))["spec"]["podspec"]["containers"]
    assert (container["image"], container["ports"][0]["containerPort"]) == ("web:2", 80)
    await site.until_ready_is("Function", "my.web", "Available")


async def test_preload_is_kept_and_is_said_to_have_no_effect(api, site):
    await api.apply(environment(), package())
    (warning,) = (await api.post("/v2/functions", function(preload=True))).warnings
    assert "spec.preload has no effect where instances are pods" in warning
    assert (await site.get("Function", "hello"))["spec"]["preload"] is True
