"""The test plays the builder."""

import asyncio
import hashlib

import aiohttp
import pytest

from fissile.bus.events.builds import BuildFinished, BuildRequested, BuildStarted
from fissile.model.resources.environment import Environment
from fissile.model.resources.package import Package
from fissile.storage.archives import Archives
from fissile.storage.builds import LOG_END, LOG_START, build_inputs, log_subject
from tests.controller.harness import (
    HELLO,
    environment,
    footprint,
    function,
    literal,
    package,
    revision,
    zipped,
)
from tests.support.waiting import until

PACKAGE = "/v2/packages/hello"


def from_source(text=b"one"):
    return package(source=literal(zipped({"main.py": text})))


class Build:
    @classmethod
    async def take(cls, bus):
        self = cls()
        stored = await bus.resources.get("packages.default.hello", Package)
        inputs = build_inputs(
            stored, await bus.resources.get("environments.default.python", Environment)
        )
        self.bus = bus
        self.facts = {"namespace": "default", "package": "hello", "uid": stored.metadata.uid}
        self.facts["inputs"] = inputs
        await until(lambda: bus.members.live("controller"))
        assert await self.tell(BuildStarted(**self.facts)) == ""
        return self

    async def tell(self, question):
        return (await self.bus.ask(question, "controller", timeout=20)).given[0].problem

    async def succeed(self, result):
        self.digest = await Archives(self.bus).put_bytes(result)
        return await self.tell(BuildFinished(**self.facts, success=True, digest=self.digest))

    async def fail(self, log="it broke"):
        return await self.tell(BuildFinished(**self.facts, success=False, log=log))


async def status(api):
    return (await api.read(PACKAGE))["status"]["buildstatus"]


@pytest.fixture
async def pending(api):
    await api.apply(environment(), from_source(), function())


async def test_a_first_build(api, bus):
    requests = asyncio.Queue()
    await bus.on(BuildRequested, requests.put)
    await bus.share_queue("builder")
    await bus.connection.flush()
    await api.apply(environment(), from_source(), function())
    assert (await requests.get()).package == "hello"
    assert (await status(api), (await revision(bus)).obstacle.passing) == ("pending", True)
    assert (await api.get(f"{PACKAGE}/deployment")).status == 404

    build = await Build.take(bus)
    assert await status(api) == "running"
    await build.succeed(b"built")
    found = await revision(bus)
    assert (found.obstacle, found.code.digest) == (None, build.digest)
    read = await api.read(PACKAGE)
    assert read["spec"]["deployment"]["checksum"]["sum"] == build.digest
    assert (await api.get(PACKAGE, raw="1")).body == b"built"
    assert (await api.get(f"{PACKAGE}/source")).body == zipped({"main.py": b"one"})

    before = await footprint(bus)
    assert await api.apply(from_source()) == await api.apply(read) == ["unchanged"]
    assert await footprint(bus) == before


async def test_the_last_good_build_serves_while_the_next_runs_and_fails(api, bus, pending):
    await (await Build.take(bus)).succeed(b"good")
    good = await revision(bus)
    await api.patch(PACKAGE, {"spec": from_source(b"two")["spec"]})
    held = (await revision(bus)).model_copy(update={"update": None})
    assert (await status(api), held) == ("pending", good)
    await (await Build.take(bus)).fail("\x1b" * 100_000 + "the end")
    assert (await status(api), await revision(bus)) == ("failed", good)
    assert (await api.get(f"{PACKAGE}/log")).text.endswith("the end")
    assert await api.condition("/v2/functions/hello") == ("True", "Available")
    failed = ("False", "PackageBuildFailed")
    assert await api.condition("/v2/functions/hello", "PackageReady") == failed


async def test_a_failed_build_is_tried_again_by_apply_and_by_rebuild(api, bus, pending):
    assert "is not in failed state" in (await api.post(f"{PACKAGE}/rebuild")).text
    await (await Build.take(bus)).fail()
    assert not (await revision(bus)).obstacle.passing
    await api.patch(PACKAGE, {"metadata": {"labels": {"a": "b"}}})
    assert await status(api) == "failed"

    assert (await api.apply(from_source()), await status(api)) == (["updated"], "pending")
    build = await Build.take(bus)
    outcome = BuildFinished(**build.facts, success=False)
    await build.tell(outcome)
    assert (await api.post(f"{PACKAGE}/rebuild")).status == 200
    await build.tell(outcome)
    assert await status(api) == "pending"


async def test_a_package_without_code_has_failed(api, bus, hello):
    await api.patch(PACKAGE, {"spec": {"deployment": None}})
    assert (await status(api), (await revision(bus)).code) == ("failed", None)
    assert "no source to build" in (await api.post(f"{PACKAGE}/rebuild")).text


