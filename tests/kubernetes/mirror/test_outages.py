"""The mirror while its controller, its bus or the API server is away."""

import asyncio
import shutil
from types import SimpleNamespace

import pytest

from fissile.model.errors import Invalid
from fissile.model.resources.environment import Environment
from fissile.service.tasks import stop
from fissile.storage.archives import Archives
from fissile.supervisor.runner import Component
from tests.controller.harness import (
    environment,
    function,
    package,
    route,
    secret,
    subscription,
    timer,
)
from tests.kubernetes.mirror.observing import revision, revision_where, secrets_on_bus
from tests.kubernetes.mirroring import (
    succeeds,
)
from tests.support.waiting import until


async def test_what_happened_while_it_was_down_is_there_when_it_serves(site):
    async with site.controller() as api:
        await api.apply(environment(), package(), function(), route(), timer(), subscription())
    await site.delete("HTTPTrigger", "hello")
    await site.delete("TimeTrigger", "nightly")
    await site.apply(timer(), function("other", "hello"))
    await site.patch("Function", "hello", {"spec": {"functionTimeout": 7}})
    uid = (await site.get("TimeTrigger", "nightly"))["metadata"]["uid"]

    async with site.controller() as api:
        assert await api.read("/v2/triggers/http") == []
        assert (await api.read("/v2/triggers/time/nightly"))["metadata"]["uid"] == uid
        timeouts = {
            it["metadata"]["name"]: it["spec"]["functionTimeout"]
            for it in await api.read("/v2/functions")
        }
        assert timeouts == {"hello": 7, "other": 60}


async def test_a_restored_bus_fills_the_cluster_once_and_its_resources_keep_their_uids(site):
    async def uids(api):
        paths = "functions", "packages", "triggers/http", "triggers/messagequeue", "triggers/time"
        found = [it for path in paths for it in await api.read(f"/v2/{path}")]
        return {(it["kind"], it["metadata"]["name"]): it["metadata"]["uid"] for it in found}

    async with site.controller() as api:
        await api.apply(secret(user="ann"), environment(), package(), function(secrets=["db"]))
        await api.apply(route(), subscription(), timer())
        before = await uids(api)
    for name in (*before, ("Environment", "python"), ("Secret", "db")):
        await site.delete(*name)
    # As from Git, before Fissile starts.
    await site.apply(timer(cron="@hourly"))

    async with site.controller(restored="monday") as api:
        assert await uids(api) == before
        assert (await site.get("Secret", "db"))["data"] == {"user": "YW5u"}
        assert (await api.read("/v2/triggers/time/nightly"))["spec"]["cron"] == "@hourly"
        await site.until_ready_is("Function", "hello", "Available")
        await api.apply(subscription(maxRetries=7))
        assert (await site.get("MessageQueueTrigger", "shout"))["spec"]["maxRetries"] == 7
    await site.delete("HTTPTrigger", "hello")
    await site.patch("Function", "hello", {"spec": {"functionTimeout": 7}})

    async with site.controller(restored="monday") as api:
        del before["HTTPTrigger", "hello"]
        assert await uids(api) == before
        assert await site.get("HTTPTrigger", "hello") is None
        assert (await api.read("/v2/functions/hello"))["spec"]["functionTimeout"] == 7


async def test_a_restore_into_a_namespace_that_is_not_served_stops_and_deletes_nothing(site, bus):
    stray = Environment.parse(environment(), namespace="elsewhere")[0]
    await bus.resources.put(stray.key, stray)
    with pytest.RaisesGroup(pytest.RaisesExc(Invalid, match="'elsewhere' is not served")):
        async with site.controller(restored="monday"):
            pass
    assert await bus.resources.get(stray.key, Environment) == stray


async def test_a_wiped_bus_is_filled_from_the_cluster(site, nats_server, connect, monkeypatch):
    async with site.controller() as api:
        named = {"resource": package(), "filename": "hello.py"}
        await api.apply(secret(user="ann"), environment(), named, function(secrets=["db"]))
        before = await revision(api)

    settings = {"KUBERNETES": "true", "KUBECONFIG": site.kubeconfig, "NAMESPACES": site.namespace}
    for name, value in (
        settings | {"NATS_URL": nats_server.url, "API_PORT": 0, "TOKEN": "t"}
    ).items():
        monkeypatch.setenv(f"FISSILE_{name}", str(value))
    controller = Component("controller")
    running = asyncio.create_task(controller.keep_running(restart=True))
    try:
        await until(controller.joined.is_set)
        nats_server.kill()
        shutil.rmtree(nats_server.folder / "jetstream")
        await asyncio.to_thread(nats_server.start)

        async with connect("observer") as bus:
            view = SimpleNamespace(bus=bus, namespace=site.namespace)
            after = await revision_where(view, bool)
            assert (after.code, after.uid, after.obstacle) == (before.code, before.uid, None)
            assert after.code.filename == "hello.py"
            assert await Archives(bus).exists(after.code.digest)
            assert await secrets_on_bus(view) == {"db": {"user": b"ann"}}
    finally:
        await stop(running)


async def test_an_outage_refuses_writes_and_takes_nothing_away(site, api, own_control_plane):
    await api.apply(environment(), package(), function())
    planned = await revision(api)
    own_control_plane.kill_api_server()
    try:
        refused = await api.try_apply(route())
        assert (refused.status, "Kubernetes" in refused.text) == (503, True)
        async with site.controller("two") as late:
            assert [it["metadata"]["name"] for it in await late.read("/v2/functions")] == ["hello"]
    finally:
        await asyncio.to_thread(own_control_plane.start_api_server)
    assert await revision(api) == planned

    await until(lambda: succeeds(site.apply(route())))
    await site.until_ready_is("HTTPTrigger", "hello", "RouteAdmitted")
