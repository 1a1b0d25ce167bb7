import asyncio

from fissile.model.plans import Route
from fissile.model.resources.configuration import Secret
from tests.controller.harness import (
    environment,
    footprint,
    function,
    package,
    revision,
    route,
    secret,
)

HELLO = "/v2/functions/hello"


async def test_create_read_list_and_delete(api):
    bare = {"metadata": {"name": "my_env"}, "spec": environment()["spec"], "status": {"x": 1}}
    created = await api.post("/v2/environments", bare)
    assert (created.status, created.warnings) == (201, [])
    await api.post("/v2/environments", environment("other"), namespace="team")

    read = await api.read("/v2/environments/my_env")
    assert (read["kind"], read["metadata"]) == ("Environment", created.json)
    everywhere = await api.read("/v2/environments")
    assert [it["metadata"]["namespace"] for it in everywhere] == ["default", "team"]
    assert len(await api.read("/v2/environments", namespace="team")) == 1

    assert (await api.delete("/v2/environments/other")).status == 404
    deleted = await api.delete("/v2/environments/my_env")
    assert (deleted.status, deleted.body) == (200, b"")
    assert (await api.get("/v2/environments/my_env")).status == 404


async def test_plans_exist_when_the_write_returns_and_go_with_the_resource(api, bus, hello):
    await api.apply(route("first", "/a/{x}"), route("earlier-by-name", "/a/b"))
    routes = await bus.plans.load("routes.>", Route)
    assert routes["routes.default.first"].created < routes["routes.default.earlier-by-name"].created
    assert await api.condition("/v2/triggers/http/first") == ("True", "RouteAdmitted")
    assert (await api.read(HELLO))["status"]["revision"] == (await revision(bus)).id

    deleted = await api.delete(HELLO)
    assert "HTTP trigger 'first'" in deleted.warnings[0]
    assert (await revision(bus), await bus.plans.load("routes.>", Route)) == (None, {})
    assert await api.condition("/v2/triggers/http/first") == ("False", "FunctionNotFound")

    await api.apply(function())
    assert len(await bus.plans.load("routes.>", Route)) == 2


async def test_versions_and_generations(api, hello):
    first = (await api.read(HELLO))["metadata"]
    labelled = (await api.patch(HELLO, {"metadata": {"labels": {"a": "b"}}})).json
    changed = (await api.patch(HELLO, {"spec": {"functionTimeout": 5}})).json
    assert [it["generation"] for it in (first, labelled, changed)] == [1, 1, 2]
    assert len({it["resourceVersion"] for it in (first, labelled, changed)}) == 3
    assert changed["uid"] == first["uid"]

    stale = await api.put(HELLO, function() | {"metadata": first})
    assert (stale.status, "has changed since" in stale.text) == (409, True)
    assert (await api.patch(HELLO, {"metadata": first})).status == 409

    await api.delete("/v2/packages/hello", force="")
    assert await api.condition(HELLO) == ("False", "PackageNotFound")
    assert (await api.put(HELLO, function() | {"metadata": changed})).status == 200


async def test_a_write_that_changes_nothing_stores_nothing(api, bus, hello):
    before = await footprint(bus)
    for path in (HELLO, "/v2/packages/hello", "/v2/environments/python"):
        read = await api.read(path)
        assert (await api.put(path, read)).json == read["metadata"]
        assert (await api.patch(path, {})).json == read["metadata"]
    assert await footprint(bus) == before


async def test_a_patch_leaves_every_other_field(api, hello):
    strategy = {"ExecutionStrategy": {"ExecutorType": "newdeploy", "MinScale": 1, "MaxScale": 2}}
    await api.apply(function(InvokeStrategy=strategy, idletimeout=0, publishes=["a"]))
    wanted = (await api.read(HELLO))["spec"]
    wanted["InvokeStrategy"]["ExecutionStrategy"]["MaxScale"] = 9
    del wanted["publishes"]

    patch = {"invokestrategy": {"executionStrategy": {"maxscale": 9}}, "publishes": None}
    assert (await api.patch(HELLO, {"spec": patch})).warnings == []
    assert (await api.read(HELLO))["spec"] == wanted


async def test_concurrent_patches_all_count(api, hello):
    labels = [{f"label-{n}": "x"} for n in range(10)]
    await asyncio.gather(*(api.patch(HELLO, {"metadata": {"labels": it}}) for it in labels))
    assert len((await api.read(HELLO))["metadata"]["labels"]) == 10


