"""Runs a command so that neither it nor its children outlive the build, or the builder."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import orjson

from fissile.model.errors import FissileError, Invalid
from fissile.service.tasks import stop

_GUARD = Path(__file__).with_name("guard.py")
_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TZ|XDG_(CONFIG|CACHE)_\w+|LD_LIBRARY_PATH|NETRC|(PIP|UV)_\w+"
    r"|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE"
    r"|(?i:npm_config_\w+)|GO(ROOT|PATH|FLAGS|CACHE|MODCACHE|TOOLCHAIN|PRIVATE|(NO)?(PROXY|SUMDB))"
    r"|NODE_EXTRA_CA_CERTS|GIT_SSL_CA(INFO|PATH)|LOCPATH|LOCALE_ARCHIVE"
)
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "force",
}
# Slows down a command that prints without end, which would otherwise fill the event loop.
_PAUSE_PER_READ = 0.005
_GRACE = 5


def inherited_variables(machine: Mapping[str, str]) -> dict[str, str]:
    """What describes the machine and its network, and nothing about Fissile."""
    kept = {name: value for name, value in machine.items() if _INHERITED.fullmatch(name)}
    return {"PATH": os.defpath} | kept | _NO_PROMPTS


async def run_process(
    command: Sequence[str],
    folder: Path,
    variables: Mapping[str, str],
    on_output: Callable[[bytes], None],
    view: Mapping[str, Sequence[str]] | None = None,
) -> int:
    """Returns the exit status, or minus a signal. Both outputs share one pipe, so keep order.

    `view` has the arguments of `mounts.hide`, which applies where the system allows it.
    """
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            guard = _start_guard(theirs)
        assert guard.stdout
        pump = asyncio.create_task(_pump(guard.stdout, on_output), name="builder.output")
        try:
            order = {"command": list(command), "folder": str(folder), "variables": dict(variables)}
            answer = await _exchange(ours, orjson.dumps(order | {"view": view}) + b"\n")
        finally:
            # The guard takes this, like the builder's death, as the order to end everything.
            with suppress(OSError):
                ours.shutdown(socket.SHUT_RDWR)
            await asyncio.shield(_finish(guard, pump))
    if not answer:
        raise FissileError(f"{command[0]} was killed, along with its process group")
    report = orjson.loads(answer)
    if "problem" in report:
        raise Invalid(report["problem"])
    return int(report["status"])


def _start_guard(line: socket.socket) -> subprocess.Popen[bytes]:
    # Not asyncio's: uvloop cannot start a process group, and /dev/stderr fails on its sockets.
    return subprocess.Popen(
        [sys.executable, "-P", _GUARD],
        stdin=line.fileno(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        process_group=0,
    )


async def _exchange(line: socket.socket, order: bytes) -> bytes:
    loop = asyncio.get_running_loop()
    line.setblocking(False)
    answer = b""
    with suppress(ConnectionError):
        await loop.sock_sendall(line, order)
        while not answer.endswith(b"\n") and (data := await loop.sock_recv(line, 4096)):
            answer += data
    return answer


async def _pump(pipe: IO[bytes], on_output: Callable[[bytes], None]) -> None:
    reader = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    try:
        while data := await reader.read(64 << 10):
            on_output(data)
            await asyncio.sleep(_PAUSE_PER_READ)
    finally:
        transport.close()


async def _finish(guard: subprocess.Popen[bytes], pump: asyncio.Task[None]) -> None:
    def reap() -> None:
        with suppress(subprocess.TimeoutExpired):
            guard.wait(_GRACE)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(guard.pid, signal.SIGKILL)
        guard.wait()

    await asyncio.to_thread(reap)
    await asyncio.wait([pump], timeout=_GRACE)
    await stop(pump)
