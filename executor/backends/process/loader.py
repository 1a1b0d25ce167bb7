"""Specializes an instance on this machine: places its files, then tells it to load."""

import asyncio
import sys
from contextlib import suppress
from functools import partial
from typing import Any

import httptools
import orjson

from fissile.executor.specialization import InstanceLost, LoadFailed, Specialization
from fissile.fetcher.cache import CodeCache
from fissile.fetcher.placement import FILES_VARIABLE, place_code, place_files
from fissile.model.errors import Unavailable
from fissile.model.plans import Revision
from fissile.storage.logs.lines import Origin

from .backend import ProcessBackend
from .interpreters import other_python
from .parents import Parents

_LONGEST_DETAIL = 32 * 1024
_ENDED = "the instance ended before it was given the function"


class ProcessLoader:
    announces = True

    def __init__(self, backend: ProcessBackend, cache: CodeCache) -> None:
        self._backend = backend
        self._cache = cache
        self._parents = Parents(backend)

    async def load(self, workload: str, address: str, specialization: Specialization) -> float:
        revision, backend = specialization.revision, self._backend
        link, template = backend.link_of(workload), backend.template(workload)
        can_fork = sys.platform == "linux" and template and template.is_python
        if not (revision.preload and can_fork and link and not link.outdated):
            await self._load(workload, address, specialization)
            return 0
        assert template is not None
        try:
            # To the next executor, anything in there says that the instance is no longer generic.
            (backend.volumes(workload).outside / "userfunc/forked").touch()
        except OSError as error:
            raise Unavailable(_ENDED) from error
        preload = partial(self._load, specialization=specialization, preload=True)
        waited = await self._parents.fork(link, workload, template, revision, preload)
        self._assign(workload, revision)
        # It has its parent's code, files and variables.
        await _specialize(address, specialization.order(""))
        return waited

    def _assign(self, workload: str, revision: Revision) -> None:
        if relay := self._backend.relay:
            relay.begin(Origin(revision.namespace, revision.name, revision.version, workload))
        if revision.memory_limit:
            self._backend.limit_memory(workload, revision.memory_limit)

    async def _load(
        self, workload: str, address: str, specialization: Specialization, preload: bool = False
    ) -> None:
        revision, template = specialization.revision, self._backend.template(workload)
        parts = await self._cache.parts(specialization.code)
        code, layer, python = parts.root, parts.layer, ""
        if template and template.is_python:
            python = await other_python(template, parts)
        elif layer:
            code, layer = await self._cache.get(specialization.code), None
        files = {file.name: await self._cache.file(file) for file in revision.files}
        self._assign(workload, revision)
        volumes = self._backend.volumes(workload)
        try:
            code_path = place_code(volumes.outside, code, specialization.code_name)
            order = specialization.order(str(volumes.inside / code_path))
            options = order["fissile"]
            options["cacheFolder"] = str(self._cache.entry_of(code))
            if preload:
                options["preload"] = True
            if layer:
                # The link tells the cache that the layer is in use.
                place_code(volumes.outside, layer, "dependencies")
                options |= {"dependencies": str(layer), "project": str(parts.project)}
            if files:
                (volumes.outside / "userfunc/files").mkdir()
                for name, path in files.items():
                    place_code(volumes.outside, path, f"files/{name}")
                folder = {FILES_VARIABLE: str(volumes.inside / "userfunc/files")}
                options["variables"] = options["variables"] | folder
            place_files(volumes.outside, specialization.files)
        except FileNotFoundError as error:
            raise Unavailable(_ENDED) from error
        except OSError as error:
            raise LoadFailed(f"cannot put the function's files in place: {error}") from error
        if python:
            # The instance hangs up, and listens again under that interpreter.
            with suppress(InstanceLost):
                await _specialize(address, order | {"fissile": {"python": python}})
        await _specialize(address, order)


async def _specialize(address: str, order: dict[str, Any]) -> None:
    try:
        reader, writer = await _connect(address)
    except OSError as error:
        raise Unavailable(_ENDED) from error
    try:
        body = orjson.dumps(order)
        writer.write(
            b"POST /v2/specialize HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
        )
        status, answer = await _Answer().read(reader)
    finally:
        writer.close()
    if status >= 300:
        raise LoadFailed.from_traceback(answer.decode(errors="replace"))


async def _connect(address: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if address.startswith("unix:"):
        return await asyncio.open_unix_connection(address.removeprefix("unix:"))
    host, _, port = address.rpartition(":")
    return await asyncio.open_connection(host, int(port))


class _Answer:
    def __init__(self) -> None:
        self._body = b""
        self._complete = False

    def on_body(self, chunk: bytes) -> None:
        # The end of a traceback says the most.
        self._body = (self._body + chunk)[-_LONGEST_DETAIL:]

    def on_message_complete(self) -> None:
        self._complete = True

    async def read(self, reader: asyncio.StreamReader) -> tuple[int, bytes]:
        parser = httptools.HttpResponseParser(self)
        try:
            while not self._complete:
                if not (data := await reader.read(_LONGEST_DETAIL)):
                    # An answer with no length ends with its connection.
                    if parser.get_status_code():
                        break
                    raise InstanceLost
                parser.feed_data(data)
        except (OSError, httptools.HttpParserError) as error:
            raise InstanceLost from error
        return parser.get_status_code(), self._body
