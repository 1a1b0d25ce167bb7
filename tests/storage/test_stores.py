import asyncio
import hashlib
import random
import tempfile
import time
import tracemalloc

import pytest

from fissile.bus import layout
from fissile.fetcher.archives import check_archive
from fissile.model.errors import Invalid, NotFound, TooLarge, Unavailable
from fissile.storage.archives import Archives, StorageSettings, archive_url, digest_of
from tests.support.archives import zip_of
from tests.support.waiting import until

pytestmark = pytest.mark.oldest_server

MIB = 1 << 20


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def noise(size):
    return random.Random(size).randbytes(size)


async def chunked(content):
    for start in range(0, len(content), 100_000):
        yield content[start : start + 100_000]


async def whole(chunks):
    return b"".join([chunk async for chunk in chunks])


async def stored_bytes(bus):
    return (await bus.jetstream.stream(layout.ARCHIVES))["state"]["bytes"]


@pytest.fixture(params=["bus", "s3"])
def settings(request):
    return request.getfixturevalue("s3_settings") if request.param == "s3" else StorageSettings()


@pytest.fixture
def archives(bus, settings):
    return Archives(bus, settings)


async def test_archives_come_back_as_they_were_stored(archives, tmp_path):
    empty, small, medium, large = contents = [noise(size) for size in (0, 9, MIB // 2 + 1, 9 * MIB)]
    (tmp_path / "file").write_bytes(large)
    digests = [
        await archives.put_bytes(empty),
        await archives.put_bytes(small),
        await archives.receive(chunked(medium), sha256(medium).upper()),
        await archives.put_file(tmp_path / "file"),
    ]
    assert digests == [sha256(content) for content in contents]
    assert [sha256(await whole(archives.read(digest))) for digest in digests] == digests
    listed = {archive.digest: archive.size for archive in await archives.list()}
    assert listed == {sha256(content): len(content) for content in contents}


@pytest.mark.parametrize("size", [9, MIB])
async def test_a_deleted_archive_is_gone_and_can_come_back(archives, bus, size):
    digest = await archives.put_bytes(noise(size))
    for _ in range(2):
        await archives.delete(digest)
    assert not await archives.exists(digest)
    assert not await archives.touch(digest)
    assert await stored_bytes(bus) == 0
    with pytest.raises(NotFound, match="upload it again"):
        await whole(archives.read(digest))
    await archives.put_bytes(noise(size))
    assert await whole(archives.read(digest)) == noise(size)


async def test_storing_again_renews_the_time(archives):
    digest = await archives.put_bytes(b"code")
    first = await archives.info(digest)

    async def renewed():
        await archives.put_bytes(b"code")
        return (await archives.info(digest)).time > first.time

    await until(renewed)
    assert abs(first.time - time.time()) < 120
    assert await whole(archives.read(digest)) == b"code"


async def test_a_refused_upload_leaves_nothing(bus, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    archives = Archives(bus, settings.model_copy(update={"max_archive_bytes": 2 * MIB}))

    async def endless():
        while True:
            yield bytes(100_000)

    async def cut_off():
        yield bytes(MIB)
        raise ConnectionResetError

    with pytest.raises(Invalid, match=f"{sha256(b'code')}, but its checksum says 0000"):
        await archives.receive(chunked(b"code"), "0" * 64)
    with pytest.raises(TooLarge, match="limit of 2 MiB"):
        await archives.receive(endless())
    with pytest.raises(TooLarge, match="limit of 2 MiB"):
        await archives.put_bytes(bytes(2 * MIB + 1))
    with pytest.raises(Invalid, match="leads out"):
        await archives.receive(chunked(zip_of({"../x": ""})), check=check_archive)
    with pytest.raises(ConnectionResetError):
        await archives.receive(cut_off())
    assert await archives.list() == []
    assert await stored_bytes(bus) == 0
    assert list(tmp_path.iterdir()) == []


async def test_an_archive_is_never_held_whole(archives):
    async def upload():
        for _ in range(64):
            yield bytes(MIB)

    await archives.put_bytes(b"the first call loads libraries")
    tracemalloc.start()
    try:
        digest = await archives.receive(upload())
        size = sum([len(chunk) async for chunk in archives.read(digest)])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size == 64 * MIB
    assert peak < size / 2


@pytest.mark.parametrize("size", [100_000, 2 * MIB])
async def test_simultaneous_uploads_keep_one_copy(bus, size):
    archives = Archives(bus)
    (digest,) = set(await asyncio.gather(*(archives.put_bytes(noise(size)) for _ in range(4))))
    assert await whole(archives.read(digest)) == noise(size)
    assert size < await stored_bytes(bus) < size * 1.1


async def test_a_read_goes_on_after_the_server_restarts(bus, nats_server):
    archives = Archives(bus)
    digest = await archives.put_bytes(noise(20 * MIB))
    chunks = archives.read(digest)
    first = await anext(chunks)
    nats_server.kill()
    nats_server.start()
    assert sha256(first + await whole(chunks)) == digest


async def test_what_a_killed_upload_left_is_swept(bus):
    archives = Archives(bus)
    kept = [await archives.put_bytes(noise(size)) for size in (9, MIB)]
    before = await stored_bytes(bus)
    await bus.writer.stored("$O.fissile_archives.C.killed", {}, bytes(1000))
    await archives.sweep(time.time() - 600)
    assert await stored_bytes(bus) > before
    await archives.sweep(time.time() + 600)
    assert await stored_bytes(bus) == before
    assert [sha256(await whole(archives.read(digest))) for digest in kept] == kept


async def test_a_nats_client_can_read_the_object_store(bus):
    digest = await Archives(bus).put_bytes(noise(MIB))
    store = await bus.connection.jetstream().object_store("fissile_archives")
    assert (await store.get(digest)).data == noise(MIB)


async def test_other_objects_in_the_bucket_are_not_ours(bus, s3_server, s3_settings):
    for key in (f"{s3_settings.s3_prefix}notes.txt", f"backups/{'0' * 64}"):
        s3_server.put_object(Bucket=s3_settings.s3_bucket, Key=key, Body=b"x")
    archives = Archives(bus, s3_settings)
    await archives.sweep(time.time())
    assert await archives.list() == []


async def test_wrong_s3_credentials_are_named_and_not_shown(bus, s3_settings):
    wrong = s3_settings.model_copy(update={"s3_secret_access_key": "hunter2"})
    with pytest.raises(Unavailable, match=r"403.*FISSILE_S3_") as raised:
        await Archives(bus, wrong).put_bytes(b"code")
    assert "hunter2" not in f"{raised.value} {wrong!r}"


async def test_only_a_digest_names_an_archive(bus):
    digest = sha256(b"")
    assert archive_url(digest) == f"fissile://archives/{digest}"
    assert digest_of(archive_url(digest)) == digest
    for text in (digest, "fissile://archives/../x", f"https://example.test/{digest}"):
        assert digest_of(text) is None
    for text in ("", ">", "../x", f"{digest}\n"):
        with pytest.raises(Invalid, match="not an archive id"):
            await Archives(bus).delete(text)
