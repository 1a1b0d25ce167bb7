"""What a client may expect of a plain connection, it may expect over TLS."""

import contextlib
import select
import socket
import ssl
import threading

import pytest

from fissile.router.proxy.clients import Deadlines
from fissile.service.tls import server_context
from tests.proxy.rig import echo, request
from tests.proxy.wire import Client
from tests.support.certificates import Authority
from tests.support.waiting import eventually

LARGE = bytes(range(256)) * 40_000


class SecureClient(Client):
    def __init__(self, port, context):
        plain = socket.create_connection(("127.0.0.1", port), timeout=30)
        # An end without TLS's own goodbye raises.
        self.socket = context.wrap_socket(
            plain, server_hostname="here.test", suppress_ragged_eofs=False
        )
        self.stream = self.socket.makefile("rb")
        self.send = self.socket.sendall


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def secure_rig(own_rig, authority):
    def make(**options):
        rig = own_rig(tls=server_context(*authority.issue("here.test")), **options)
        rig.secure = lambda: SecureClient(rig.port, authority.trust())
        return rig

    return make


def test_large_bodies_and_pipelining_and_a_clean_end(secure_rig):
    rig = secure_rig()
    function = rig.function()
    with rig.secure() as client:
        last = request("POST", function.path, "Connection: close", body=b"next")
        client.send(request("POST", function.path, body=LARGE) + last)
        assert (client.answer().body, client.answer().body) == (LARGE, b"next")
        assert client.is_ended()
    assert function.calls[0]["X-Forwarded-Proto"] == "https"


def test_an_early_answer_reaches_a_client_that_sends_everything_first(secure_rig):
    def refuse(call):
        call.send(b"HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
        raise EOFError

    rig = secure_rig()
    with rig.secure() as client:
        client.send(request("POST", rig.function(refuse).path, body=LARGE))
        assert client.answer().status == 413


def test_a_client_that_has_ended_its_side_gets_all_its_answers(secure_rig):
    rig, go = secure_rig(), threading.Event()
    function = rig.function(lambda call: go.wait(30) and echo(call))
    with rig.secure() as client:
        client.send(request("POST", function.path, body=b"a") * 3)
        eventually(lambda: function.calls)
        socket.socket.shutdown(client.socket, socket.SHUT_WR)
        go.set()
        assert [client.answer().body for _ in range(3)] == [b"a"] * 3


def test_a_websocket_is_relayed_and_closed(secure_rig):
    frame = b"\x81\x02hi"

    def mirror_once(call):
        call.send(b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        call.send(call.exactly(len(frame)))
        raise EOFError

    rig = secure_rig()
    offer = ("Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13")
    with rig.secure() as client:
        client.send(request("GET", rig.function(mirror_once).path, *offer))
        assert client.head().status == 101
        client.send(frame)
        assert client.stream.read().startswith(frame + b"\x88")


def test_an_upload_is_held_back_while_its_function_is_cold(secure_rig):
    rig, sent = secure_rig(), 0
    with rig.secure() as client:
        client.send(request("POST", rig.function(ready=False).path, "Content-Length: 9999999999"))
        client.socket.setblocking(False)
        while sent < 256 << 20 and select.select([], [client.socket], [], 0.5)[1]:
            with contextlib.suppress(ssl.SSLWantWriteError):
                sent += client.socket.send(b"x" * 16384)
    assert sent < 64 << 20


def test_clients_that_do_not_speak_it_are_told_or_dropped(secure_rig, authority):
    rig = secure_rig(deadlines=Deadlines(idle=1, sweep=0.05))
    plain = rig.ask("GET", "/")
    assert (plain.status, b"use https://" in plain.body) == (400, True)
    for start in (b"", b"\x16\x03\x01", b"\x16" + b"\xff" * 100):
        rig.connect(start).stream.read()
    with pytest.raises(ssl.SSLCertVerificationError):
        SecureClient(rig.port, ssl.create_default_context())
    eventually(lambda: not rig.proxy.callers.open)
    assert rig.ask("GET", "/router-healthz", port=rig.internal_port).status == 200
