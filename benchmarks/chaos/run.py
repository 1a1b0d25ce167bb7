"""One chaos run: deploys, publishes through the faults, waits for quiet, and audits."""

import asyncio
import os
import shlex
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chaos.audit import audit
from benchmarks.chaos.faults import Faults
from benchmarks.chaos.observing import observe
from benchmarks.chaos.operations import Operator
from benchmarks.chaos.publishers import Publishers
from fissile.client import Client
from fissile.supervisor.nats_program import find
from fissile.testing import Platform
from tests.support.nats import NatsCluster

_HERE = Path(__file__).parent
SABOTAGES = ("early-ack", "blame-batch", "no-fence", "no-receipts", "early-release")
# From this many events on, the faults wait while this share of the work has yet to begin.
_LONG = 10_000
_MOST_WAITING = 0.1


@dataclass
class Report:
    accepted: int
    ticks: int
    dead: int
    runs: int
    repeats: int
    counted: int
    delayed: int
    parked: int
    # By how they ended.
    sagas: Counter[str]
    steps: int
    # Those that began after they were recorded, also where an outage allows it.
    steps_repeated: int
    # How many events and sagas had begun to run when the last fault was over.
    begun: tuple[int, int]
    faults: Counter[str]
    operations: Counter[str]
    broken: list[str]


class _Tally:
    """How often a growing journal has these words so far."""

    def __init__(self, journal: Path, words: bytes) -> None:
        self._journal, self._words = journal, words
        self._read = self._count = 0

    def __call__(self) -> int:
        with suppress(FileNotFoundError), self._journal.open("rb") as file:
            file.seek(self._read)
            self._count += file.read().count(self._words)
            self._read = file.tell()
        return self._count


def run_chaos(
    folder: Path,
    *,
    events: int,
    kills: Sequence[str],
    sagas: int = 0,
    freezes: Sequence[str] = (),
    seed: int = 1,
    timeout: int = 3,
    clustered: bool = False,
    sabotage: Sequence[str] = (),
) -> Report:
    with ExitStack() as stack:
        flags, cluster = ["--router-workers", "2"], None
        if clustered:
            cluster = NatsCluster(find().path, folder / "cluster")
            stack.callback(cluster.stop)
            flags += ["--nats-url", cluster.start().url]
        env = {"PYTHONPATH": os.fspath(_HERE / "sabotage"), "CHAOS_SABOTAGE": " ".join(sabotage)}
        env = (env if sabotage else {}) | {"SAGA_JOURNAL": f"{folder.absolute()}/saga-journal"}
        platform = stack.enter_context(Platform(folder, *flags, env=env))
        _deploy(platform, platform.folder / "journal", timeout)
        if sagas:
            platform.cli("deploy", "--no-check", shutil.copy(_HERE / "saga_app.py", folder))

        faults = Faults(platform, cluster, seed, kills, freezes)
        publishers = Publishers(platform, events, sagas, seed, faults.progress)
        url = cluster.url if cluster else platform.nats

        operator = Operator(platform, seed)

        events_begun = _Tally(platform.folder / "journal", b" starts ")
        sagas_begun = _Tally(folder / "saga-journal", b" reserve starts ")

        def progress() -> float:
            if events < _LONG:
                return publishers.sent()
            # Or the faults would be over while most of the work still waited.
            begun = min(events_begun() / events, sagas_begun() / sagas if sagas else 1)
            return min(publishers.sent(), begun + _MOST_WAITING)

        def inflict() -> float:
            try:
                faults.run(progress)
            finally:
                operator.stop.set()
            return time.time()

        async def storm() -> float:
            threads = map(asyncio.to_thread, (inflict, operator.run))
            try:
                return (await asyncio.gather(*threads, publishers.run(url)))[0]
            finally:
                # Or an error would show only after the last fault.
                faults.stop.set()

        last_fault = asyncio.run(storm())
        observed = asyncio.run(observe(platform.bus_url, publishers.accepted, platform.folder))
    observed.outages = faults.outages
    early = {it.event for it in observed.journal if it.time < last_fault and "/" in it.event}
    ran = observed.sagas.values()
    return Report(
        accepted=len(publishers.accepted),
        ticks=len(observed.ticks),
        dead=len(observed.dead),
        runs=len(observed.runs),
        repeats=observed.repeats,
        counted=sum(observed.counters.values()),
        delayed=len(publishers.accepted.due),
        parked=observed.parked,
        sagas=Counter(saga.phase for saga in ran),
        steps=sum(len(saga.recorded) for saga in ran),
        steps_repeated=sum(len(saga.repeats()) for saga in ran),
        begun=(len(early), sum(any(at < last_fault for _, at in it.started) for it in ran)),
        faults=faults.done,
        operations=operator.done,
        broken=audit(publishers.accepted, observed),
    )


def _deploy(platform: Platform, journal: Path, timeout: int) -> None:
    platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    function = ("--name", "chaos", "--env", "python", "--code", _HERE / "function.py")
    limits = ("--concurrency", 24, "--fntimeout", timeout, "--state")
    platform.cli("fn", "create", *function, "--env-var", f"JOURNAL={journal}", *limits)
    client = Client(platform.api, platform.token)
    for name, controls in (
        ("plain", {}),
        ("ordered", {"ordered": True}),
        ("batched", {"batchSize": 10, "batchWindow": "200ms"}),
        ("replayed", {}),
    ):
        spec = {"topic": f"{name}.in", "respTopic": f"{name}.out", "functionref": {"name": "chaos"}}
        spec |= {"backoffBase": "50ms", "backoffCap": "200ms", **controls}
        kind = {"apiVersion": "fission.io/v1", "kind": "MessageQueueTrigger"}
        client.create(kind | {"metadata": {"name": name}, "spec": spec})
    for trigger in (
        "route create --name chaos --url /chaos --method POST --invocation-mode async",
        "tt create --name tick --cron '@every 1s' --catch-up all --resptopic ticks.out",
    ):
        platform.cli(*shlex.split(trigger), "--function", "chaos")
