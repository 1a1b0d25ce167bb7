import json
import time

import pytest

from fissile.bus import layout
from fissile.components.builder.build_log import BuildLog
from fissile.components.builder.collector import Collector
from fissile.components.builder.results import Result, Results
from fissile.fetcher import layers
from fissile.model.plans import Code, Revision
from fissile.model.resources.package import Package
from fissile.storage.archives import Archives, archive_url
from tests.builder.projects import Projects, literal, returning
from tests.support.archives import zip_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.oldest_server

GRACE = 1000


def package(name, status=None, **spec):
    spec |= {"environment": {"name": "python"}}
    return Package.model_validate(
        {"metadata": {"name": name}, "spec": spec, "status": status or {}}
    )


@pytest.fixture
def archives(bus):
    return Archives(bus)


@pytest.fixture
def collect(bus, archives):
    """Collects as if so many seconds had passed, and returns what is left."""
    collector, start = Collector(bus, archives, GRACE), time.time()

    async def after(seconds):
        await collector.collect(start + seconds)
        return {archive.digest for archive in await archives.list()}

    return after


async def test_only_what_nothing_refers_to_is_collected(bus, archives, collect):
    names = ("source", "inline", "last good", "revision", "cached", "unused")
    digests = {name: await archives.put_bytes(name.encode()) for name in names}
    for each in (
        package("a", source={"url": archive_url(digests["source"])}),
        package("b", source=literal("inline"), status={"archive": digests["last good"]}),
    ):
        await bus.resources.put(each.key, each)
    revision = Revision(
        id="1", namespace="default", name="f", code=Code(digest=digests["revision"])
    )
    await bus.plans.put(revision.key, revision)
    await Results(bus, archives).keep("default.key", Result(digest=digests["cached"], log=""))

    everything = set(digests.values())
    assert await collect(0) == await collect(GRACE - 1) == everything
    assert await collect(2 * GRACE) == everything - {digests["unused"]}


async def test_a_layer_stays_for_as_long_as_code_that_names_it(bus, archives, collect):
    layer = await archives.put_bytes(b"packages")
    code = await archives.put_bytes(zip_of({layers.MARK + layer: "", layers.CODE: "pass"}))
    version = Revision(id="1", namespace="default", name="f", code=Code(digest=code))
    await bus.plans.put(version.key, version)
    assert await collect(0) == await collect(2 * GRACE) == {layer, code}
    await bus.plans.delete(version.key)
    left = [await collect(turn * 2 * GRACE) for turn in (2, 3, 4, 5)]
    assert left == [{layer, code}, {layer}, {layer}, set()]


async def test_the_grace_period_starts_when_the_last_reference_goes(bus, archives, collect):
    digest = await archives.put_bytes(b"code")
    assert await collect(0) == {digest}
    user = package("a", deployment={"url": archive_url(digest)})
    await bus.resources.put(user.key, user)
    assert await collect(5 * GRACE) == {digest}
    await bus.resources.delete(user.key)
    assert await collect(6 * GRACE) == {digest}
    assert await collect(8 * GRACE) == set()


async def test_a_recent_upload_is_spared_however_long_it_was_unused(archives, collect):
    digest = await archives.put_bytes(b"code")
    await collect(-5 * GRACE)
    assert await collect(0) == {digest}


async def test_a_cached_build_whose_archive_was_deleted_is_no_hit(bus, archives):
    results, digest = Results(bus, archives), await archives.put_bytes(b"built")
    await results.keep("default.key", Result(digest=digest, log=""))
    assert (await results.find("default.key")).digest == digest
    await archives.delete(digest)
    assert await results.find("default.key") is None


async def test_the_log_of_a_deleted_package_goes(bus, collect):
    kept, deleted = package("kept"), package("deleted")
    await bus.resources.put(kept.key, kept)
    for each in (deleted, kept):
        async with BuildLog.open(bus, each):
            pass
    await collect(0)
    info = await bus.jetstream.call(f"STREAM.INFO.{layout.BUILDS}", {"subjects_filter": ">"})
    assert list(info["state"]["subjects"]) == ["fissile.builds.default.kept"]


def test_a_running_fissile_collects_by_itself(start_platform):
    projects = Projects(start_platform(env={"FISSILE_ARCHIVE_GRACE": "2"}))
    projects.environment("python")
    package_name = projects.package(deployment=literal(returning("kept")))
    unused = json.loads(projects.request("POST", "/v2/archives", b"unused"))["id"]
    eventually(lambda: unused.encode() not in projects.request("GET", "/v2/archives"))
    assert projects.call(projects.function(package_name)) == "kept"
