"""The mirror while its controller, its bus or the API server is away."""

import asyncio
import shutil
from types import SimpleNamespace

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
