"""Calls the fetcher in a pod."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

import aiohttp

from fissile.kube.kinds import Object
from fissile.kube.pods import contract, health, labels
from fissile.kube.pods.manifests import fetcher_token
from fissile.model.signer import Signer


class Sidecars:
    def __init__(self, session: aiohttp.ClientSession, signer: Signer) -> None:
        self._session = session
        self._signer = signer

    @classmethod
    @asynccontextmanager
    async def open(cls, signer: Signer) -> AsyncIterator[Self]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(sock_connect=5),
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
        ) as session:
            yield cls(session, signer)

    @asynccontextmanager
    async def call(
        self,
        pod: Object,
        method: str,
        path: str,
        body: object = None,
        with_token: bool = True,
        port: int = contract.FETCHER_PORT,
        **query: str,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Raises aiohttp's errors. The answer is 409 from a pod that is used, or another one.

        A function can end its fetcher and take its port, so its pod must not be sent the token.
        """
        metadata = pod["metadata"]
        headers = {"Fissile-Pod": metadata["uid"]}
        if with_token:
            group = labels.label(pod, labels.GROUP)
            token = fetcher_token(self._signer, metadata["namespace"], group)
            headers["Authorization"] = f"Bearer {token}"
        async with self._session.request(
            method,
            f"http://{health.address(pod, port)}{path}",
            params=query,
            data=body,
            headers=headers,
            allow_redirects=False,
        ) as response:
            yield response
