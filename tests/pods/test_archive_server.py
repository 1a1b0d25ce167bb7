import aiohttp

from fissile.executor.backends.kubernetes.archive_server import ArchiveServer
from fissile.storage.archives import Archives


async def test_a_link_gives_one_archive_for_a_while(bus):
    archives = Archives(bus)
    mine, other = await archives.put_bytes(b"mine"), await archives.put_bytes(b"other")
    async with (
        ArchiveServer(archives, bus.signer).listen("127.0.0.1", 0) as server,
        aiohttp.ClientSession() as session,
    ):

        async def get(url):
            async with session.get(url) as response:
                return response.status, await response.read()

        link = server.url(mine, 600)
        assert await get(link) == (200, b"mine")
        for refused in (link.replace(mine, other), link.partition("?")[0], server.url(mine, -1)):
            assert (await get(refused))[0] == 403
        assert (await get(server.url("0" * 64, 600)))[0] == 404
