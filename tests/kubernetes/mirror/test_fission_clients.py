"""What Fission's CLI, and scripts and controllers written for Fission, write and read."""

import hashlib

import aiohttp
import pytest

from fissile.bus.events.builds import BuildFinished
from fissile.components.controller.kubernetes import statuses
from fissile.components.controller.kubernetes.conventions import FINALIZER
from fissile.kube.client import Selection
from fissile.model.errors import Invalid
from fissile.model.plans import Revision, revision_key
from tests.controller.harness import (
    HELLO,
    environment,
    function,
    literal,
    manifest,
    package,
    route,
    timer,
    zipped,
)
from tests.kubernetes.mirror.observing import revision_where
from tests.kubernetes.mirroring import condition, kind
from tests.support.waiting import until

STORED = {"type": "url", "url": "http://storagesvc.fission/v1/archive?id=built"}


async def finish_build(site, api, name, digest=""):
    """It fails unless it has a digest."""
    await site.until_ready_is("Package", name, "BuildPending")
    waiting = await api.read(f"/v2/packages/{name}")
    identity = {"uid": waiting["metadata"]["uid"], "inputs": waiting["status"]["contentHash"]}
    outcome = {"success": bool(digest), "digest": digest, "log": "done"}
    await api.bus.ask(
        BuildFinished(namespace=site.namespace, package=name, **identity, **outcome), "controller"
    )
    await site.until_ready_is("Package", name, "BuildSucceeded" if digest else "BuildFailed")


async def test_another_controllers_condition_stays(site, api):
    await site.apply(environment(), function())
    await site.until_ready_is("Function", "hello", "PackageNotFound")
    scanned = {"type": "Scanned", "status": "True", "reason": "Clean", "observedGeneration": 7}
    theirs = {"metadata": {"name": "hello"}, "status": {"conditions": [scanned]}}
    await site.kube.apply(kind("Function"), site.namespace, theirs, "status", manager="scanner")
    await site.apply(package())
    await site.until_ready_is("Function", "hello", "Available")
    assert condition(await site.get("Function", "hello"), "Scanned") == scanned


async def test_scripts_find_the_content_hash_and_whether_a_trigger_was_taken_up(site, api):
    async def content_hash():
        await site.until_ready_is("Package", "hello", "NoBuildRequired")
        return (await site.get("Package", "hello"))["status"]["contentHash"]

    await site.apply(environment(), package(), function(), route(), timer())
    first = await content_hash()
    await site.apply(package(code=b"main = 2"))
    assert "" != first != await content_hash()

    for document, broken, name in [
        (route(), {"relativeurl": "/{open"}, "RouteAdmitted"),
        (timer(), {"cron": "often"}, "Scheduled"),
    ]:
        address = document["kind"], document["metadata"]["name"]
        await site.patch(*address, {"spec": broken})
        await site.until_ready_is(*address, "Invalid")
        assert condition(await site.get(*address), name)["status"] == "False"
    await site.apply(route())
    await site.until_ready_is("HTTPTrigger", "hello", "RouteAdmitted")
    assert condition(await site.get("HTTPTrigger", "hello"), "RouteAdmitted")["status"] == "True"


async def test_a_new_package_is_pending_and_setting_that_again_rebuilds_it(site):
    await site.apply(environment(), package(source=literal(HELLO)))
    assert (await site.get("Package", "hello"))["status"] == {"buildstatus": "pending"}
    async with site.controller() as api:
        await finish_build(site, api, "hello")
        pending = {"status": {"buildstatus": "pending"}}
        await site.kube.patch(kind("Package"), site.namespace, "hello", pending, "status")
        await finish_build(site, api, "hello", "a" * 64)


async def test_a_function_can_be_written_as_it_was_read_while_its_package_builds(
    site, api, monkeypatch
):
    monkeypatch.setattr(statuses, "_AFTER_PACKAGE_UPDATE", 600)
    await site.apply(environment(), package(), function())
    await site.until_ready_is("Package", "hello", "NoBuildRequired")
    await site.until_ready_is("Function", "hello", "Available")
    await site.apply(package(source=literal(HELLO)))
    await site.until_ready_is("Package", "hello", "BuildPending")
    read = await site.get("Function", "hello")
    await finish_build(site, api, "hello", "a" * 64)

    read["spec"]["concurrency"] = 3
    await site.kube.replace(kind("Function"), site.namespace, read)
    await site.until_ready_is("Function", "hello", "Available")


async def test_a_new_source_replaces_what_fissions_builder_made_of_the_old_one(site, api):
    await site.apply(environment(), package(source=literal(HELLO), deployment=STORED), function())
    await finish_build(site, api, "hello", "a" * 64)
    await site.patch("Package", "hello", {"spec": {"source": literal(b"main = 2")}})
    await finish_build(site, api, "hello", "b" * 64)
    assert "deployment" not in (await site.get("Package", "hello"))["spec"]
    await revision_where(api, lambda it: it.code and it.code.digest == "b" * 64)


