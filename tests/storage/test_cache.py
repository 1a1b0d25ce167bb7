import asyncio
import os
import random
import shutil

import pytest

from fissile.fetcher.cache import CodeCache
from fissile.model.errors import Invalid, NotFound
from fissile.model.plans import Code
from fissile.storage.archives import Archives
from tests.support.archives import files_in, names_in, zip_of
from tests.support.waiting import until

SMALL = {"main.py": b"x = 1", "lib/util.py": b"y = 2"}
LARGE = SMALL | {"model.bin": random.Random(1).randbytes(2 << 20)}
MANY = {f"m{number}.py": b"" for number in range(300)}


class WatchedArchives(Archives):
    """Counts reads, and can hold them up."""

    def __init__(self, bus):
        super().__init__(bus)
        self.reads = []
        self.gates = {}

    async def read(self, digest):
        self.reads.append(digest)
        async for chunk in super().read(digest):
            yield chunk
            if digest in self.gates:
                await self.gates[digest].wait()


@pytest.fixture
def archives(bus):
    return WatchedArchives(bus)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "code"


@pytest.fixture
def cache(folder, archives):
    return CodeCache(folder, archives)


@pytest.fixture
def store(archives):
    async def put(content, **fields):
        content = zip_of(content) if isinstance(content, dict) else content
        return Code(digest=await archives.put_bytes(content), **fields)

    return put


@pytest.mark.parametrize("files", [SMALL, LARGE, MANY])
async def test_code_is_fetched_once_for_everyone(cache, folder, archives, store, files):
    code = await store(files)
    (path,) = set(await asyncio.gather(*(cache.get(code) for _ in range(5))))
    assert files_in(path) == files
    assert await CodeCache(folder, archives).get(code) == path
    assert archives.reads == [code.digest]
    assert names_in(folder) == [code.digest]


async def test_a_single_file_and_a_kept_archive_stay_files(cache, store):
    assert (await cache.get(await store(b"x = 1"))).read_bytes() == b"x = 1"
    for files in (SMALL, LARGE):
        assert (await cache.get(await store(files))).is_dir()
        packed = await cache.get(await store(files, keep_archive=True))
        assert packed.read_bytes() == zip_of(files)


async def test_both_spellings_of_an_entrypoint_share_one_entry(cache, archives, store):
    files = {"hello/hello.py": b"x"}
    short = await cache.get(await store(files, entrypoint="hello.main"))
    long = await cache.get(await store(files, entrypoint="hello.hello.main"))
    assert (files_in(short), files_in(long)) == ({"hello.py": b"x"}, files)
    assert len(archives.reads) == 1


async def test_a_slow_fetch_holds_up_no_other_and_outlives_a_caller(cache, folder, archives, store):
    large = await store(LARGE)
    gate = archives.gates[large.digest] = asyncio.Event()
    impatient, patient = (asyncio.create_task(cache.get(large)) for _ in range(2))
    await until(lambda: archives.reads)
    assert files_in(await cache.get(await store(SMALL))) == SMALL
    assert not (folder / large.digest).exists()
    impatient.cancel()
    gate.set()
    assert files_in(await patient) == LARGE


async def test_two_caches_can_share_a_folder(folder, archives, store):
    code = await store(LARGE)
    paths = await asyncio.gather(*(CodeCache(folder, archives).get(code) for _ in range(2)))
    assert [files_in(path) for path in paths] == [LARGE, LARGE]
    assert names_in(folder) == [code.digest]


@pytest.mark.parametrize("files", [SMALL, LARGE])
async def test_a_bad_archive_leaves_nothing(cache, folder, store, files):
    with pytest.raises(Invalid, match=r"'\.\./x' leads out"):
        await cache.get(await store(files | {"../x": b""}))
    assert names_in(folder) == []


async def test_a_damaged_archive_is_noticed_and_a_failure_is_not_cached(
    cache, bus, archives, store
):
    code = await store(SMALL)
    await bus.writer.stored(f"$O.fissile_archives.C.{code.digest}", {}, b"other bytes")
    with pytest.raises(Invalid, match="damaged in the store"):
        await cache.get(code)
    await archives.delete(code.digest)
    with pytest.raises(NotFound):
        await cache.get(code)
    assert files_in(await cache.get(await store(SMALL))) == SMALL


async def test_code_that_was_removed_from_the_disk_is_fetched_again(cache, folder, store):
    code = await store(SMALL)
    for removed in (await cache.get(code), folder):
        shutil.rmtree(removed)
        assert files_in(await cache.get(code)) == SMALL


async def test_eviction_takes_the_oldest_but_never_what_runs(folder, archives, store, tmp_path):
    cache = CodeCache(folder, archives, size_limit=3000, grace=0)
    codes = [await store(letter * 1000) for letter in (b"a", b"b", b"c", b"d")]
    paths = [await cache.get(code) for code in codes]
    await cache.get(codes[1])
    (tmp_path / "deployarchive").symlink_to(paths[0])

    await cache.evict(lambda: [tmp_path / "deployarchive"])
    assert [path.exists() for path in paths] == [True, True, False, True]

    restarted = CodeCache(folder, archives, lifetime=0, grace=0)
    await restarted.evict(lambda: [tmp_path / "deployarchive"])
    assert names_in(folder) == [codes[0].digest]
    assert (await cache.get(codes[2])).read_bytes() == b"c" * 1000


async def test_eviction_spares_what_was_just_handed_out(folder, archives, store):
    cache = CodeCache(folder, archives, size_limit=0, lifetime=0)
    path = await cache.get(await store(SMALL))
    (folder / "unfinished-crashed").mkdir()
    for entry in folder.iterdir():
        os.utime(entry, (0, 0))
    await cache.evict(list)
    assert list(folder.iterdir()) == [path.parent]
