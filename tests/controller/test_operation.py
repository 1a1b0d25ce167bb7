"""The controller among its peers, and through failures."""

import asyncio
import re
import socket
from datetime import UTC, datetime
from pathlib import Path

import pytest
from openapi_spec_validator import validate

from fissile.bus.events.base import Done
from fissile.bus.events.instances import InstanceReady, SpecializeFailed
from fissile.bus.events.resources import PlansChanged, StatusReported
from fissile.components.controller import component, reconciler
from fissile.components.controller.api.server import application
from fissile.model.errors import FissileError
from fissile.model.instances import Instance
from fissile.model.plans import Revision, Route
from fissile.model.resources.http_trigger import HTTPTrigger
from tests.controller.harness import (
    controller,
    environment,
    footprint,
    function,
    join,
    package,
    revision,
    route,
    secret,
    timer,
)
from tests.support.waiting import until

HELLO = "/v2/functions/hello"


def routes():
    return {(it.method, it.resource.canonical) for it in application(None, "").router.routes()}


async def test_everything_but_the_health_check_needs_the_token(api):
    for method, path in routes() | {("GET", "/nowhere")}:
        answer = await api.send(method, path, headers={"Authorization": "Bearer wrong"})
        assert answer.status == (200 if path == "/healthz" else 401), path
    assert (await api.get("/", headers={"Authorization": "Bearer é"})).status == 401
    assert "Version" in (await api.read("/"))["Build"]
    assert ((await api.get("/nowhere")).status, (await api.put("/v2/status")).status) == (404, 405)


async def test_the_openapi_document_is_valid_and_covers_every_route(api):
    document = await api.read("/openapi.json")
    validate(document)
    assert {(m.upper(), path) for path, it in document["paths"].items() for m in it} == routes()
    assert "functionTimeout" in document["components"]["schemas"]["FunctionSpec"]["properties"]


def test_the_docs_name_every_path():
    text = (Path(__file__).parents[2] / "docs/reference/api.md").read_text()
    paths = {re.sub(r"/\{name\}$", "", path) for _, path in routes()}
    assert [path for path in paths if path not in text] == []


async def test_status_and_the_test_ticket(api, bus, connect):
    status = await api.read("/v2/status")
    assert (status["ready"], status["problem"]) == (False, "not running: executor, router, topic")
    assert (await api.get("/v2/router")).status == 503
    async with connect("e") as executor, connect("t") as topic:
        await join(api, executor, "executor")
        await join(api, topic, "topic")
        await join(api, bus, "router", public="http://public", internal="http://internal")
        status = await api.read("/v2/status")
    assert (status["ready"], status["router"], status["api"]) == (True, "http://public", api.url)
    assert status["nats"].startswith("nats://publisher:")
    assert bus.signer.admits("test", (await api.read("/v2/router"))["ticket"])


async def test_problems_and_silence_become_warnings(api, bus, hello, connect):
    async def object_to_it(question):
        return Done(problem='a "quoted"\nproblem é')

    await bus.answer(PlansChanged, object_to_it)
    await join(api, bus, "router")
    async with connect("frozen") as frozen:
        await join(api, frozen, "router")
        problem, silence = (await api.post("/v2/triggers/http", route())).warnings
    assert problem == 'a "quoted"\nproblem é'
    assert "router.frozen did not confirm" in silence


async def test_a_load_failure_shows_until_an_instance_loads_or_the_code_changes(api, bus, hello):
    facts = {"namespace": "default", "function": "hello", "revision": (await revision(bus)).id}
    failure = SpecializeFailed(**facts, message="ImportError: yaml", retry_after=1)
    version = (await api.read(HELLO))["metadata"]["resourceVersion"]
    bus.emit(failure)
    await api.until_condition(HELLO, "False", "LoadFailed")
    assert (await api.read(HELLO))["metadata"]["resourceVersion"] == version
    bus.emit(InstanceReady(**facts, instance="a"))
    await api.until_condition(HELLO, "True", "Available")

    bus.emit(failure)
    await api.until_condition(HELLO, "False", "LoadFailed")
    await api.apply(package(code=b"x = 1"))
    assert await api.condition(HELLO) == ("True", "Available")


async def test_a_reported_condition_counts_for_its_own_object_alone(api, bus, hello):
    path = "/v2/triggers/time/nightly"
    uid = (await api.post("/v2/triggers/time", timer())).json["uid"]
    assert await api.condition(path) == ("Unknown", "Pending")
    facts = {"namespace": "default", "plural": "timetriggers", "name": "nightly", "status": "False"}
    bus.emit(StatusReported(**facts, uid="an earlier one", condition="Stale", reason="Stale"))
    bus.emit(StatusReported(**facts, uid=uid, condition="Scheduled", reason="NoRoom"))
    await api.until_condition(path, "False", "NoRoom")
    assert await api.condition(path, "Stale") is None


async def test_instances_are_counted_and_listed(api, bus, hello):
    for name, state, owner in [
        ("a", "ready", "hello"),
        ("b", "draining", "hello"),
        ("c", "generic", ""),
    ]:
        facts = {"namespace": "default", "environment": "python", "function": owner}
        instance = Instance(id=name, state=state, **facts)
        await bus.instances.put(instance.key, instance)
    assert (await api.read(HELLO))["status"]["instances"] == 1
    pods = await api.read(f"{HELLO}/pods")
    assert [(it["id"], it["executorType"]) for it in pods] == [("a", "poolmgr"), ("b", "poolmgr")]
    assert len(await api.read("/v2/environments/python/pods")) == 3


