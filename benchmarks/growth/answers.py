"""A router's memory while a backlog of events is answered hugely."""

import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.events import bind
from benchmarks.rig import Figure, connect, deploy, running_fissile, wait_for


def peak_megabytes(count: int, size: int) -> float:
    with running_fissile("--router-workers", "1") as platform:
        deploy(platform, "huge", "huge")
        bind(platform, "huge")
        platform.cli("topic", "publish", "huge.in", "--lines", "-", input=f"{size}\n" * count)
        topics = connect(platform).topics
        wait_for(lambda: topics.get("huge.out")["events"] == count, timeout=300)
        status = Path(f"/proc/{platform.pids()['router-0']}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1000


def measure() -> Iterator[Figure]:
    for count, size in ((24, 40), (4, 127)):
        name = f"{count} answers of {size} MiB: the router's peak, MB"
        yield Figure(name, [peak_megabytes(count, size)], under=512)
