"""A client connection's states and deadlines. Time is passed in, through `tick`."""

import asyncio
import socket

import pytest

from fissile.router.proxy.clients import Clients, Deadlines
from fissile.router.proxy.connection import Connection
from fissile.router.proxy.replies import Reply
from tests.support.waiting import until


@pytest.fixture
async def pair():
    """A connection with the usual deadlines, and its client's socket."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = socket.create_connection(listener.getsockname(), timeout=30)
        accepted, _ = listener.accept()
    connection = Connection(Clients(Deadlines()), lambda *_: Reply(200))
    await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, accepted)
    with client:
        yield connection, client
    connection.abort()


async def test_an_idle_connection_closes_after_two_minutes(pair):
    connection, client = pair
    connection.tick(120)
    assert connection.state == "open"
    connection.tick(1)
    assert (connection.state, client.recv(100)) == ("closing", b"")
    connection.tick(0)
    await until(lambda: connection.state == "closed")
    assert not connection.clients.open


async def test_a_slow_head_gets_408_and_its_client_time_to_read_that(pair):
    connection, client = pair
    connection.data_received(b"GET /slow HTTP/1.1\r\n")
    connection.tick(30)
    assert connection.state == "open"
    connection.data_received(b"Host: here\r\n")
    connection.tick(1)
    assert (connection.state, client.recv(12)) == ("closing", b"HTTP/1.1 408")
    connection.tick(29)
    await asyncio.sleep(0)
    assert connection.state == "closing"
    connection.tick(1)
    await until(lambda: connection.state == "closed")


async def test_input_after_a_bad_request_is_discarded_and_the_refusal_still_goes_out(pair):
    connection, client = pair
    connection.pause_writing()
    connection.data_received(b"\x00\r\n")
    assert connection.state == "discarding"
    connection.data_received(b"GET / HTTP/1.1\r\nHost: here\r\n\r\n")
    connection.resume_writing()
    await until(lambda: connection.state == "closing")
    with client.makefile("rb") as stream:
        answers = stream.read()
    assert (answers[:12], answers.count(b"HTTP/1.1 ")) == (b"HTTP/1.1 400", 1)
