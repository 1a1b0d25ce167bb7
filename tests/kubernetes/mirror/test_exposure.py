"""A route's Ingress or HTTPRoute."""

from fissile.kube.client import Selection
from fissile.kube.kinds import DEFINITIONS, HTTP_ROUTES, INGRESSES
from tests.controller.harness import (
    environment,
    function,
    package,
    route,
)
from tests.kubernetes.mirroring import (
    install,
    open_definition,
)
from tests.support.waiting import until


async def test_a_route_keeps_its_ingress_or_http_route(site, api):
    async def listed(of, count):
        async def met():
            items = (await site.kube.list(Selection(of, site.namespace))).items
            return len(items) == count and [items]

        return (await until(met))[0]

    config = {"host": "shop.example.com", "tls": "shop", "annotations": {"a": "b"}}
    await api.apply(environment(), package(), function())
    await api.apply(route("my_route", "/items/{id}", createingress=True, ingressconfig=config))
    (ingress,) = await listed(INGRESSES, 1)
    backend = {"service": {"name": "router", "port": {"number": 80}}}
    path = {"path": "/items", "pathType": "Prefix", "backend": backend}
    assert ingress["metadata"]["annotations"] == {"a": "b"}
    fissions = {
        "triggerName": "my_route",
        "triggerNamespace": site.namespace,
        "functionName": "hello",
    }
    assert fissions.items() < ingress["metadata"]["labels"].items()
    assert ingress["spec"] == {
        "rules": [{"host": "shop.example.com", "http": {"paths": [path]}}],
        "tls": [{"hosts": ["shop.example.com"], "secretName": "shop"}],
    }
    await site.kube.delete(INGRESSES, site.namespace, ingress["metadata"]["name"])
    await listed(INGRESSES, 1)

    gateway = {"provider": "gateway", "gateway": {"parentRefs": [{"name": "edge"}]}}
    await api.apply(route("my_route", routeConfig=gateway))
    await listed(INGRESSES, 0)
    if not await site.kube.find(DEFINITIONS, "", f"httproutes.{HTTP_ROUTES.group}"):
        ready = await site.until_ready_is("HTTPTrigger", "my.route", "HTTPRouteRefused")
        assert "install the Gateway API" in ready["message"]
        await install(site.kube, open_definition(HTTP_ROUTES.group, "HTTPRoute", "httproutes"))
    await api.patch("/v2/triggers/http/my_route", {"spec": {"methods": ["PUT"]}})
    (made,) = await listed(HTTP_ROUTES, 1)
    assert made["spec"]["parentRefs"][0]["name"] == "edge"
    assert made["spec"]["rules"][0]["matches"] == [{"path": {"type": "Exact", "value": "/hello"}}]
    await site.until_ready_is("HTTPTrigger", "my.route", "RouteAdmitted")

    await site.delete("HTTPTrigger", "my.route")
    await listed(HTTP_ROUTES, 0)
