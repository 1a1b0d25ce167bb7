"""The SDK's client of the router, and the state of users' unit tests."""

import contextvars
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from fissile_sdk import App, SessionError, _http, _session, state
from fissile_sdk.testing import FakeFissile
from hypothesis import given
from hypothesis import strategies as st

from tests.safety.properties import seeded
from tests.support.waiting import eventually


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/slow":
            self.server.go_on.wait()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Port", str(self.client_address[1]))
        self.end_headers()
        self.wfile.write(body)
        if self.path == "/last":
            self.connection.shutdown(socket.SHUT_RDWR)
            self.server.closed.set()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.go_on, server.closed = threading.Event(), threading.Event()
        server.handle_error = lambda *_: None
        url = f"http://127.0.0.1:{server.server_port}"
        server.post = lambda path, body=b"", timeout=30: _session.send(
            "POST", url + path, body, None, timeout
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.go_on.set()
        _http._idle.clear()
        server.shutdown()


def test_a_connection_is_used_again_unless_it_has_closed_or_timed_out(server):
    ports = [server.post(path).headers["port"] for path in ("/", "/last")]
    assert ports[0] == ports[1]
    assert server.closed.wait(30)
    assert server.post("/", b"new").body == b"new"
    with pytest.raises(SessionError, match="timed out"):
        server.post("/slow", b"late", timeout=0.05)
    server.go_on.set()
    assert server.post("/", b"own").body == b"own"


def test_threads_get_their_own_answers_of_any_size(server):
    bodies = [os.urandom(size) for size in (0, 1, 65_535, 65_536, 3 << 20) * 4]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda body: server.post("/", body).body, bodies)) == bodies


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_connection_alone(server):
    port = server.post("/").headers["port"]
    if not (child := os.fork()):
        try:
            os._exit(7 if server.post("/").headers["port"] != port else 1)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    assert server.post("/").headers["port"] == port


ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nbody"


@seeded(300)
@given(st.integers(0, len(ANSWER)), st.binary(max_size=6), st.integers(0, 6), st.integers(1, 50))
def test_a_damaged_answer_is_read_or_refused_and_never_waited_for(at, noise, cut, piece):
    left = bytearray(ANSWER[:at] + noise + ANSWER[at + cut :])
    whole = left == ANSWER

    class Socket:
        def recv(self, most):
            taken = bytes(left[: min(most, piece)])
            del left[: len(taken)]
            return taken

        def close(self):
            pass

    connection = _http._Connection.__new__(_http._Connection)
    connection.socket = Socket()
    try:
        response = connection.read_response(has_body=True)
    except (ValueError, ConnectionError):
        assert not whole
    else:
        assert not whole or (response.status, response.body) == (200, b"body")


def test_a_unit_test_has_state_of_its_own():
    app = App("shop")

    @app.on(app.topic("orders", int), batch=10)
    def tally(orders: list[int]) -> None:
        for cents in state.each(orders):
            state.add("total", cents)

    with FakeFissile(app):
        tally([1, 2])
        state.set("a/1", {"x": (1, 2)})
        state.set("a/brief", 1, ttl="1ms")
        assert state.update("a/é", lambda old: [*old, 1], default=[]) == [1]
        eventually(lambda: state.list("a/") == ["a/1", "a/é"])
        assert (state.get("total"), state.get("a/1")) == (3, {"x": [1, 2]})
        with pytest.raises(state.StateError, match="not a number"):
            state.add("a/1")
        with pytest.raises(state.StateError, match="256 bytes"):
            state.get("k" * 257)
        for wrong in (lambda: state.get(1), lambda: state.add("n", "1"), lambda: state.get("")):
            with pytest.raises(TypeError):
                wrong()
        state.delete("total")
        assert state.get("total", "none") == "none"
    with FakeFissile():
        assert state.list() == []
    with pytest.raises(state.StateError, match="FakeFissile"):
        state.get("total")


def test_a_batch_that_an_exception_ended_owns_no_change_of_a_later_call(monkeypatch):
    causes = []

    def request(method, path, body, headers):
        causes.append((headers or {}).get("Fissile-Cause"))
        return _session.Response(200, {}, b"1")

    def calls():
        _session.publish_url.set("http://router/first")
        # As a traceback keeps it.
        abandoned = state.each([{"id": "a"}, {"id": "b"}])
        next(abandoned)
        state.add("k")
        _session.publish_url.set("http://router/second")
        state.add("k")
        for _ in state.each([{"id": "c"}]):
            abandoned.close()
            state.add("k")
        state.add("k")

    monkeypatch.setattr(_session, "request", request)
    contextvars.copy_context().run(calls)
    assert causes == ["a", None, "c", None]