async def test_a_write_plans_only_what_depends_on_it(api, hello, monkeypatch):
    others = [function(f"f{n}", "hello") for n in range(30)]
    await api.apply(*others, secret(a="1"), function("user", "hello", secrets=["db"]))
    planned, plan = set(), reconciler.revision_of

    def noting(function, catalog):
        planned.add(function.name)
        return plan(function, catalog)

    monkeypatch.setattr(reconciler, "revision_of", noting)
    await api.apply(secret(a="2"), function("f7", "hello", concurrency=1), route())
    assert planned == {"user", "f7"}


async def test_a_new_controller_mends_the_plans(connect, bus):
    async with controller(connect) as api:
        await api.apply(environment(), package(), function(), route())
    wanted = await revision(bus)
    await bus.plans.put(wanted.key, wanted.model_copy(update={"id": "wrong"}))
    await bus.plans.put("revisions.default.ghost", wanted.model_copy(update={"name": "ghost"}))
    await bus.plans.delete("routes.default.hello")

    async def mended():
        revisions = await bus.plans.load("revisions.>", Revision)
        return revisions == {wanted.key: wanted} and await bus.plans.load("routes.>", Route)

    async with controller(connect):
        await until(mended)


@pytest.mark.parametrize("repeated", [route(), function(), package()], ids=lambda it: it["kind"])
async def test_after_a_restart_a_request_waits_for_what_bears_on_it_and_no_more(
    connect, bus, monkeypatch, repeated
):
    """As if the controller had died between storing the resources and their plans."""
    async with controller(connect) as api:
        await api.apply(environment(), package(), function(), route())
        await api.apply(package("other"), function("other"))
    for key in ("revisions.default.hello", "revisions.default.other", "routes.default.hello"):
        await bus.plans.delete(key)
    check, allowed = reconciler.Reconciler._check, asyncio.Event()

    async def held_back(self, keys):
        self._unchecked.add(*keys)
        await allowed.wait()
        for key in keys:
            self._unchecked.remove(key)
        await check(self, keys)

    monkeypatch.setattr(reconciler.Reconciler, "_check", held_back)
    async with controller(connect, "two") as api:
        assert await api.apply(repeated) == ["unchanged"]
        assert await revision(bus)
        assert await bus.plans.get("routes.default.hello", Route)
        assert await revision(bus, "other") is None
        allowed.set()
        await until(lambda: revision(bus, "other"))


async def test_without_the_bus_it_says_so_and_then_goes_on(api, nats_server, hello):
    nats_server.kill()
    await until(lambda: not api.bus.connection.is_connected)
    requests = [
        api.get("/v2/functions"),
        api.post("/v2/triggers/http", route()),
        api.post("/v2/topics/t/events", data=b"x"),
        api.post("/v2/archives", data=b"x"),
        api.get("/v2/archives"),
        api.get("/v2/deadletters"),
        api.get("/v2/router"),
    ]
    for answer in await asyncio.gather(*requests):
        assert (answer.status, "not connected to nats-server" in answer.text) == (503, True)
    assert "not connected" in (await api.read("/v2/status"))["problem"]

    async def accepted():
        return (await api.try_apply(route())).status == 200

    await asyncio.to_thread(nats_server.start)
    await until(accepted)
    assert await api.condition("/v2/triggers/http/hello") == ("True", "RouteAdmitted")


async def test_two_controllers_agree(api, bus, hello, connect):
    async with controller(connect, "two") as other:
        for timeout in range(1, 21):
            writer, reader = (api, other) if timeout % 2 else (other, api)
            await writer.patch(HELLO, {"spec": {"functionTimeout": timeout}})
            assert (await revision(bus)).timeout == timeout
            assert (await reader.read(HELLO))["spec"]["functionTimeout"] == timeout

        labels = [{"metadata": {"labels": {f"n{n}": "x"}}} for n in range(20)]
        await asyncio.gather(*((api, other)[n % 2].patch(HELLO, it) for n, it in enumerate(labels)))
        assert len((await api.read(HELLO))["metadata"]["labels"]) == 20

        def create(through, name):
            items = (package(name), function("contested", name))
            return through.try_apply(*({"resource": it, "mode": "create"} for it in items))

        answers = await asyncio.gather(create(api, "mine"), create(other, "yours"))
        assert sorted(it.status for it in answers) == [200, 409]
        assert len(await api.read("/v2/packages")) == 2

        await other.apply()
        settled = await footprint(bus)
        await asyncio.gather(api.apply(), other.apply())
        assert await footprint(bus) == settled


async def test_the_younger_of_two_equal_routes_is_in_conflict(api, bus, hello):
    await api.apply(route())
    older = await bus.resources.get("httptriggers.default.hello", HTTPTrigger)
    stamp = {"name": "twin", "creation_timestamp": datetime.now(UTC)}
    twin = older.model_copy(update={"metadata": older.metadata.model_copy(update=stamp)})
    await bus.resources.put(twin.key, twin)
    await api.until_condition("/v2/triggers/http/twin", "False", "RouteConflict")
    await api.delete("/v2/triggers/http/hello")
    assert await api.condition("/v2/triggers/http/twin") == ("True", "RouteAdmitted")


async def test_an_inherited_socket_is_used_and_a_taken_port_is_named(connect, bus):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        async with controller(connect, api_fd=listener.dup().detach()) as api:
            assert (api.url, (await api.get("/healthz")).text) == (
                f"http://127.0.0.1:{port}",
                "ok\n",
            )
        with pytest.raises(FissileError, match=f"cannot listen on 127.0.0.1:{port}"):
            await component.run(component.Settings(api_port=port, token="t"), bus)
