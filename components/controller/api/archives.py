"""Archives, streamed in and out."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path

from aiohttp import BodyPartReader, web

from fissile.components.controller.admission.rules import name_some
from fissile.components.controller.api.endpoint import BYTES, Call, Endpoint, Query, Shape, scoped
from fissile.components.controller.catalog import archive_link
from fissile.fetcher import layers
from fissile.fetcher.archives import check_archive, remove
from fissile.fetcher.worker import pack_async, unpack_async
from fissile.model.errors import Conflict, Invalid, NotFound
from fissile.model.resources.base import Resource
from fissile.service.zip_writer import chunks_of
from fissile.storage.archives import StoredArchive, archive_url

_OLD_PATH = "/proxy/storage/v1/archive"
_FORM_FIELD = "uploadfile"


class Uploading(Query):
    checksum: str = ""


class ById(Query):
    id: str = ""


class ArchiveInfo(Shape):
    id: str
    url: str
    size: int
    modified: float


async def send_archive(call: Call, digest: str) -> web.StreamResponse:
    size = (await _find(call, digest)).size
    stream = await call.begin(BYTES, {"Content-Length": str(size)})
    async with aclosing(call.services.archives.read(digest)) as chunks:
        async for chunk in chunks:
            await stream.write(chunk)
    return stream


async def send_code(call: Call, digest: str) -> web.StreamResponse:
    """What runs, as one archive: with the dependency layer's packages beside the source."""
    archives = call.services.archives
    await _find(call, digest)
    if not (layer := await archives.layer_of(digest)):
        return await send_archive(call, digest)
    folder = Path(tempfile.mkdtemp(prefix="fissile-download-"))
    try:
        for each in (digest, layer):
            await archives.download(each, folder / "archive")
            await unpack_async(folder / "archive", folder / each)
        code, whole = folder / digest / layers.CODE, folder / "whole"
        await asyncio.to_thread(layers.combine, code, folder / layer, whole)
        await pack_async(whole, archive := folder / "archive")
        stream = await call.begin(BYTES, {"Content-Length": str(archive.stat().st_size)})
        for chunk in chunks_of(archive):
            await stream.write(chunk)
        return stream
    finally:
        await asyncio.shield(asyncio.to_thread(remove, folder))


async def upload(call: Call, query: Uploading) -> ArchiveInfo:
    archives = call.services.archives
    if call.request.content_type == "multipart/form-data":
        chunks = form_file(call.request)
    else:
        chunks = call.chunks(archives.size_limit, "an archive")
    expected = query.checksum.lower().removeprefix("sha256:") or None
    return _describe(await _find(call, await archives.receive(chunks, expected, check_archive)))


async def index(call: Call, query: Query) -> list[ArchiveInfo]:
    return [_describe(stored) for stored in await call.services.archives.list()]


async def download(call: Call, query: Query) -> web.StreamResponse:
    return await send_archive(call, _digest(call, query))


async def probe(call: Call, query: Query) -> web.StreamResponse:
    digest = _digest(call, query)
    # Whoever asks is about to refer to it instead of uploading it.
    await call.services.archives.touch(digest)
    size = (await _find(call, digest)).size
    return await call.begin(BYTES, {"Content-Length": str(size)})


async def delete(call: Call, query: Query) -> None:
    store, digest = call.services.store, _digest(call, query)
    async with store.lock:
        await _find(call, digest)
        await store.sync()
        if users := store.catalog.users(archive_link(digest), Resource):
            raise Conflict(f"the archive is used by {name_some(users)}; delete that first")
        archives = call.services.archives
        for other in await archives.list():
            users = store.catalog.users(archive_link(other.digest), Resource)
            if users and await archives.layer_of(other.digest) == digest:
                raise Conflict(
                    f"it holds the dependencies of {name_some(users)}; delete that first"
                )
        await archives.delete(digest)


def _digest(call: Call, query: Query) -> str:
    return query.id if isinstance(query, ById) else call.request.match_info["id"]


async def _find(call: Call, digest: str) -> StoredArchive:
    if found := await call.services.archives.info(digest):
        return found
    raise NotFound(f"no archive {digest}; see `fissile archive list`")


def _describe(stored: StoredArchive) -> ArchiveInfo:
    digest = stored.digest
    return ArchiveInfo(id=digest, url=archive_url(digest), size=stored.size, modified=stored.time)


async def form_file(request: web.Request) -> AsyncIterator[bytes]:
    try:
        async for part in await request.multipart():
            if isinstance(part, BodyPartReader) and part.name == _FORM_FIELD:
                while chunk := await part.read_chunk(1 << 20):
                    yield chunk
                return
    except ValueError as error:
        raise Invalid(f"the multipart form is malformed: {error}") from None
    raise Invalid(f"the form has no field {_FORM_FIELD!r}; put the archive there")


_ONE = "/v2/archives/{id}"

ENDPOINTS = scoped(
    "installation",
    Endpoint("GET", "/v2/archives", "List archives", index, answer=list[ArchiveInfo]),
    Endpoint(
        "POST",
        "/v2/archives",
        "Upload one",
        upload,
        Uploading,
        BYTES,
        ArchiveInfo,
        201,
        scope="shared",
    ),
    Endpoint("GET", _ONE, "Download an archive", download, answer=BYTES),
    Endpoint(
        "HEAD", _ONE, "See whether an archive is stored", probe, scope="shared", action="write"
    ),
    Endpoint("DELETE", _ONE, "Delete an archive", delete),
    Endpoint(
        "POST",
        _OLD_PATH,
        "Upload an archive",
        upload,
        Uploading,
        BYTES,
        ArchiveInfo,
        scope="shared",
    ),
    Endpoint("GET", _OLD_PATH, "Download an archive", download, ById, answer=BYTES),
    Endpoint("DELETE", _OLD_PATH, "Delete an archive", delete, ById),
)
