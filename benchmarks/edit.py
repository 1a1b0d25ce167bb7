"""From saving a file under `fissile dev` to the first answer of the new code."""

import http.client
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from urllib.parse import urlsplit

from benchmarks.rig import Figure, require, running_fissile, wait_for
from fissile.testing import Platform

SAVES = 11
# People do not save without a break, and the pool refills meanwhile.
BETWEEN_SAVES = 0.4
BETWEEN_CALLS = 0.005


def answer(platform: Platform, path: str) -> bytes:
    with closing(http.client.HTTPConnection(urlsplit(platform.router).netloc)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read()


def saves(platform: Platform, language: str, libraries: Sequence[str] = ()) -> Iterator[float]:
    platform.cli("init", language, "--language", language)
    project, path = platform.folder / language, f"/{language}/hello"
    file = next(project.glob("functions/hello.*"))
    code = "".join(f"import {name}\n" for name in libraries) + file.read_text()
    if libraries:
        file.write_text(code)
        file.with_name("requirements.txt").write_text("\n".join(libraries))
        platform.cli("spec", "apply", "--wait", "--specdir", project / "specs")
    command = platform.command("dev")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=project, env=platform.env, **quiet) as dev:
        try:
            wait_for(lambda: answer(platform, path) == b"Hello, world!\n")
            for number in range(SAVES):
                time.sleep(BETWEEN_SAVES)
                started = time.perf_counter()
                file.write_text(code.replace("Hello", f"Save {number}"))
                while (body := answer(platform, path)) != b"Save %d, world!\n" % number:
                    assert body.endswith(b", world!\n"), (
                        f"a call failed during the reload: {body!r}"
                    )
                    assert time.perf_counter() - started < 30, "the save was never served"
                    time.sleep(BETWEEN_CALLS)
                yield (time.perf_counter() - started) * 1000
        finally:
            dev.terminate()


def measure() -> Iterator[Figure]:
    require("node")
    with running_fissile() as platform:
        for language, title in (("python", "Python"), ("node", "Node.js")):
            times = list(saves(platform, language))
            yield Figure(f"From save to new code answering, {title}, ms", times, under=300)
