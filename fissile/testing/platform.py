"""Runs `fissile up` on free ports, in a folder of its own."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from fissile.bus.bus import Bus, BusSettings
from fissile.executor.backends.process.layout import Layout
from fissile.home import BUS_URL_FILE, ServerInfo, read_server
from fissile.model.instances import Instance
from fissile.supervisor.sweep import alive

_FISSILE = (sys.executable, "-P", "-m", "fissile")
_FREE_PORTS = ("--router-port=0", "--api-port=0", "--nats-port=0", "--internal-port=0")
# Any other variable of ours could lead a test to the user's own installation.
_INHERITED = ("FISSILE_NATS_SERVER", "FISSILE_LOG_LEVEL", "FISSILE_TRACEBACK")


class Platform:
    """`with Platform(folder) as platform:` starts and stops it. A new start finds the old data."""

    def __init__(self, folder: Path, *flags: str, env: Mapping[str, str] | None = None) -> None:
        # Commands run here, so they find a file written here by its bare name.
        self.folder = folder.absolute()
        self.home = self.folder / "data"
        self.flags = flags
        self.env = {
            name: value
            for name, value in os.environ.items()
            if name in _INHERITED or not name.startswith(("FISSILE_", "FISSION_"))
        }
        self.env |= {"FISSILE_HOME": str(self.home), "FISSILE_LOG_FORMAT": "text", **(env or {})}
        self.process: subprocess.Popen[bytes] | None = None
        # The addresses and the token of the latest start.
        self.router = self.api = self.internal = self.nats = self.token = ""
        self._bus_url = self._run_dir = ""
        self._log = self.folder / "fissile.log"
        self.folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *failure: object) -> None:
        self.stop()

    def start(self) -> Self:
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command("up", *_FREE_PORTS, *self.flags),
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        try:
            self.wait_ready()
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        if self.process is None:
            return
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self.process.wait()

    def command(self, *args: object) -> list[str]:
        """For a test that starts the CLI itself, with `env=platform.env`."""
        return [*_FISSILE, *map(str, args)]

    def cli(
        self,
        *args: object,
        check: bool = True,
        input: str | bytes | None = None,  # noqa: A002
    ) -> "subprocess.CompletedProcess[Any]":
        """Runs `fissile ARGS`. The output is text, unless `input` is bytes."""
        done = self._run([*map(str, args)], "" if input is None else input)
        if check and done.returncode:
            raise AssertionError(
                f"`fissile {' '.join(map(str, args))}` exited with status {done.returncode}:\n"
                f"{done.stdout}{done.stderr}"
            )
        return done

    def pids(self) -> dict[str, int]:
        """By `up`, `supervisor`, `nats`, `executor`, `router-0`, ... and each quiet component."""
        server = self._server()
        return server.pids if server else {}

    @property
    def bus_url(self) -> str:
        """The bus with the platform's own credentials, as the components reach it."""
        return self._bus_url

    def instance_pids(self, function: str | None = None) -> list[int]:
        """The live instances of one function, or of all. The warm pool's are not among them."""
        layout = Layout(Path(self._run_dir), log_dir=self.home)
        # In a thread, because the test may have an event loop running.
        with ThreadPoolExecutor(1) as thread:
            instances = thread.submit(asyncio.run, _load_instances(self.bus_url)).result()
        pids = []
        for instance in instances:
            if instance.function and function in (None, instance.function):
                with suppress(OSError, ValueError, psutil.Error):
                    pid = int(layout.pid_file(instance.id).read_text())
                    if alive(psutil.Process(pid)):
                        pids.append(pid)
        return pids

    def kill(self, name: str) -> None:
        """Sends SIGKILL to one of `pids()`, and returns once that process is gone."""
        self._wait(lambda: name in self.pids(), f"a process named {name}", 60)
        process = psutil.Process(self.pids()[name])
        process.kill()
        self._wait(lambda: not alive(process), f"the end of {name}", 60)

    def wait_ready(self, timeout: float = 60) -> None:
        """Returns once every process runs and every component has joined the bus."""
        self._wait(self._ready, "Fissile to be ready", timeout)

    def log(self) -> str:
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def _run(self, args: list[str], given: str | bytes) -> "subprocess.CompletedProcess[Any]":
        return subprocess.run(
            self.command(*args),
            env=self.env,
            cwd=self.folder,
            input=given,
            encoding=None if isinstance(given, bytes) else "utf-8",
            capture_output=True,
            timeout=120,
        )

    def _server(self) -> ServerInfo | None:
        server = read_server(self.home)
        return server if server and self.process and server.pids["up"] == self.process.pid else None

    def _ready(self) -> bool:
        if server := self._server():
            self.router, self.api, self.internal = server.router, server.api, server.internal
            self.nats, self.token = server.nats, server.token
            with suppress(psutil.Error, FileNotFoundError):
                if server.ready and all(alive(psutil.Process(p)) for p in server.pids.values()):
                    self._run_dir, self._bus_url = self._run_dir_and_bus_url(server)
                    return True
        return False

    def _run_dir_and_bus_url(self, server: ServerInfo) -> tuple[str, str]:
        return server.run_dir, Path(server.run_dir, BUS_URL_FILE).read_text()

    def _wait(self, condition: Callable[[], bool], awaited: str, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not condition():
            if (self.process is None or self.process.poll() is not None) and not condition():
                raise RuntimeError(f"`fissile up` is not running:\n{self.log()}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {timeout} s for {awaited}:\n{self.log()}")
            time.sleep(0.02)


async def _load_instances(url: str) -> list[Instance]:
    async with Bus.connect(BusSettings(nats_url=url)) as bus:
        return list((await bus.instances.load(">", Instance)).values())
