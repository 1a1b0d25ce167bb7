"""Which server the CLI talks to, what it tells it, and how it takes a broken one."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fissile.client import Client
from fissile.model.errors import Conflict, NotFound


@pytest.fixture
def stranger():
    """A server that is not Fissile. It records requests, and answers with `.answer`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.headers)
            self.wfile.write(server.answer)

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.answer = [], b"HTTP/1.0 401 No\r\n\r\n"
    server.address = f"127.0.0.1:{server.server_port}"
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    yield server
    server.shutdown()
    server.server_close()
    thread.join()


def test_the_local_token_goes_to_no_other_server(cli, stranger, monkeypatch):
    monkeypatch.setenv("FISSION_URL", stranger.address)
    assert "set FISSILE_TOKEN" in cli.error("fn list")
    monkeypatch.setenv("FISSILE_TOKEN", "theirs")
    assert "refused the token" in cli.error("fn list")
    assert [seen["Authorization"] for seen in stranger.requests] == [None, "Bearer theirs"]


def test_the_token_of_a_killed_server_does_not_go_to_whoever_has_its_port(
    offline, stranger, tmp_path
):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as gone:
        pass
    addresses = dict.fromkeys(("api", "router", "internal", "nats"), f"http://{stranger.address}")
    (tmp_path / "home").mkdir()
    (tmp_path / "home/token").write_text("local")
    server = addresses | {"pids": {"up": gone.pid}, "ready": True}
    (tmp_path / "home/server.json").write_text(json.dumps(server))
    assert "no Fissile server is running" in offline.error("fn list")
    assert stranger.requests == []


@pytest.mark.parametrize("form", ["{}", "http://{}", "http://{}/", " {} "])
def test_addresses_work_with_or_without_a_scheme(cli, cli_platform, monkeypatch, form):
    cli.function("echo")
    api = cli_platform.api.removeprefix("http://").replace("127.0.0.1", "localhost")
    monkeypatch.setenv("FISSION_URL", form.format(api))
    monkeypatch.setenv("FISSION_ROUTER", form.format(cli_platform.router.removeprefix("http://")))
    assert cli("fn test echo -b hi").out == "hi"


def test_fission_router_is_where_fn_test_goes_with_a_ticket_and_no_token(
    cli, stranger, monkeypatch
):
    cli.function("echo")
    monkeypatch.setenv("FISSION_ROUTER", stranger.address)
    assert "returned 401" in cli.error("fn test echo")
    [seen] = stranger.requests
    assert seen["X-Fissile-Ticket"]
    assert seen["Authorization"] is None


def test_proxy_variables_are_not_read(cli, stranger, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://{stranger.address}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert cli.json("fn list") == []
    assert stranger.requests == []


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (b"HTTP/1.0 200 OK\r\n\r\n<html>", "does not answer as Fissile's API does"),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\n[]", "broke off"),
        (b"HTTP/1.0 302 Found\r\nLocation: /elsewhere\r\n\r\n", "answered 302"),
        (b"HTTP/1.0 502 Bad\r\n\r\n\x1b[2Jgateway", "answered 502: \\x1b[2Jgateway"),
        (b"", "broke off"),
    ],
)
def test_a_server_that_is_not_fissile_is_named(offline, stranger, answer, said):
    stranger.answer = answer
    error = offline.error(f"fn list --server {stranger.address}")
    assert said in error
    assert stranger.address in error
    assert len(stranger.requests) == 1


@pytest.mark.parametrize("url", ["ftp://a", "a:port", "http://", "a b", "http://me:hidden@a", "[:"])
def test_an_unusable_address_is_refused_without_being_repeated(offline, monkeypatch, url):
    monkeypatch.setenv("FISSION_URL", url)
    assert offline.error("fn list") == (
        "Error: FISSION_URL is not usable; write it as HOST:PORT, or as an http or https URL\n"
    )


def test_version(cli):
    versions = cli.json("version")
    assert versions["client"] == versions["server"]


def test_with_no_server_version_warns(offline):
    assert list(offline.json("version")) == ["client"]


def test_the_client_works_by_itself(cli, namespace):
    cli.function("echo")
    cli("mqt create --function echo --topic client.in --resptopic client.out")
    client = Client.discover(namespace=namespace)
    with client.topics.read("client.out", count=1, follow=True, timeout=60) as reading:
        client.topics.publish("client.in", b"hello")
        assert next(reading.events)["data"] == "hello"
    with pytest.raises(NotFound):
        client.get("Function", "absent")
    with pytest.raises(Conflict):
        client.create(client.get("Environment", "python"))
