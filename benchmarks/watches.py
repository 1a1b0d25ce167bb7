"""From a change on a real API server to the function's call, and memory for watched objects."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import nats
import psutil

from benchmarks.rig import ROUNDS, Figure, deploy, running_fissile
from fissile.bus import layout
from fissile.bus.bus import Bus, BusSettings
from fissile.kube.client import Kube
from fissile.kube.kinds import CONFIG_MAPS
from fissile.kube.settings import KubeSettings
from fissile.model.resources.watch_trigger import KubernetesWatchTrigger
from fissile.supervisor.nats_program import find
from tests.support.kubernetes.control_plane import ControlPlane
from tests.support.nats import NatsServer

CHANGES = 100
OBJECTS = (1, 1_000, 10_000)
PADDING = "x" * 2000
MIB = 1 << 20


async def latencies(settings: KubeSettings, bus_url: str) -> list[list[float]]:
    """In ms, from before the request to change an object is sent."""
    client = await nats.connect(bus_url)
    calls = await client.subscribe("topics.called")
    rounds: list[list[float]] = [[] for _ in range(ROUNDS)]
    async with Kube.connect(settings) as kube:
        await kube.create(CONFIG_MAPS, "default", {"metadata": {"name": "timed"}})
        await calls.next_msg(60)
        for number in range(ROUNDS * CHANGES):
            before = time.time()
            await kube.patch(CONFIG_MAPS, "default", "timed", {"data": {"n": str(number)}})
            called = float((await calls.next_msg(60)).data)
            rounds[number // CHANGES].append((called - before) * 1000)
    await client.close()
    return rounds


async def footprints(settings: KubeSettings, url: str, pid: int) -> list[tuple[float, float]]:
    """For each count of objects, the kubewatcher's memory and the states' size on the bus."""
    spec = {"type": "cm", "labelselector": {"kept": "yes"}, "functionref": {"name": "none"}}
    trigger = KubernetesWatchTrigger.model_validate(
        {"metadata": {"name": "many", "uid": "many"}, "spec": spec}
    )
    found = []
    async with Bus.connect(BusSettings(nats_url=url)) as bus, Kube.connect(settings) as kube:
        await bus.resources.put(trigger.key, trigger)

        async def state(stream: str) -> dict[str, int]:
            return dict((await bus.jetstream.stream(stream))["state"])

        async def create(numbers: range) -> None:
            for number in numbers:
                metadata = {"name": f"kept-{number}", "labels": {"kept": "yes"}}
                body = {"metadata": metadata, "data": {"padding": PADDING}}
                await kube.create(CONFIG_MAPS, "default", body)

        for made, count in zip((0, *OBJECTS), OBJECTS, strict=False):
            await asyncio.gather(*(create(range(made + n, count, 16)) for n in range(16)))
            async with asyncio.timeout(120):
                while (await state(layout.WATCHES))["messages"] < count:  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
            stored = (await state(layout.WATCHED))["bytes"]
            found.append((psutil.Process(pid).memory_info().rss / MIB, stored / MIB))
    return found


def _latency(settings: KubeSettings) -> Iterator[Figure]:
    with running_fissile("--kubeconfig", settings.kubeconfig) as platform:
        deploy(platform, "clock", "clock")
        timed = ("--type=configmap", "--field-selector=metadata.name=timed")
        platform.cli("watch", "create", "--function=clock", *timed, "--resptopic=called")
        rounds = asyncio.run(latencies(settings, platform.bus_url))
    yield Figure("Change to function's call, p50 (ms)", [*map(statistics.median, rounds)], under=20)
    tails = [statistics.quantiles(each, n=100)[98] for each in rounds]
    yield Figure("Change to function's call, p99 (ms)", tails)


def _memory(settings: KubeSettings, folder: Path) -> Iterator[Figure]:
    """Of a kubewatcher alone."""
    server = NatsServer(find().path, folder / "nats").start()
    variables = {"FISSILE_NATS_URL": server.url, "FISSILE_KUBECONFIG": settings.kubeconfig}
    command = [sys.executable, "-P", "-m", "fissile", "run", "kubewatcher"]
    watcher = subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.DEVNULL)
    try:
        found = asyncio.run(footprints(settings, server.url, watcher.pid))
    finally:
        watcher.kill()
        watcher.wait()
        server.kill()
    for count, (memory, _) in zip(OBJECTS, found, strict=True):
        yield Figure(f"Kubewatcher's memory, watching {count:,} (MiB)", [memory])
    yield Figure(f"States of {OBJECTS[-1]:,} objects of 2 KB on the bus (MiB)", [found[-1][1]])


def measure() -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory(prefix="fissile-bench-") as folder,
        ControlPlane(Path(folder)) as cluster,
    ):
        settings = KubeSettings(kubeconfig=str(cluster.kubeconfig))
        yield from _latency(settings)
        yield from _memory(settings, Path(folder))
