"""The invoker against instances that decline, stall and hang up at random."""

import asyncio
import random
import re
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress

import pytest

from fissile.model.instances import Instance
from fissile.model.plans import Revision, Target
from fissile.router.instances.call import Call
from fissile.router.instances.invoker import Invoker
from fissile.service.tasks import stop

CALLS = 4000


class Numbered(Call):
    def __init__(self, number):
        self.from_lane = True
        self.head = b"GET /%d HTTP/1.1\r\n" % number
        self.answer = b""
        self.outcome = asyncio.get_running_loop().create_future()

    def on_head(self, status, reason, headers, length):
        pass

    def on_body(self, chunk):
        self.answer += chunk

    def on_end(self):
        self.outcome.set_result(int(self.answer))

    def on_failure(self, failure):
        self.outcome.set_result(failure)


class Runtime:
    """Keeps a runtime's side of the protocol, and nothing more."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.runs = Counter()
        self.crashes = set()

    async def serve(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError):
            while await self._answer(await reader.readuntil(b"\r\n\r\n"), writer):
                pass
        writer.transport.abort()

    async def _answer(self, request, writer):
        number = int(request.split()[1][1:])
        start_by = float(re.search(rb"Start-By: (\S+)", request)[1])
        draw = self.chance.random()
        writer.write(b"HTTP/1.1 102 Processing\r\n\r\n")
        await writer.drain()
        if time.monotonic() > start_by or draw < 0.05:
            writer.write(b"HTTP/1.1 503 No\r\nX-Fissile-Declined: 1\r\nContent-Length: 0\r\n\r\n")
            return True
        self.runs[number] += 1
        if draw > 0.998:
            self.crashes.add(number)
            return False
        if draw > 0.996:
            await asyncio.sleep(0.06)
        closing = b"Connection: close\r\n" if 0.5 < draw < 0.502 else b""
        writer.write(b"HTTP/1.1 200 OK\r\n%bContent-Length: 8\r\n\r\n%8d" % (closing, number))
        return not closing


@pytest.mark.parametrize("callers", [2, 7, 100])
async def test_each_call_runs_once_and_only_a_crash_fails_it(bus, callers):
    revision = Revision(id="r", namespace="default", name="f")
    invoker, runtime = Invoker(bus, {revision.key: revision}), Runtime(seed=callers)
    outcomes = {}

    async def call_in_turn(numbers):
        for number in numbers:
            call = Numbered(number)
            invoker.resolve(Target(namespace="default", name="f")).submit(call)
            outcomes[number] = await call.outcome

    async with AsyncExitStack() as stack:
        stack.push_async_callback(stop, asyncio.create_task(invoker.run()))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for name in "ab":
            server = await asyncio.start_unix_server(runtime.serve, f"{folder}/{name}")
            stack.callback(server.close)
            instance = Instance(
                id=name,
                namespace="default",
                environment="e",
                state="ready",
                address=f"unix:{folder}/{name}",
                announces=True,
                function="f",
                revision="r",
            )
            await bus.instances.put(instance.key, instance)
        numbers = iter(range(CALLS))
        async with asyncio.timeout(90):
            await asyncio.gather(*(call_in_turn(numbers) for _ in range(callers)))

    assert runtime.runs == Counter(range(CALLS))
    assert {number for number in outcomes if outcomes[number] != number} == runtime.crashes
