from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fissile.components.builder.build_log import HEAD, STREAMED, TAIL, BuildLog
from fissile.model.resources.package import Package
from fissile.storage.builds import read_build_log

pytestmark = pytest.mark.oldest_server


def package(name="shop", uid="1"):
    document = {"metadata": {"name": name, "uid": uid}, "spec": {"environment": {"name": "python"}}}
    return Package.model_validate(document | {"status": {"buildstatus": "running"}})


async def write(bus, target, *pieces):
    async with BuildLog.open(bus, target) as log:
        for piece in pieces:
            log.write(piece)
        log.say("End")
        await log.finish()
    return log.summary()


@pytest.mark.parametrize("lines", [1, 3000, 10_000, 600_000])
async def test_a_long_log_keeps_its_start_and_its_end(bus, lines):
    printed = "".join(f"é {number}\n" for number in range(lines)).encode()
    pieces = [printed[start : start + 65_535] for start in range(0, len(printed), 65_535)]
    summary = await write(bus, package(), *pieces)
    kept = await read_build_log(bus, package())
    whole = printed.decode() + "End\n"
    for text, limit in ((summary, HEAD), (kept, STREAMED)):
        if len(printed) < limit + TAIL:
            assert text == whole
        else:
            assert len(text.encode()) < limit + TAIL + 70_000
            assert text.startswith(whole[:10_000])
            assert text.endswith(whole[-10_000:])
            assert "bytes are left out]" in text


async def test_a_new_build_replaces_only_its_own_packages_log(bus):
    await write(bus, package("other"), b"other")
    await write(bus, package(), b"old")
    await write(bus, package(), b"new")
    assert await read_build_log(bus, package()) == "new\nEnd\n"
    assert await read_build_log(bus, package("other")) == "other\nEnd\n"
    assert await read_build_log(bus, package(uid="made again")) == ""


async def test_no_line_is_lost_while_the_bus_is_down(bus, nats_server):
    async with BuildLog.open(bus, package()) as log:
        log.say("before")
        nats_server.kill()
        log.say("during")
        nats_server.start()
        await log.finish()
    assert await read_build_log(bus, package()) == "before\nduring\n"


PRINTED = (
    "\x1b[32mgrün\x1b[0m https://ada:p@s/s@index.test/simple git+https://token@git.test/a@v1\0 "
    "http://127.0.0.1:8080/@scope/a ada@example.test"
).encode()
LOGGED = (
    "grün https://***@index.test/simple git+https://***@git.test/a@v1\ufffd "
    "http://127.0.0.1:8080/@scope/a ada@example.test\nEnd\n"
)


@settings(derandomize=True, database=None, deadline=None)
@given(st.sets(st.integers(0, len(PRINTED))))
def test_passwords_and_terminal_codes_are_removed_however_output_is_cut(cuts):
    log = BuildLog(bus=None, subject="")
    edges = [0, *sorted(cuts), len(PRINTED)]
    for start, end in pairwise(edges):
        log.write(PRINTED[start:end])
    log.say("End")
    assert log.summary() == LOGGED
