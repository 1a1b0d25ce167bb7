"""Topic to function to topic, beside Dramatiq and Celery on Redis, which store each result."""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import redis

from benchmarks import install
from benchmarks.events import backlog_rate, bind, jetstream
from benchmarks.rig import HERE, ROUNDS, Figure, deploy, ratios, running_fissile, wait_for
from benchmarks.topics import EVENTS
from fissile.testing import Platform
from tests.brokers.debian_servers import RedisServer
from tests.brokers.servers import PASSWORD

VERSIONS = {"dramatiq": "2.2.1", "celery": "5.7.0"}
TASKS = {"dramatiq": 8_000, "celery": 3_000}
# Each round tries all of a peer's settings, and takes the best.
_CELERY = "-A on_celery worker --without-gossip --without-mingle --without-heartbeat"
WORKERS = {
    "dramatiq": [f"on_dramatiq --processes 2 --threads {count}" for count in (1, 4, 8)],
    "celery": [f"{_CELERY} --pool solo", f"{_CELERY} --concurrency 2"],
}


def peer_rate(python: Path, url: str, peer: str, arguments: str) -> float:
    env = os.environ | {"REDIS": url, "dramatiq_queue_prefetch": "128"}
    place, count = HERE / "baselines", TASKS[peer]
    # A solo worker is one process, so each core gets one.
    command, copies = [python, "-m", peer, *arguments.split()], 2 if "solo" in arguments else 1
    with redis.Redis.from_url(f"{url}/1") as results:
        results.flushall()
        subprocess.run([python, f"on_{peer}.py", str(count)], cwd=place, env=env, check=True)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "process_group": 0}
        workers = [subprocess.Popen(command, cwd=place, env=env, **quiet) for _ in range(copies)]
        try:
            # By then every process has started.
            wait_for(lambda: results.dbsize() > count // 10)
            first, started = results.dbsize(), time.perf_counter()
            wait_for(lambda: results.dbsize() > count * 9 // 10)
            return (results.dbsize() - first) / (time.perf_counter() - started)
        finally:
            for worker in workers:
                os.killpg(worker.pid, signal.SIGKILL)
                worker.wait()


async def our_rate(platform: Platform) -> float:
    async with jetstream(platform) as context:
        return await backlog_rate(platform, context, "hello", EVENTS)


def measure() -> Iterator[Figure]:
    pinned = [f"{peer}[redis]=={version}" for peer, version in VERSIONS.items()]
    python = install.python(*pinned, "hiredis")
    ours, theirs = [], {peer: [] for peer in WORKERS}
    with running_fissile() as platform:
        deploy(platform, "hello", "hello")
        bind(platform, "hello")
        (folder := platform.folder / "redis").mkdir()
        with closing(RedisServer(folder)) as server:
            server.start()
            url = f"redis://:{PASSWORD}@127.0.0.1:{server.port}"
            for _ in range(ROUNDS):
                ours.append(asyncio.run(our_rate(platform)))
                for peer, settings in WORKERS.items():
                    theirs[peer].append(max(peer_rate(python, url, peer, it) for it in settings))
    yield Figure("Events a second, hello-world", ours)
    for peer, rates in theirs.items():
        name = f"{peer.title()} {VERSIONS[peer]}"
        yield Figure(f"  {name} on Redis", rates)
        yield Figure("  ratio", ratios(ours, rates), at_least=5, charted=f"Events, beside {name}")
