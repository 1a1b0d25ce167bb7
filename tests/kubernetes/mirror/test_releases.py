"""Versions, aliases and canaries, written with kubectl and through the API."""

from fissile.model.plans import Alias, Revision, alias_key, revision_key
from tests.controller.harness import environment, function, literal, manifest, package, route
from tests.kubernetes.mirroring import kind
from tests.support.waiting import until

ALIAS = manifest("FunctionAlias", "live", functionName="hello", version="hello-v1")
ROUTE = route(functionref={"name": "hello", "alias": "live"})
CANARY = manifest(
    "CanaryConfig", "next", trigger="hello", oldfunction="hello-v1", newfunction="hello-v2"
)


def in_full(document):
    """Without the short forms, which the cluster's schemas do not take."""
    return document | {"spec": document["spec"] | {"environment": {"name": "python"}}}


async def test_kubectl_alone_publishes_aliases_and_starts_a_canary(site, api):
    async def status(kind, name):
        return (await site.get(kind, name)).get("status", {})

    async def stepped():
        return (await status("CanaryConfig", "next")).get("weight") == 20

    async def all_gone():
        doomed = (("FunctionVersion", "hello-v1"), ("FunctionVersion", "hello-v2"))
        return not any([await site.get(*it) for it in (*doomed, ("FunctionAlias", "live"))])

    versioned = in_full(function(versioning={"mode": "auto"}))
    await site.apply(CANARY, ROUTE, ALIAS, versioned, in_full(package()), environment())
    await site.until_ready_is("FunctionAlias", "live", "Resolved")
    assert (await status("FunctionAlias", "live"))["resolvedVersion"] == "hello-v1"

    await site.patch("Package", "hello", {"spec": {"deployment": literal(b"main = 2")}})
    await until(stepped)
    assert (await site.get("FunctionAlias", "live"))["spec"]["weight"] == 80
    planned = await api.bus.plans.get(alias_key(site.namespace, "live"), Alias)
    assert planned.weights == {"hello-v1": 80, "hello-v2": 20}
    for name in planned.weights:
        revision = await api.bus.plans.get(revision_key(site.namespace, "hello", name), Revision)
        frozen = await site.get("FunctionVersion", name)
        assert frozen["spec"]["packageDigest"] == f"sha256:{revision.code.digest}"
    assert (await api.post("/v2/functions/hello/publish", {})).json["created"] is False

    await site.delete("Function", "hello")
    await until(all_gone)
    await site.until_ready_is("CanaryConfig", "next", "Aborted")


async def test_a_canary_that_failed_earlier_does_not_start_again(site):
    weights = {"type": "function-weights", "functionweights": {"hello": 100, "bad": 0}}
    canary = manifest(
        "CanaryConfig", "next", trigger="hello", oldfunction="hello", newfunction="bad"
    )
    functions = in_full(function()), in_full(function("bad", "hello"))
    await site.apply(
        environment(), in_full(package()), *functions, route(functionref=weights), canary
    )
    failed = {"status": {"status": "failed"}}
    await site.kube.patch(kind("CanaryConfig"), site.namespace, "next", failed, "status")
    async with site.controller():
        await site.until_ready_is("CanaryConfig", "next", "Failed")
    assert (await site.get("HTTPTrigger", "hello"))["spec"]["functionref"] == weights