async def test_the_newest_source_wins(api, bus, pending):
    slow = await Build.take(bus)
    await api.apply(from_source(b"two"))
    fast = await Build.take(bus)
    assert "has changed" in await slow.succeed(b"old")
    assert await status(api) == "running"
    await fast.succeed(b"new")
    assert (await revision(bus)).code.digest == fast.digest


async def test_code_that_is_given_wins_over_a_build_that_still_runs(api, bus, pending):
    build = await Build.take(bus)
    await api.patch(PACKAGE, {"spec": {"deployment": literal(HELLO)}})
    assert "has changed" in await build.succeed(b"late")
    assert (await status(api), (await api.get(PACKAGE, raw="")).body) == ("none", HELLO)


async def test_a_copy_from_before_a_build_cannot_bring_the_old_result_back(api, bus, pending):
    await (await Build.take(bus)).succeed(b"old")
    await api.apply(from_source(b"two"))
    copy = await api.read(PACKAGE)
    await (await Build.take(bus)).succeed(b"new")
    assert (await api.put(PACKAGE, copy)).status == 409


async def test_another_builder_command_builds_again(api, bus, pending):
    await (await Build.take(bus)).succeed(b"built")
    await api.apply(environment(poolsize=5))
    assert await status(api) == "succeeded"
    await api.apply(environment(builder={"command": "make"}))
    assert await status(api) == "pending"


async def test_a_deployment_at_a_url_is_fetched_and_keeps_its_url(api, bus):
    remote = package(deployment={"url": "https://files.example.test/app.zip"})
    await api.apply(environment(), remote, function())
    assert await status(api) == "pending"
    build = await Build.take(bus)
    await build.succeed(b"fetched")
    assert await api.apply(remote) == ["unchanged"]
    assert (await revision(bus)).code.digest == build.digest


async def test_the_log_is_followed_live(api, bus, pending):
    build = await Build.take(bus)
    subject = log_subject("default", "hello")
    await bus.writer.stored(subject, {LOG_START: build.facts["uid"]}, b"first\n")
    async with api.session.get(f"{api.url}{PACKAGE}/log?follow") as response:
        assert await response.content.readline() == b"first\n"
        await bus.writer.stored(subject, {}, b"second\n")
        await build.succeed(b"built")
        await bus.writer.stored(subject, {LOG_END: "1"}, b"")
        assert await response.read() == b"second\n"


async def test_archives_go_in_and_out_whole(api, hello):
    content = zipped({"main.py": HELLO, "data": bytes(range(256)) * 12_000})
    digest = hashlib.sha256(content).hexdigest()
    made = await api.post("/v2/archives", data=content, checksum=digest)
    assert (made.status, made.json["id"], made.json["size"]) == (201, digest, len(content))
    assert (await api.get(f"/v2/archives/{digest}")).body == content
    assert (await api.head(f"/v2/archives/{digest}")).status == 200
    assert digest in [it["id"] for it in await api.read("/v2/archives")]

    await api.patch(PACKAGE, {"spec": {"deployment": {"url": made.json["url"]}}})
    assert "package 'hello'" in (await api.delete(f"/v2/archives/{digest}")).text
    await api.apply(package())
    assert (await api.delete(f"/v2/archives/{digest}")).status == 200
    assert (await api.head(f"/v2/archives/{digest}")).status == 404


async def test_the_old_storage_paths(api):
    path, form = "/proxy/storage/v1/archive", aiohttp.FormData()
    form.add_field("uploadfile", HELLO, filename="hello.py")
    digest = (await api.post(path, data=form)).json["id"]
    assert (await api.get(path, id=digest)).body == HELLO
    await api.delete(path, id=digest)
    assert (await api.get(path, id=digest)).status == 404


async def test_bad_uploads_leave_nothing(api, bus):
    before = await footprint(bus)
    wrong_field = aiohttp.FormData()
    wrong_field.add_field("file", HELLO, filename="hello.py")
    no_boundary = {"Content-Type": "multipart/form-data"}
    cases = [
        (api.post("/v2/archives", data=HELLO, checksum="0" * 64), "0" * 64),
        (api.post("/v2/archives", data=zipped({"/etc/x": b""})), "leads out of the archive"),
        (api.post("/v2/archives", data=zipped({"a": b"b"})[:-9]), "damaged"),
        (api.post("/v2/archives", data=wrong_field), "uploadfile"),
        (api.post("/v2/archives", data=HELLO, headers=no_boundary), "malformed"),
        (api.get("/v2/archives/nonsense"), "not an archive id"),
    ]
    for request, cause in cases:
        answer = await request
        assert (answer.status, cause in answer.text) == (400, True), answer.text
    assert await footprint(bus) == before
