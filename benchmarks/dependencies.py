"""A change to the code alone, in a project with large dependencies. It needs a package index."""

from collections.abc import Iterator

from benchmarks.edit import SAVES, saves
from benchmarks.rig import Figure, connect, running_fissile

LIBRARIES = ("numpy", "pandas", "onnxruntime")


def measure() -> Iterator[Figure]:
    with running_fissile() as platform:
        times = list(saves(platform, "python", LIBRARIES))
        stored = connect(platform).transport.call("GET", "/v2/archives")
    sizes = sorted(archive["size"] for archive in stored)
    *code, layer = sizes
    yield Figure("From save to answer, with numpy, pandas and onnxruntime, ms", times, under=1000)
    yield Figure("  stored for each save, kB", [sum(code) / (SAVES + 1) / 1e3], under=1000)
    yield Figure("  stored once, MB", [layer / 1e6])
