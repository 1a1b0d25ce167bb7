"""Requests and watch streams, made by the `kubernetes` package, with credentials kept fresh.

Only `Kube.connect` imports this file. It uses the package's `ApiClient` with plain JSON: the
generated classes for our kinds take ten times as long to import, and three times the memory.
"""

import asyncio
import copy
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Self

import aiohttp
from kubernetes.aio.client import ApiClient, ApiException
from kubernetes.aio.watch import Watch

from fissile import __version__
from fissile.kube.credentials import Credentials, load_credentials
from fissile.kube.errors import error_from
from fissile.kube.kinds import Object
from fissile.kube.settings import KubeSettings
from fissile.model.errors import Invalid, Unavailable
from fissile.service.tasks import stop
from fissile.service.tls import with_uniform_checks

log = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=5)
_RELOAD_EVERY = 60.0
# After this long, requests stop waiting for a slow exec plugin and use the credentials they have.
_RELOAD_WAIT = 2.0
# Long enough for a plugin that has its user log in.
_RELOAD_TIMEOUT = 300.0
# aiohttp reads lines of twice this. As JSON, Kubernetes' largest object can take 9 MiB.
_READ_BUFFER = 8 << 20
# Each new `Watch` loads the system's CAs, for 30 ms, into a client that it never uses here.
_WATCH = Watch()


class Connection:
    def __init__(self, settings: KubeSettings, client: "_Client") -> None:
        self._settings = settings
        self._client = client
        # Replaced after a change of server or certificates, and closed when their requests end.
        self._replaced: list[_Client] = []
        self._reload: asyncio.Task[None] | None = None
        self._reload_started = time.monotonic()
        self._token_refused = False

    @classmethod
    async def open(cls, settings: KubeSettings) -> Self:
        return cls(settings, await _Client.open(await load_credentials(settings)))

    @property
    def server(self) -> str:
        return str(self._client.credentials.configuration.host)

    @property
    def namespace(self) -> str:
        return self._client.credentials.namespace

    async def aclose(self) -> None:
        if self._reload:
            await stop(self._reload)
        for client in (self._client, *self._replaced):
            await client.close()

    @asynccontextmanager
    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: aiohttp.ClientTimeout = _TIMEOUT,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response, to be read as it comes."""
        await self._keep_credentials_fresh()
        client = self._client
        client.requests += 1
        try:
            request = await client.api.param_serialize(
                method,
                path,
                query_params=dict(query or {}),
                header_params=dict(headers or {}),
                body=body,
                auth_settings=["BearerToken"],
            )
            async with (await client.api.call_api(*request, timeout)).response as response:
                if response.status >= 300:
                    self._token_refused |= response.status == 401
                    wait = response.headers.get("Retry-After", "")
                    raise error_from(response.status, await response.read(), wait)
                yield response
        except (aiohttp.ClientError, TimeoutError, ConnectionError) as error:
            cause = str(error) or "it took too long"
            raise Unavailable(f"Kubernetes at {self.server} did not answer: {cause}") from None
        finally:
            client.requests -= 1

    @staticmethod
    async def events(response: aiohttp.ClientResponse) -> AsyncGenerator[tuple[str, Object], None]:
        """The type and the object of each event in the response to a watch request."""

        # With any other return type, `Watch` would turn each object into that class.
        async def opened(**_: object) -> Any:
            return response

        try:
            # With `timeout_seconds` it ends with the response, and does not reconnect by itself.
            async with copy.copy(_WATCH).stream(opened, timeout_seconds=0) as stream:
                async for event in stream:
                    yield event["type"], event["object"]
        except ApiException as error:
            raise error_from(error.status, error.reason.encode()) from None
        except (aiohttp.ClientError, OSError):
            raise
        # `Watch` yields a line that is not JSON as text, and raises a bare Exception for others.
        except Exception:
            raise Unavailable("Kubernetes sent something that is not a watch event") from None

    async def _keep_credentials_fresh(self) -> None:
        now = time.monotonic()
        if self._reload is None or self._reload.done():
            if not self._token_refused and now < self._reload_started + _RELOAD_EVERY:
                return
            self._token_refused, self._reload_started = False, now
            self._reload = asyncio.create_task(self._reload_credentials(), name="kube.credentials")
        if (wait := self._reload_started + _RELOAD_WAIT - now) > 0:
            await asyncio.wait([self._reload], timeout=wait)

    async def _reload_credentials(self) -> None:
        for idle in [client for client in self._replaced if not client.requests]:
            await idle.close()
            self._replaced.remove(idle)
        try:
            async with asyncio.timeout(_RELOAD_TIMEOUT):
                credentials = await load_credentials(self._settings)
            if credentials.transport == self._client.credentials.transport:
                self._client.use_token_of(credentials)
            else:
                client = await _Client.open(credentials)
                self._replaced.append(self._client)
                self._client = client
        except (Invalid, TimeoutError) as error:
            cause = str(error) or "the kubeconfig's exec plugin took too long"
            log.warning("keeping the credentials that were read before: %s", cause)


class _Client:
    """An `ApiClient` and its connections, which are tied to one server and its certificates."""

    def __init__(self, credentials: Credentials, api: ApiClient) -> None:
        self.credentials = credentials
        self.api = api
        # How many are under way.
        self.requests = 0
        tls = with_uniform_checks(api.rest_client.ssl_context)
        # Each watch holds a connection, so a limit would starve calls.
        self._connector = aiohttp.TCPConnector(ssl=tls, limit=0, keepalive_timeout=80)
        api.user_agent = f"fissile/{__version__}"
        api.configuration.client_session_kwargs = {
            "connector": self._connector,
            "cookie_jar": aiohttp.DummyCookieJar(),
            "middlewares": (_refuse_redirects,),
            "read_bufsize": _READ_BUFFER,
            # A pod's HTTPS_PROXY is for the internet. A kubeconfig names its own, in `proxy-url`.
            "trust_env": False,
        }

    @classmethod
    async def open(cls, credentials: Credentials) -> Self:
        configuration = credentials.configuration
        try:
            # It reads certificates, the system's too if the cluster names no CA.
            return cls(credentials, await asyncio.to_thread(ApiClient, configuration))
        except OSError as error:
            raise Invalid(
                f"cannot use the certificates for {configuration.host}: {error}; check that those "
                "of the kubeconfig, or of the pod's service account, are in PEM form"
            ) from None

    def use_token_of(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.api.configuration.api_key = credentials.configuration.api_key

    async def close(self) -> None:
        await self.api.close()
        await self._connector.close()


async def _refuse_redirects(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """`ApiClient` would follow them, and could send a Secret's body to another host."""
    response = await send(request)
    if 300 <= response.status < 400:
        response.close()
        raise error_from(response.status, b"")
    return response
