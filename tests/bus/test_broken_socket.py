import asyncio

import pytest
import uvloop

from fissile.bus import layout
from fissile.model.errors import Unavailable
from fissile.service.tasks import persist, stop


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
def test_the_writer_outlives_a_socket_that_breaks_before_the_reader_notices(connect, new_loop):
    async def scene():
        async with connect("writer") as bus:
            connection = bus.connection
            # nats-py's flusher ends at a broken socket, and whoever sends then writes by itself.
            await stop(connection._flusher_task)
            await stop(connection._reading_task)
            connection._transport._io_writer.transport.abort()
            request = asyncio.create_task(bus.writer.request("$JS.API.INFO", b""))
            # Turns of the loop, in which the writer meets the socket.
            for _ in range(20):
                await asyncio.sleep(0)
            await connection._process_op_err(ConnectionResetError())
            with pytest.raises(Unavailable):
                await request
            async with asyncio.timeout(10):
                await persist(lambda: bus.jetstream.stream(layout.WORK))
            assert [task.get_name() for task in bus._tasks if task.done()] == []

    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(scene())
