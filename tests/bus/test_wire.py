import asyncio
from operator import attrgetter
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nats.protocol.parser import Parser

from fissile.bus.wire import Wire, frame, read_headers, write_headers
from fissile.model.errors import Invalid, Unavailable
from tests.support.waiting import until

FIELDS = attrgetter("subject", "reply", "status", "headers", "data")
FRAMES = (
    b"MSG a 1 0\r\n\r\n"
    b"PING\r\n"
    b"MSG other 2 16\r\nMSG a 1 0\r\n\r\n...\r\n"
    b"HMSG a\xc2\xa0b 1 reply 22 26\r\nNATS/1.0\r\nStatus:4\r\n\r\n\r\n\r\n\r\n"
    b"HMSG a 1  32 32\r\nNATS/1.0 408 Request Timeout\r\n\r\n\r\n"
    b"MSG a 1 reply 3\r\nend\r\n"
)


class Connection:
    def __init__(self):
        self._ps = Parser(self)
        self.others = []

    async def subscribe(self, subject, cb):
        return SimpleNamespace(_id=1)

    async def _process_ping(self):
        self.others.append("ping")

    async def _process_msg(self, sid, subject, reply, data, headers):
        self.others.append(data)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sets(st.integers(0, len(FRAMES))))
def test_frames_are_read_alike_however_they_are_cut(cuts):
    connection, heard = Connection(), []

    async def read():
        wire = Wire(connection, own_parser=True)
        await wire.tap("a", heard.append)
        for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
            await wire.parse(FRAMES[start:end])

    asyncio.run(read())
    assert connection.others == ["ping", b"MSG a 1 0\r\n\r\n..."]
    assert [*map(FIELDS, heard)] == [
        ("a", "", "", {}, b""),
        ("a\xa0b", "reply", "", {"Status": "4"}, b"\r\n\r\n"),
        ("a", "", "408 Request Timeout", {}, b""),
        ("a", "reply", "", {}, b"end"),
    ]


async def test_half_a_frame_is_forgotten_with_its_connection():
    wire, heard = Wire(Connection(), own_parser=True), []
    await wire.tap("a", heard.append)
    await wire.parse(b"MSG a 1 100\r\npart")
    wire.reset()
    await wire.parse(b"MSG a 1 5\r\nwhole\r\n")
    assert [message.data for message in heard] == [b"whole"]


async def test_messages_cross_a_real_server_and_a_failing_handler_stops_none(bus):
    heard = []

    def hear(message):
        heard.append(message)
        raise RuntimeError("a fault in the handler")

    await bus.wire.tap("wire.test", hear)
    large = bytes(range(256)) * 2000
    headers = write_headers({"Name": "é\r\nForged: yes"})
    await bus.wire.send([frame("wire.test", "", headers, large), frame("wire.test", "r", b"", b"")])
    await until(lambda: len(heard) == 2)
    assert [*map(FIELDS, heard)] == [
        ("wire.test", "", "", {"Name": "é  Forged: yes"}, large),
        ("wire.test", "r", "", {}, b""),
    ]


async def test_messages_keep_their_order_when_the_socket_fills_up(bus, nats_server):
    heard, large = [], bytes(500_000)
    await bus.wire.tap("wire.*", lambda message: heard.append(message.subject))
    await bus.connection.flush()
    subjects = [f"wire.{number}" for number in range(60)]
    assert bus.wire.try_send([])
    nats_server.freeze()
    for number, subject in enumerate(subjects):
        bus.writer.post(subject, b"" if number % 2 else large)
        await asyncio.sleep(0)
    assert not bus.wire.try_send([])
    nats_server.thaw()
    await until(lambda: len(heard) == len(subjects))
    assert heard == subjects


async def test_a_request_that_gets_no_answer_fails(bus, monkeypatch):
    monkeypatch.setattr("fissile.bus.writer.TIMEOUT", 0.01)
    await bus.wire.tap("wire.silent", lambda _: None)
    await bus.connection.flush()
    # The second finds the writer with no timer.
    for _ in range(2):
        with pytest.raises(Unavailable, match="no answer"):
            await asyncio.wait_for(bus.writer.request("wire.silent", b""), 30)


@pytest.mark.parametrize("subject", ["", "a b", "a\r\nPUB b 0"])
async def test_a_subject_that_is_not_one_word_is_refused(bus, subject):
    with pytest.raises(Invalid, match="one word"):
        await bus.writer.stored(subject, {}, b"")


def test_broken_header_lines_are_left_out():
    assert read_headers(b"NATS/1.0\r\nno colon\r\nA:\t\xff \r\n\r\n") == ("", {"A": "\ufffd"})
