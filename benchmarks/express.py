"""Node's warm calls, beside Express behind the Go proxy."""

from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks import install
from benchmarks.load import calls_a_second, go_program, one_call
from benchmarks.rig import HERE, ROUNDS, Figure, ratios, require, running_fissile
from benchmarks.warm import serve

EXPRESS = "5.3.0"


def measure() -> Iterator[Figure]:
    library = install.node_modules("express", EXPRESS) / "express"
    express = (
        "env",
        "NODE_ENV=production",
        require("node"),
        HERE / "baselines/express.js",
        library,
    )
    with running_fissile() as platform, ExitStack() as stack:
        platform.cli("env", "create", "--name", "node", "--image", "fission/node-env")
        code = ("--code", HERE / "functions/hello.js")
        platform.cli("fn", "create", "--name", "hello", "--env", "node", *code, "--url", "hello")
        proxy = go_program("baselines/proxy.go", platform.folder)
        baselines = [serve(stack, proxy, serve(stack, *express, processes=n)) for n in (1, 2)]
        urls = [f"{base}/hello" for base in (platform.router, *baselines)]
        for url in urls:
            # A machine's first Node environment installs packages, for longer than wrk waits.
            one_call(url)
            calls_a_second(url, seconds=3)
        rounds = [[calls_a_second(url, seconds=2) for url in urls] for _ in range(ROUNDS)]
    ours, theirs = [rates[0] for rates in rounds], [max(rates[1:]) for rates in rounds]
    name = "Warm calls a second, Node.js"
    yield Figure(name, ours)
    yield Figure(f"  Go proxy and Express {EXPRESS}, the better of 1 or 2", theirs)
    yield Figure("  ratio", ratios(ours, theirs), at_least=1, charted=name)