async def test_our_download_never_gives_a_status_that_fissions_fetcher_refuses(site, api):
    async def build_status():
        return (await site.get("Package", "hello"))["status"]["buildstatus"]

    await site.apply(environment(), package(deployment=STORED))
    await site.until_ready_is("Package", "hello", "BuildPending")
    assert await build_status() == "none"
    await finish_build(site, api, "hello")
    assert await build_status() == "none"
    assert (await api.read("/v2/packages/hello"))["status"]["buildstatus"] == "failed"
    pending = {"status": {"buildstatus": "pending"}}
    await site.kube.patch(kind("Package"), site.namespace, "hello", pending, "status")
    await finish_build(site, api, "hello", "a" * 64)
    assert await build_status() == "succeeded"


async def test_fissions_finalizer_does_not_hold_a_deleted_function(site, api):
    async def finalizers_are(expected):
        return (await site.get("Function", "hello"))["metadata"]["finalizers"] == expected

    await site.apply(function())
    await site.patch("Function", "hello", {"metadata": {"finalizers": [FINALIZER, "a.b/other"]}})
    await site.until_ready_is("Function", "hello", "EnvironmentNotFound")
    assert await finalizers_are([FINALIZER, "a.b/other"])
    await site.delete("Function", "hello")
    await until(lambda: finalizers_are(["a.b/other"]))
    await site.patch("Function", "hello", {"metadata": {"finalizers": None}})


async def test_fissions_cli_finds_our_versions_and_its_own_run_what_was_built(site, api):
    await api.apply(environment(), package(source=literal(HELLO)))
    await finish_build(site, api, "hello", "a" * 64)
    await api.apply(function(versioning={"mode": "manual"}))
    assert (await api.post("/v2/functions/hello/publish", {})).json["created"]
    uid = (await site.get("Function", "hello"))["metadata"]["uid"]
    labels = f"fission.io/function-name=hello,fission.io/function-uid={uid}"

    async def found():
        selection = Selection(kind("FunctionVersion"), site.namespace, labels)
        return (await site.kube.list(selection)).items

    (first,) = await found()
    # As the last release stored it.
    await site.patch("FunctionVersion", "hello-v1", {"metadata": {"labels": None}})
    await until(found)

    # Fission's CLI copies the package, and can see only its source.
    snapshot = function(package_name="hello-v2-pkg")["spec"]
    digest = f"sha256:{hashlib.sha256(HELLO).hexdigest()}"
    spec = first["spec"] | {"sequence": 2, "snapshot": snapshot, "packageDigest": digest}
    second = manifest("FunctionVersion", "hello-v2", **spec)
    second["metadata"]["annotations"] = {"fission.io/source-package": "hello"}
    await site.apply(second, package("hello-v2-pkg", source=literal(HELLO)))
    await finish_build(site, api, "hello-v2-pkg", "b" * 64)

    async def runs_the_build():
        key = revision_key(site.namespace, "hello", "hello-v2")
        planned = await api.bus.plans.get(key, Revision)
        return planned and planned.code and planned.code.digest == "b" * 64

    await until(runs_the_build)
    assert not (await api.post("/v2/functions/hello/publish", {})).json["created"]

    labelled = await api.patch(
        "/v2/functionversions/hello-v2", {"metadata": {"labels": {"a": "b"}}}
    )
    assert labelled.status == 200, labelled.text
    for address, change in [
        (("FunctionVersion", "hello-v2"), {"snapshot": {"environment": "other"}}),
        (("Environment", "python"), {"version": 2}),
    ]:
        with pytest.raises(Invalid, match="cannot change"):
            await site.patch(*address, {"spec": change})


async def test_a_large_archive_is_uploaded_as_to_fissions_storage_service(site, unused_tcp_port):
    port, code = unused_tcp_port, zipped({"main.py": HELLO})
    url, digest = f"http://127.0.0.1:{port}/v1/archive", hashlib.sha256(code).hexdigest()
    async with site.controller(fission_storage_port=port) as api, aiohttp.ClientSession() as cli:

        async def upload(content):
            form = aiohttp.FormData()
            form.add_field("uploadfile", content, filename="code.zip")
            return await cli.post(url, data=form)

        assert await (await upload(code)).json() == {"id": digest}
        described = await cli.head(url, params={"id": digest})
        assert described.headers["X-FISSION-STORAGETYPE"] == "local"
        assert await (await cli.get(url, params={"id": digest})).read() == code
        for refused in (
            cli.get(url),
            cli.get(url, params={"id": "../x"}),
            cli.post(url, data=code),
        ):
            assert (await refused).status in (400, 404)
        damaged = await upload(code[:-30])
        assert (damaged.status, "zip" in damaged.reason) == (400, True)

        stored = {"url": f"http://storagesvc.fissile/v1/archive?id={digest}"}
        await site.apply(environment(), package(deployment=stored), function())
        await site.until_ready_is("Package", "hello", "NoBuildRequired")
        await revision_where(api, lambda it: it.code and it.code.digest == digest)