async def test_secret_values_never_come_back(api, bus):
    given = secret(password="hunter2", user="me")
    given["metadata"]["annotations"] = {
        "kubectl.kubernetes.io/last-applied-configuration": "hunter2"
    }
    answers = [
        await api.post("/v2/secrets", given),
        await api.patch("/v2/secrets/db", {"data": {"user": None}, "stringData": {"pin": "1"}}),
        await api.get("/v2/secrets"),
        await api.get("/v2/secrets/db"),
    ]
    assert answers[-1].json["data"] == {"password": None, "pin": None}
    answers.append(await api.put("/v2/secrets/db", answers[-1].json))
    assert answers[-1].status == 400
    answers.append(await api.post("/v2/secrets", secret("bad") | {"data": {"k": "hunter2!"}}))
    assert not any("hunter2" in it.text or "aHVudGVyMg" in it.text for it in answers)
    stored = await bus.resources.get("secrets.default.db", Secret)
    assert stored.files() == {"password": b"hunter2", "pin": b"1"}


async def test_refused_requests_name_their_cause_and_change_nothing(api, bus, hello):
    await api.apply(route(url="/hello/{a}", methods=["GET", "PUT"]))
    before = await footprint(bus)
    elsewhere = route("b", "/hello/{b}", methods=["PUT", "POST"])
    elsewhere["metadata"]["namespace"] = "team"
    cases = [
        (api.post("/v2/functions", function()), 409, "a function with the same name already"),
        (api.post("/v2/functions", function("Big.Name")), 400, "invalid name 'Big.Name'"),
        (api.post("/v2/functions", function("f", "hello", environment="no")), 400, "'no' does not"),
        (api.post("/v2/functions", function("f", "none")), 400, "package 'none' does not exist"),
        (api.post("/v2/functions", package()), 400, "kind"),
        (api.post("/v2/functions", data=b"{"), 400, "JSON object"),
        (api.post("/v2/functions", [1]), 400, "JSON object"),
        (api.post("/v2/functions", {"metadata": 3}), 400, "metadata must be a mapping"),
        (api.post("/v2/triggers/http", elsewhere), 409, "(hello in namespace default): PUT /hello"),
        (api.post("/v2/triggers/http", route("r", "/fissile-result/x")), 400, "to the router"),
        (api.post("/v2/secrets", secret(big="x" * 1_000_000)), 413, "max_payload"),
        (api.put(HELLO, function(env=[{"name": f"V{n}"} for n in range(22_000)])), 413, "split"),
        (api.put("/v2/functions/other", function()), 400, "differs from 'other'"),
        (api.put("/v2/functions/other", function("other", "hello")), 404, "not found"),
        (api.patch("/v2/functions/other", {}), 404, "not found"),
        (api.patch("/v2/environments/python", {"spec": {"version": 2}}), 400, "cannot change"),
        (api.delete("/v2/environments/python"), 409, "used by at least one function"),
        (api.delete("/v2/packages/hello"), 409, "function 'hello'"),
        (api.delete(HELLO, dryrun=""), 400, "did you mean dryRun?"),
        (api.get("/v2/functions/a.*"), 400, "invalid name"),
        (api.get("/v2/functions", namespace=">"), 400, "namespace"),
    ]
    for request, status, cause in cases:
        answer = await request
        assert (answer.status, cause in answer.text) == (status, True), answer.text
    assert await footprint(bus) == before


async def test_routes_that_differ_may_share_a_path(api, hello):
    cases = [{"methods": ["POST"]}, {"host": "a.test"}, {"relativeurl": "", "prefix": "/hello"}]
    routes = [route(f"other-{n}", **other) for n, other in enumerate(cases)]
    assert await api.apply(route(), *routes) == ["created"] * 4


async def test_a_dry_run_changes_nothing(api, bus, hello):
    before = await footprint(bus)
    results = await api.apply(
        package("new", b"x = 1"), function("new", publishes=["out"]), dryRun="true"
    )
    assert results == ["created", "created"]
    assert (await api.patch(HELLO, {"spec": {"concurrency": 2}}, dryRun="")).json["generation"] == 2
    assert (await api.delete(HELLO, dryRun="1")).status == 200
    assert await footprint(bus) == before


async def test_a_forced_deletion_shows_in_the_function_until_it_is_mended(api, bus, hello):
    await api.delete("/v2/environments/python", force="true")
    assert "environment 'python' does not exist" in (await revision(bus)).obstacle.message
    assert (await api.patch(HELLO, {"spec": {"concurrency": 2}})).status == 200
    await api.apply(environment())
    assert (await revision(bus)).obstacle is None
    assert await api.condition(HELLO) == ("True", "Available")
