"""Starts each engine on loopback, set up for speed."""

import asyncio
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import Template

from benchmarks import install
from benchmarks.rig import wait_for
from benchmarks.workflows.rig import connected, deployed, timed_run
from tests.support import postgres

STEPS = 10
CLIENTS = 64
# Its batches grow with the runs that are under way.
RESTATE_CLIENTS = 256

_HERE = Path(__file__).parent
_CORES = os.cpu_count() or 1

# Makes one run after another for so many seconds, and returns their times.
Client = Callable[[float], Awaitable[list[float]]]


@dataclass
class Engine:
    name: str
    # Its processes are these and their children.
    pids: list[int]
    # As many as keep it busy.
    clients: list[Client]

    async def alone(self, seconds: float) -> list[float]:
        return await self.clients[0](seconds)

    async def loaded(self, seconds: float) -> tuple[int, float]:
        """Runs, and the seconds until the last had ended."""
        began = time.perf_counter()
        times = await asyncio.gather(*(client(seconds) for client in self.clients))
        return sum(map(len, times)), time.perf_counter() - began


@asynccontextmanager
async def fissile() -> AsyncIterator[Engine]:
    with deployed() as platform:
        async with connected(platform) as driver:
            client = partial(_repeat, partial(timed_run, driver.runs, "bench-steps", STEPS, STEPS))
            yield Engine("Fissile", [platform.pids()["up"]], [client] * CLIENTS)


@asynccontextmanager
async def dbos(python: str) -> AsyncIterator[Engine]:
    programs = postgres.find_programs() or sys.exit(postgres.MISSING)
    # With `synchronous_commit=off`, a killed server would lose recorded steps, which ours does not.
    options = "-k . -c full_page_writes=off -c shared_buffers=256MB"
    with postgres.running_postgres(programs, options) as server, ExitStack() as stack:
        url = f"postgresql://shop@/postgres?host={server.folder}/data&port={server.port}"
        pids = [int((server.folder / "data/postmaster.pid").read_text().split()[0])]
        clients: list[Client] = []
        # Processes, since its threads or tasks only queue for the interpreter.
        for number in range(2 * _CORES):
            command = (python, _HERE / "on_dbos.py", url, str(number), str(STEPS))
            process = _spawn(stack, *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            pids.append(process.pid)
            clients.append(partial(asyncio.to_thread, _ask_dbos, process))
            if number == 0:
                # The first makes the tables.
                await clients[0](0)
        yield Engine(f"DBOS {install.DBOS} on PostgreSQL", pids, clients)


@asynccontextmanager
async def restate(python: str, program: str) -> AsyncIterator[Engine]:
    ports = _free_ports("node", "admin", "ingress", "service")
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fissile-restate-")))
        config = Template((_HERE / "restate.toml").read_text()).substitute(ports)
        (folder / "restate.toml").write_text(config)
        server = _spawn(stack, program, "--no-logo", "--config-file=restate.toml", cwd=folder)
        granian = [python, "-m", "granian", "--interface=asgi", "--http=2", "--loop=uvloop"]
        granian += ["--host=127.0.0.1", f"--port={ports['service']}", "--log-level=error"]
        granian += [f"--workers={_CORES}"]
        # Here Granian would import it as a part of this package.
        shutil.copy(_HERE / "on_restate.py", folder)
        service = _spawn(stack, *granian, "on_restate:app", cwd=folder)
        wait_for(partial(_register, ports["admin"], ports["service"]))
        clients: list[Client] = []
        for _ in range(RESTATE_CLIENTS):
            reader, writer = await asyncio.open_connection("127.0.0.1", ports["ingress"])
            stack.callback(writer.close)
            clients.append(partial(_repeat, partial(_ask_restate, reader, writer)))
        yield Engine(f"Restate {install.RESTATE}", [server.pid, service.pid], clients)


async def _repeat(run: Callable[[], Awaitable[float]], seconds: float) -> list[float]:
    deadline = time.perf_counter() + seconds
    times = [await run()]
    while time.perf_counter() < deadline:
        times.append(await run())
    return times


def _ask_dbos(process: subprocess.Popen[bytes], seconds: float) -> list[float]:
    process.stdin.write(b"%f\n" % seconds)
    process.stdin.flush()
    return json.loads(process.stdout.readline())


async def _ask_restate(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> float:
    """With no HTTP library, whose CPU time would count against Restate."""
    began, body = time.perf_counter(), b"%d" % STEPS
    writer.write(
        b"POST /bench/steps HTTP/1.1\r\nHost: restate\r\nContent-Type: application/json\r\n"
        b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
    )
    head = await reader.readuntil(b"\r\n\r\n")
    answer = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
    assert answer == body, head + answer
    return time.perf_counter() - began


def _register(admin: int, service: int) -> bool:
    body = json.dumps({"uri": f"http://127.0.0.1:{service}"}).encode()
    url, headers = f"http://127.0.0.1:{admin}/deployments", {"Content-Type": "application/json"}
    try:
        urllib.request.urlopen(urllib.request.Request(url, body, headers)).close()
    except OSError:
        return False
    return True


def _spawn(
    stack: ExitStack | AsyncExitStack, *command: str | Path, **options: object
) -> subprocess.Popen[bytes]:
    # Our own output is for the figures.
    process = stack.enter_context(subprocess.Popen(command, **{"stdout": sys.stderr} | options))
    stack.callback(process.terminate)
    return process


def _free_ports(*names: str) -> dict[str, int]:
    with ExitStack() as stack:
        held = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names}
        return {name: each.getsockname()[1] for name, each in held.items()}
