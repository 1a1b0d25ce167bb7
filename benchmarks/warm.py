"""Warm calls, beside a Go reverse proxy in front of Flask on bjoern."""

import socket
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks import usage
from benchmarks.load import calls_a_second, go_program, lone_latency, paced
from benchmarks.rig import ROUNDS, Figure, deploy, percentile, ratios, running_fissile
from fissile.testing import Platform


def serve(stack: ExitStack, *command: str | Path, processes: int = 1) -> str:
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
    for _ in range(processes):
        process = stack.enter_context(subprocess.Popen(command, stdin=listener.fileno()))
        stack.callback(process.kill)
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def latencies(urls: list[str], peaks: list[float], folder: Path) -> Iterator[Figure]:
    """The first address is ours. Of the others, each round takes the better."""

    def tail(url: str, peak: float) -> float:
        times = paced(url, peak / 2, folder, seconds=2)
        assert list(times) == [200], list(times)
        return percentile(times[200], 99)

    lone = [[lone_latency(url) for url in urls] for _ in range(ROUNDS)]
    tails = [list(map(tail, urls, peaks)) for _ in range(ROUNDS)]
    for what, rounds in (("p50 on one connection", lone), ("p99 at half its own peak", tails)):
        ours, theirs = [each[0] for each in rounds], [min(each[1:]) for each in rounds]
        yield Figure(f"Warm {what}, ms", ours)
        yield Figure("  the baseline", theirs)
        yield Figure("  ratio", ratios(ours, theirs), under=1)


def limits(stack: ExitStack, platform: Platform, baselines: list[str]) -> Iterator[Figure]:
    """Where a call's time goes, what compiling gains, and what the kernel would allow."""
    before, url = usage.cpu_seconds(platform), f"{platform.router}/hello"
    calls = 5 * calls_a_second(url, seconds=5)
    yield from usage.cpu_for_each(before, usage.cpu_seconds(platform), calls)
    with running_fissile(env={"FISSILE_COMPILED": "false"}) as plain:
        deploy(plain, "hello", "hello")
        floor = serve(stack, go_program("baselines/floor.go", platform.folder))
        urls = [url, f"{plain.router}/hello", floor, *baselines]
        rounds = [[calls_a_second(url, seconds=2) for url in urls] for _ in range(ROUNDS)]
    yield Figure("  compiled over plain Python", [it[0] / it[1] for it in rounds])
    yield Figure("Fixed answers a second, with no parser or function", [it[2] for it in rounds])
    yield Figure("  ratio to the baseline", [it[2] / max(it[3:]) for it in rounds])


def measure() -> Iterator[Figure]:
    with running_fissile() as platform, ExitStack() as stack:
        proxy = go_program("baselines/proxy.go", platform.folder)
        flask = (sys.executable, "-m", "benchmarks.baselines.flask_on_bjoern")
        baselines = [serve(stack, proxy, serve(stack, *flask, processes=n)) for n in (1, 2)]

        for function, what, target in (("hello", "hello-world", 5), ("echo", "using request", 4)):
            deploy(platform, function, function)
            urls = [f"{base}/{function}" for base in (platform.router, *baselines)]
            for url in urls:
                calls_a_second(url, seconds=1)
            rounds = [[calls_a_second(url, seconds=2) for url in urls] for _ in range(ROUNDS)]
            ours = [rates[0] for rates in rounds]
            theirs = [max(rates[1:]) for rates in rounds]
            name = f"Warm calls a second, {what}"
            yield Figure(name, ours)
            yield Figure("  Go proxy and Flask on bjoern, the better of 1 or 2", theirs)
            yield Figure("  ratio", ratios(ours, theirs), at_least=target, charted=name)
            if function == "hello":
                peaks = [statistics.median(rates) for rates in zip(*rounds, strict=True)]
                yield from latencies(urls, peaks, platform.folder)
                yield from limits(stack, platform, urls[1:])
