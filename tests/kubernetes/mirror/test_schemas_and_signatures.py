"""A topic's schema and a signed route, written with kubectl."""

from fissile.model.plans import Route
from fissile.model.resources.configuration import Secret
from tests.controller.harness import environment, function, manifest, package, route, secret
from tests.kubernetes.mirror.test_releases import in_full
from tests.support.waiting import until


async def test_a_topic_schema_holds_whichever_way_it_came(site, api):
    async def status_of(event):
        return (await api.post("/v2/topics/orders/events", event)).status

    schema = {"properties": {"note": {"const": None}}}
    await site.apply(manifest("TopicSchema", "orders", topic="orders", schema=schema))
    await site.until_ready_is("TopicSchema", "orders", "Available")
    assert (await status_of({"note": None}), await status_of({"note": 1})) == (201, 400)

    await site.patch("TopicSchema", "orders", {"spec": {"schema": {"type": "text"}}})
    assert (
        "spec.schema" in (await site.until_ready_is("TopicSchema", "orders", "Invalid"))["message"]
    )
    assert await status_of({"note": 1}) == 400

    changed = await api.send("PATCH", "/v2/topics/orders", {"schema": {"required": ["id"]}})
    own = next(it["name"] for it in changed.json["schemas"] if it["name"] != "orders")
    assert (await site.get("TopicSchema", own))["spec"]["schema"] == {"required": ["id"]}
    assert await status_of({"note": None}) == 400


async def test_routers_get_a_signed_routes_secret_and_its_changes(site, api):
    async def on_the_bus():
        plan = await api.bus.plans.get(f"routes.{site.namespace}.hello", Route)
        found = await api.bus.resources.get(Secret.key_for(site.namespace, "db"), Secret)
        return found and plan.signature.secret_version == found.version and found.files()

    signed = route(functionref={"name": "hello"}, signature="github:db")
    await site.apply(environment(), in_full(package()), in_full(function()), signed)
    await site.until_ready_is("HTTPTrigger", "hello", "SignatureKeyMissing")
    for key in ("first", "second"):
        await site.apply(secret(key=key))

        async def has_key(key=key):
            return await on_the_bus() == {"key": key.encode()}

        await until(has_key)
    await site.until_ready_is("HTTPTrigger", "hello", "RouteAdmitted")
