"""Further instances of a function with a 200 MB model and `--preload`. It needs a package index.

The model is a NumPy array, which loads about as quickly as one can. The first instance finds its
code, its dependencies and the model in the machine's caches.
"""

import json
import os
import socket
import statistics
import struct
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.cold import fill_pool
from benchmarks.load import one_call
from benchmarks.rig import ROUNDS, Figure, connect, deploy, ratios, running_fissile, wait_for
from benchmarks.usage import megabytes, processes
from fissile.testing import Platform

SHAPE = (50_000, 4_000)
FURTHER = 9
INSTANCES = 5


def write_model(path: Path) -> None:
    header = repr({"descr": "|u1", "fortran_order": False, "shape": SHAPE}).ljust(117) + "\n"
    with path.open("wb") as file:
        file.write(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode())
        for _ in range(SHAPE[0]):
            file.write(os.urandom(SHAPE[1]))


def holders(platform: Platform) -> list[psutil.Process]:
    """The processes that hold the model."""
    found = []
    for process in processes(platform):
        try:
            if "zygote" in " ".join(process.cmdline()) and process.memory_info().rss > 200e6:
                found.append(process)
        except psutil.NoSuchProcess:
            continue
    return found


def new_instance(platform: Platform, name: str) -> tuple[float, int]:
    fill_pool(platform)
    elapsed, body = one_call(f"{platform.router}/{name}")
    return elapsed, json.loads(body)["pid"]


def remove(platform: Platform, name: str) -> None:
    platform.cli("fn", "delete", "--name", name)
    wait_for(lambda: not holders(platform))


def times(platform: Platform, name: str, *flags: str) -> tuple[float, float]:
    """With `--onceonly`, every call waits for a new instance."""
    deploy(platform, name, "model", "--onceonly", "--idletimeout", 3, *flags)
    # The deploy has tried the function.
    wait_for(lambda: not holders(platform))
    (first, *further), pids = zip(
        *(new_instance(platform, name) for _ in range(1 + FURTHER)), strict=True
    )
    assert len(set(pids)) == len(pids), pids
    remove(platform, name)
    return first, statistics.median(further)


def memory(platform: Platform, name: str, *flags: str) -> tuple[float, float]:
    """Of the first instance with its parent, and of each further one. All have read the model."""
    scale = ("--executortype", "newdeploy", "--maxscale", INSTANCES, "--idletimeout", 3)
    deploy(platform, name, "model", *scale, "--minscale", 1, *flags)
    held = []
    for count in (1, INSTANCES):
        platform.cli("fn", "update", "--name", name, "--minscale", count)
        wait_for(lambda: len(ready(platform, name)) == count)  # noqa: B023
        for instance in ready(platform, name):
            read_all(instance["address"])
        held.append(sum(map(megabytes, holders(platform))))
    remove(platform, name)
    return held[0], (held[1] - held[0]) / (INSTANCES - 1)


def ready(platform: Platform, name: str) -> list[dict[str, str]]:
    return [it for it in connect(platform).pods("Function", name) if it["state"] == "ready"]


def read_all(address: str) -> None:
    """Past the router, which would give every call to the same idle instance."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address.removeprefix("unix:"))
        connection.sendall(b"GET /?all HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        answer = connection.makefile("rb").read()
    assert b'"largest":255' in answer, answer


def measure() -> Iterator[Figure]:
    with running_fissile() as platform:
        write_model(model := platform.folder / "table.npy")
        plain = ("--file", f"table.npy={model}")
        shared = (*plain, "--preload")
        _, unshared = times(platform, "plain", *plain)
        first, further = zip(
            *(times(platform, f"shared{number}", *shared) for number in range(ROUNDS)), strict=True
        )
        whole, each = memory(platform, "held", *shared)
    yield Figure("First instance of a function with a 200 MB model, ms", first)
    yield Figure("  a further one without --preload", [unshared])
    yield Figure("  a further one", further)
    yield Figure("  times quicker than the first", ratios(first, further), at_least=20)
    yield Figure("Memory of the first instance and its parent, MB", [whole])
    yield Figure("  of each further one", [each])
    yield Figure("  as a share of the first", [each / whole], under=0.2)
