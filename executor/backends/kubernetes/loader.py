"""Specializes a pod, with one call to its fetcher."""

import asyncio
import base64
import logging
from contextlib import suppress

import aiohttp
import orjson

from fissile.executor.specialization import InstanceLost, LoadFailed, Specialization
from fissile.kube.pods import health, images, labels
from fissile.kube.pods.claims import Claim, Lost
from fissile.kube.pods.sidecars import Sidecars
from fissile.model.errors import Unavailable

from .archive_server import ArchiveServer
from .backend import PodBackend

log = logging.getLogger(__name__)

_LONGEST_ANSWER = 64 << 10
_CONNECT_EVERY = 0.05
_EXIT_STATUS_TIMEOUT = 10


class PodLoader:
    # That needs a clock in common with the router.
    announces = False

    def __init__(self, backend: PodBackend, sidecars: Sidecars, archives: ArchiveServer) -> None:
        self._backend = backend
        self._sidecars = sidecars
        self._archives = archives

    async def load(self, workload: str, address: str, specialization: Specialization) -> None:
        claim = self._backend.claims.held[workload]
        call = asyncio.create_task(self._call(claim, specialization), name="executor.fetcher")
        call.add_done_callback(lambda _: call.cancelled() or call.exception())
        exited = asyncio.create_task(claim.over.wait(), name="executor.fetcher.exited")
        try:
            await claim.confirm()
            await asyncio.wait([call, exited], return_when=asyncio.FIRST_COMPLETED)
        finally:
            answered = call.done()
            call.cancel()
            exited.cancel()
        status, text = call.result() if answered else (502, "")
        if status == 200:
            return
        if status == 502:
            # The kubelet takes a while to say why.
            with suppress(TimeoutError):
                await asyncio.wait_for(claim.over.wait(), _EXIT_STATUS_TIMEOUT)
        if status == 409 or health.is_terminating(claim.pod):
            raise Lost(f"pod {claim.pod['metadata']['name']} was no longer free")
        if status == 502:
            raise InstanceLost
        if status != 422:
            raise LoadFailed(text)
        failure = LoadFailed.from_traceback(text)
        if not self._is_ours(claim) and (advice := images.root_advice(claim.pod, text)):
            failure = LoadFailed(f"{failure}{advice}", failure.detail)
        raise failure

    def _is_ours(self, claim: Claim) -> bool:
        image = claim.pod["spec"]["containers"][0]["image"]
        return self._backend.cache.settings.is_ours("function", image)

    async def _call(self, claim: Claim, specialization: Specialization) -> tuple[int, str]:
        await self._archives.prepare(specialization.revision.files)
        body = orjson.dumps(self._specialize_request(claim, specialization))
        while True:
            try:
                async with self._sidecars.call(claim.pod, "POST", "/specialize", body) as response:
                    text = b""
                    while len(text) < _LONGEST_ANSWER and (
                        more := await response.content.readany()
                    ):
                        text += more
                    return response.status, text.decode(errors="replace")
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
                # A replica is called as soon as it runs, which is before its fetcher listens.
                if claim.was_ready:
                    log.warning("cannot reach pod %s: %s", claim.pod["metadata"]["name"], error)
                    raise Unavailable(f"cannot reach the pod's fetcher: {error}") from None
            except aiohttp.ClientError:
                return 502, ""
            await asyncio.sleep(_CONNECT_EVERY)

    def _specialize_request(
        self, claim: Claim, specialization: Specialization
    ) -> dict[str, object]:
        revision, code = specialization.revision, specialization.code
        # Only a shared pod is still warm, and held without being relabelled.
        shared = labels.label(claim.pod, labels.STATE) == "warm" and not claim.relabelling
        # A replica's request is the same from every executor, so that a successor may repeat it.
        replica = labels.label(claim.pod, labels.STATE) == "replica"
        timeout = revision.specialization_timeout
        return {
            "claim": revision.id if replica else claim.id,
            "url": self._archives.url(code.digest, timeout + 1),
            "digest": code.digest,
            "keepArchive": code.keep_archive,
            "entrypoint": code.entrypoint,
            "name": (revision.uid or revision.name) + revision.version
            if shared
            else specialization.code_name,
            "files": {
                path: base64.b64encode(content).decode()
                for path, content in specialization.files.items()
            },
            "largeFiles": [
                file.model_dump() | {"url": self._archives.url(file.digest, timeout + 1)}
                for file in revision.files
            ],
            "load": specialization.order(""),
            "ours": self._is_ours(claim),
            # A little less, so that the fetcher's reason comes before the executor's.
            "patience": timeout * 0.9,
        }
