"""Credentials, TLS and what is sent where, against servers that say what they received."""

import asyncio
import json
import os
import ssl
import subprocess
from contextlib import aclosing

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from fissile.kube import connection
from fissile.kube.client import Selection
from fissile.kube.errors import Unauthenticated
from fissile.kube.kinds import PODS, SECRETS
from fissile.kube.watch import watch
from fissile.model.errors import Invalid, Unavailable
from fissile.service.tls import server_context
from tests.kubernetes.kubeconfigs import connect
from tests.support.certificates import Authority

API_VERSION = "client.authentication.k8s.io/v1"


async def echo(request):
    token = request.headers.get("Authorization", "")
    return web.json_response({"token": token}, status=401 if "revoked" in token else 200)


async def token_sent(kube):
    return (await kube.call("GET", "/api"))["token"]


class Plugin:
    """An exec plugin that prints a file, and fails while that is missing."""

    def __init__(self, folder):
        self.output = folder / "credential"
        self.user = {
            "exec": {"apiVersion": API_VERSION, "command": "cat", "args": [str(self.output)]}
        }

    def give(self, **status):
        credential = {"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status}
        self.output.write_text(json.dumps(credential))


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


@pytest.fixture
def reloading(monkeypatch):
    """Every request reads the credentials again, and waits for them."""
    monkeypatch.setattr(connection, "_RELOAD_EVERY", 0)
    monkeypatch.setattr(connection, "_RELOAD_WAIT", 60)


async def serve_tls(handler, certificate, key, clients=None):
    context = server_context(certificate, key)
    if clients:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(clients)
    server = RawTestServer(handler)
    await server.start_server(ssl=context)
    return server


@pytest.mark.parametrize(
    "fail",
    [
        lambda plugin: plugin.output.unlink(),
        lambda plugin: plugin.output.write_text("Please log in"),
        lambda plugin: plugin.give(),
    ],
    ids=["exits", "prints-text", "gives-nothing"],
)
async def test_a_plugin_that_fails_once_leaves_the_token(tmp_path, plugin, reloading, caplog, fail):
    plugin.give(token="first")
    async with RawTestServer(echo) as server, connect(tmp_path, server, plugin.user) as kube:
        fail(plugin)
        assert await token_sent(kube) == "Bearer first"
        assert "exec plugin 'cat' gave no credentials" in caplog.text
        plugin.give(token="second")
        assert await token_sent(kube) == "Bearer second"


async def test_a_plugin_that_hangs_does_not_hold_up_requests(
    tmp_path, plugin, reloading, monkeypatch
):
    monkeypatch.setattr(connection, "_RELOAD_WAIT", 0.1)
    plugin.give(token="first")
    async with RawTestServer(echo) as server, connect(tmp_path, server, plugin.user) as kube:
        plugin.output.unlink()
        os.mkfifo(plugin.output)
        assert [await token_sent(kube) for _ in range(2)] == ["Bearer first"] * 2
        monkeypatch.setattr(connection, "_RELOAD_WAIT", 60)
        monkeypatch.setattr(connection, "_RELOAD_EVERY", 60)
        await asyncio.to_thread(plugin.give, token="second")
        assert await token_sent(kube) == "Bearer second"


async def test_a_plugin_that_fails_at_the_start_is_named(tmp_path, plugin):
    async with RawTestServer(echo) as server:
        with pytest.raises(Invalid, match="exec plugin 'cat'"):
            async with connect(tmp_path, server, plugin.user):
                pass
        async with connect(tmp_path, server, plugin.user | {"token": "own"}) as kube:
            assert await token_sent(kube) == "Bearer own"


async def test_a_plugin_runs_again_only_when_its_token_is_due_or_refused(tmp_path, plugin):
    plugin.give(token="revoked")
    async with RawTestServer(echo) as server, connect(tmp_path, server, plugin.user) as kube:
        plugin.give(token="second")
        with pytest.raises(Unauthenticated):
            await token_sent(kube)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(connection, "_RELOAD_WAIT", 60)
            assert await token_sent(kube) == "Bearer second"
        plugin.give(token="third")
        assert await token_sent(kube) == "Bearer second"


async def test_a_new_client_certificate_is_used_and_breaks_no_watch(tmp_path, plugin, reloading):
    authority, versions, problems = Authority(tmp_path), asyncio.Queue(), []

    def give(name):
        certificate, key = authority.issue(name)
        plugin.give(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())

    async def answer(request):
        if "watch" not in request.query:
            return web.json_response(request.transport.get_extra_info("peercert"))
        await (response := web.StreamResponse()).prepare(request)
        while version := await versions.get():
            event = {"type": "ADDED", "object": {"metadata": {"resourceVersion": version}}}
            await response.write(f"{json.dumps(event)}\n".encode())
        return response

    give("first")
    async with (
        await serve_tls(answer, *authority.issue("127.0.0.1"), authority.file) as server,
        connect(tmp_path, server, plugin.user, **trust(authority.file)) as kube,
        aclosing(watch(kube, Selection(PODS), "1", problems.append)) as changes,
    ):
        for version, name in enumerate(("first", "second", "third"), 2):
            give(name)
            assert (await kube.call("GET", "/api"))["subjectAltName"] == [["DNS", name]]
            versions.put_nowait(str(version))
            assert (await anext(changes)).version == str(version)
        versions.put_nowait("")
    assert problems == [None]


def trust(authority):
    return {"certificate-authority": str(authority)}


@pytest.fixture
def plain_openssl(tmp_path):
    """A CA, an intermediate and a server's certificate, without the extensions of RFC 5280."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for name, signer, more in [
        ("root", "", ""),
        ("other", "", ""),
        ("middle", "root", ""),
        ("server", "middle", "-addext subjectAltName=IP:127.0.0.1"),
    ]:
        signed = f"-CA {signer}.crt -CAkey {signer}.key" if signer else ""
        files = f"-keyout {name}.key -out {name}.crt"
        command = f"openssl req -x509 {key} {files} -subj /CN={name} {signed} {more}"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    chain = [(tmp_path / f"{name}.crt").read_text() for name in ("server", "middle")]
    (tmp_path / "chain.crt").write_text("".join(chain))
    return tmp_path / "chain.crt", tmp_path / "server.key"


@pytest.mark.parametrize(
    "default_flags",
    [ssl.VERIFY_DEFAULT, ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN],
    ids=["as-in-3.11", "as-in-3.13"],
)
async def test_the_same_authorities_are_trusted_on_every_python(
    tmp_path, plain_openssl, monkeypatch, default_flags
):
    create = ssl.create_default_context

    def create_with_flags(**options):
        context = create(**options)
        context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | default_flags
        return context

    async with await serve_tls(echo, *plain_openssl) as server:
        monkeypatch.setattr(ssl, "create_default_context", create_with_flags)
        for name in ("root", "middle"):
            async with connect(tmp_path, server, **trust(tmp_path / f"{name}.crt")) as kube:
                assert await token_sent(kube) == "Bearer none"
        async with connect(tmp_path, server, **trust(tmp_path / "other.crt")) as kube:
            with pytest.raises(Unavailable, match="certificate verify failed"):
                await token_sent(kube)


async def test_requests_go_only_where_the_kubeconfig_says(tmp_path, monkeypatch):
    elsewhere = []

    async def note(request):
        elsewhere.append(request.method)
        return web.json_response({})

    async def redirect(request):
        return web.Response(status=307, headers={"Location": str(other.make_url("/"))})

    async with RawTestServer(note) as other, RawTestServer(redirect) as server:
        monkeypatch.setenv("http_proxy", proxy := str(other.make_url("")))
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "")
        async with connect(tmp_path, server) as kube:
            with pytest.raises(Unavailable, match="status 307"):
                await kube.create(SECRETS, "default", {"data": {}})
        assert not elsewhere
        async with connect(tmp_path, server, **{"proxy-url": proxy}) as kube:
            await kube.call("GET", "/api")
        assert elsewhere == ["GET"]
