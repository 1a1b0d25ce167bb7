"""CRDs that know fewer fields than Fissile does."""

import copy

import pytest

from fissile.components.controller.kubernetes import crds
from fissile.kube.kinds import DEFINITIONS
from tests.controller.harness import (
    environment,
    timer,
)
from tests.kubernetes.mirroring import (
    kind,
)
from tests.support.waiting import until


@pytest.fixture
async def narrow_schema(site):
    """Time triggers as a CRD would have them that knows nothing of Fissile's fields."""
    ours = next(it for it in crds.definitions() if it["spec"]["names"]["kind"] == "TimeTrigger")
    narrow = copy.deepcopy(ours)
    parts = narrow["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    text = {"type": "string"}
    reference = {"type": text, "name": text | {"pattern": "^[-a-z0-9]+$"}}
    parts["spec"]["properties"] = {
        "cron": text,
        "functionref": {"type": "object", "properties": reference},
    }
    del parts["status"]["properties"]["observedGeneration"]

    async def use(definition, keeps_timezone):
        async def in_force():
            probe = timer("probe", functionref={"name": "a"}, timezone="UTC")
            kept = await site.kube.create(kind("TimeTrigger"), site.namespace, probe, dry_run=True)
            return ("timezone" in kept["spec"]) == keeps_timezone

        versions = {"spec": {"versions": definition["spec"]["versions"]}}
        await site.kube.patch(DEFINITIONS, "", ours["metadata"]["name"], versions)
        await until(in_force)

    found = await site.kube.get(DEFINITIONS, "", ours["metadata"]["name"])
    await use(narrow, False)
    yield
    await use(found, "timezone" in str(found["spec"]))


async def test_a_narrower_schema_loses_no_field_and_draws_no_repeated_writes(site, narrow_schema):
    async with site.controller() as api:
        await api.apply(timer(functionref="my_fn", timezone="Europe/Oslo"))
        await site.until_ready_is("TimeTrigger", "nightly", "FunctionNotFound")
    stored = await site.patch("TimeTrigger", "nightly", {"spec": {"cron": "0 4 * * *"}})
    assert stored["spec"] == {"cron": "0 4 * * *", "functionref": {"type": "name", "name": "my-fn"}}

    async with site.controller() as api:
        spec = (await api.read("/v2/triggers/time/nightly"))["spec"]
        assert (spec["cron"], spec["timezone"]) == ("0 4 * * *", "Europe/Oslo")
        assert spec["functionref"]["name"] == "my_fn"

        await site.patch("TimeTrigger", "nightly", {"spec": {"functionref": {"name": "other"}}})
        ready = await site.until_ready_is("TimeTrigger", "nightly", "FunctionNotFound")
        assert "'other'" in ready["message"]

        before = await status_writes(site)
        for name in ("a", "b", "c"):
            await site.apply(environment(name))
            await site.until_ready_is("Environment", name, "Available")
        assert 0 < before == await status_writes(site)


async def status_writes(site):
    """By the API server's own count, which includes writes that change nothing."""
    async with site.kube.connection.request("GET", "/metrics") as response:
        lines = (await response.text()).splitlines()
    marks = ("apiserver_request_total{", 'resource="timetriggers"', 'subresource="status"')
    return sum(int(line.split()[-1]) for line in lines if all(mark in line for mark in marks))
