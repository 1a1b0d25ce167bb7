from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.cli.fixtures import cli, namespace, offline  # noqa: F401
from tests.support.forked_cli import ForkingPlatform


@pytest.fixture(scope="package")
def cli_platform(nats_program, tmp_path_factory):
    """With the router's login on, which neither a webhook nor a tool's call can satisfy."""
    folder, login = tmp_path_factory.mktemp("edges"), {"FISSILE_AUTH_PASSWORD": "open sesame"}
    with ForkingPlatform(folder, "--nats-server", nats_program, env=login) as platform:
        yield platform


@pytest.fixture
def mcp_client(cli_platform):
    @asynccontextmanager
    async def session(token=None, query="", **options):
        bearer = {"Authorization": f"Bearer {token or cli_platform.token}"}
        async with httpx2.AsyncClient(headers=bearer, trust_env=False, timeout=60) as http:
            transport = streamable_http_client(f"{cli_platform.api}/mcp{query}", http_client=http)
            async with Client(transport, **options) as client:
                yield client

    return session
