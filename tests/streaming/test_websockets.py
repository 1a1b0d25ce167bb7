"""WebSockets, from a real client through the router's workers to Python and Node."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice

import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.streaming.conftest import TIMEOUT, Site
from tests.support.waiting import eventually

CODE = {
    "python": """
        def main(ws, clients):
            while not ws.closed:
                message = ws.receive()
                if message == "count":
                    ws.send(len(clients))
                elif message == "pid":
                    ws.send(os.getpid())
                elif message == "everyone":
                    for client in clients:
                        client.send("hello all")
                elif message == "raise":
                    raise RuntimeError("on purpose")
                elif message == "bye":
                    ws.close(4000)
                elif message == "flood":
                    for _ in range(2000):
                        ws.send(bytes(65536))
                    mark("python-flooded")
                else:
                    ws.send(message)
    """,
    "node": """
        module.exports = (ws, clients) => {
          ws.on("message", async (data, binary) => {
            const message = binary ? null : String(data);
            if (message === "count") ws.send(String(clients.size));
            else if (message === "pid") ws.send(String(process.pid));
            else if (message === "everyone") clients.forEach((client) => client.send("hello all"));
            else if (message === "raise") throw new Error("on purpose");
            else if (message === "bye") ws.close(4000);
            else if (message === "flood") {
              const block = Buffer.alloc(65536);
              for (let i = 0; i < 2000; i++) await new Promise((sent) => ws.send(block, sent));
              mark("node-flooded");
            } else ws.send(data, { binary });
          });
        };
    """,
}


@pytest.fixture(scope="module", params=CODE)
def language(site, request):
    site.serve(f"chat-{request.param}", CODE[request.param], language=request.param)
    return request.param


def say(ws, message):
    ws.send(message)
    return ws.recv(TIMEOUT)


def ending(ws):
    with pytest.raises(ConnectionClosed) as closed:
        ws.recv(TIMEOUT)
    return closed.value.rcvd.code, closed.value.rcvd.reason


def test_messages_come_back_as_they_were_sent(site, language):
    large = random.Random(0).randbytes(3_000_000)
    with site.socket(f"/chat-{language}", max_size=None) as ws:
        assert ws.response.headers["X-Fission-Request-ID"]
        for message in ("grüße 🌍", "", b"\0\xff", large):
            assert say(ws, message) == message
        assert say(ws, ["in ", "three ", "parts"]) == "in three parts"
        assert ws.ping().wait(TIMEOUT)
    assert ws.close_code == 1000


def test_clients_meet_in_one_instance_whichever_worker_has_them(site, language):
    with ExitStack() as stack:
        sockets = []
        for worker in ("router-0", "router-1"):
            # A worker that is stopped leaves new connections to the other.
            process = psutil.Process(site.platform.pids()[worker])
            process.suspend()
            try:
                sockets += [stack.enter_context(site.socket(f"/chat-{language}")) for _ in "abc"]
            finally:
                process.resume()
        assert len({say(ws, "pid") for ws in sockets}) == 1
        eventually(lambda: say(sockets[0], "count") == "6")
        sockets[0].send("everyone")
        assert [ws.recv(TIMEOUT) for ws in sockets] == ["hello all"] * 6
        sockets[1].close()
        sockets[5].socket.shutdown(2)
        eventually(lambda: say(sockets[0], "count") == "4")


def test_a_handler_that_fails_or_closes_ends_its_own_socket_only(site, language):
    with site.socket(f"/chat-{language}") as bystander:
        for message, code in (("raise", 1011), ("bye", 4000)):
            with site.socket(f"/chat-{language}") as ws:
                ws.send(message)
                assert ending(ws)[0] == code
        assert say(bystander, "still here") == "still here"


def test_a_slow_client_holds_the_function_back(site, language):
    with site.socket(f"/chat-{language}") as slow, site.socket(f"/chat-{language}") as other:
        assert say(slow, "flood") == bytes(65536)
        assert all(say(other, str(number)) == str(number) for number in range(500))
        assert not site.is_marked(f"{language}-flooded")
        assert sum(map(len, islice(slow, 1999))) == 1999 * 65536
        site.wait_for(f"{language}-flooded")


def test_the_death_of_the_instance_is_told(site, language):
    with site.socket(f"/chat-{language}") as ws:
        psutil.Process(int(say(ws, "pid"))).kill()
        assert ending(ws) == (1011, "function_error")
    with site.socket(f"/chat-{language}") as ws:
        assert say(ws, "again") == "again"


def test_an_open_socket_keeps_its_instance_until_an_update(site):
    site.serve("kept", CODE["python"], "--idletimeout=1", "--fntimeout=2")
    site.serve("unkept", CODE["python"], "--idletimeout=3")
    with site.socket("/kept") as ws:
        pid = say(ws, "pid")
        with site.socket("/unkept") as brief:
            unkept = int(say(brief, "pid"))
        eventually(lambda: not psutil.pid_exists(unkept))
        assert say(ws, "pid") == pid
        site.deploy("kept", "def main(ws, clients): ws.send('new')", verb="update")
        assert ending(ws) == (1012, "instance_replaced")
    eventually(lambda: not psutil.pid_exists(int(pid)))
    with site.socket("/kept") as ws:
        assert ws.recv(TIMEOUT) == "new"
        assert ending(ws)[0] == 1000


def test_python_refuses_a_message_that_is_too_large(site):
    site.serve("choosy", CODE["python"])
    with site.socket("/choosy") as ws:
        ws.send(bytes((16 << 20) + 1))
        assert ending(ws)[0] == 1009


def test_streaming_limits_hold_for_a_socket(site):
    flags = ("--streamingprotocol=websocket", "--streamingidletimeout=2", "--onceonly")
    site.serve("shy", CODE["python"], *flags)
    with site.socket("/shy") as ws:
        assert say(ws, "hi") == "hi"
        assert ending(ws) == (1001, "stream_idle")


def test_a_request_of_the_wrong_kind_gets_a_plain_answer(site):
    code = """
        def main(ws, clients):
            import fissile_sdk
            fissile_sdk.publish("joined", "someone")
            ws.send(request.args["room"])

        def plain():
            return "no sockets here", 418
    """
    site.serve("only-sockets", code, "--publishes=joined")
    site.serve("only-plain", code, "--entrypoint=plain")
    with site.socket("/only-sockets?room=7") as ws:
        assert ws.recv(TIMEOUT) == "7"
    assert site.ask("/only-sockets").status == 426
    keyless = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    answer = site.ask("/only-sockets", headers=keyless)
    assert (answer.status, "Sec-WebSocket-Key" in answer.text) == (400, True)
    for path, status in (("/only-plain", 418), ("/needs-a-token", 401)):
        with pytest.raises(InvalidStatus) as refused:
            site.socket(path).__enter__()
        assert refused.value.response.status_code == status
    assert site.ask("/only-plain").text == "no sockets here"


def test_sockets_and_quick_calls_share_an_instance_without_mixing(site):
    code = """
        def main(ws=None, clients=None):
            if ws is None:
                return request.path
            ws.send(ws.receive())
            ws.receive()
    """
    site.serve("mixed", code, "--concurrency=1")

    def visit(number):
        if number % 10:
            return site.ask(f"/mixed/{number}").text
        with site.socket("/mixed") as ws:
            return say(ws, f"/{number}")

    with site.socket("/mixed"), ThreadPoolExecutor(8) as threads:
        assert list(threads.map(visit, range(400))) == [f"/{number}" for number in range(400)]


def test_a_stop_says_goodbye(start_platform):
    site = Site(start_platform())
    site.serve("last", CODE["python"], "--env-var=WSGI_FRAMEWORK=GEVENT")
    off = site.cli("token", "create", "--username=admin", "--password=x", check=False)
    assert (off.returncode, "fissile up --auth" in off.stderr) == (1, True)
    with site.socket("/last") as ws:
        assert say(ws, "hi") == "hi"
        site.platform.stop()
        assert ending(ws) == (1001, "router_stopping")
