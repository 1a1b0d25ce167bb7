"""How long the console's pages take to open in Chromium, with 1,000 functions and 100,000 runs.

`FISSILE_BENCH_SCALE` shrinks both. The first visit has nothing cached. The others find the scripts
in the browser's cache, and the lists of functions and triggers in the controller's.
"""

import os
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import uvloop
from playwright.sync_api import Page, sync_playwright

from benchmarks.rig import ROUNDS, Figure, connect, deploy_many, require
from benchmarks.workflows.rig import connected, deployed, finish, scaled, side_by_side
from benchmarks.workflows.waiting import WORKFLOW, start
from fissile.model.runs import ENTRIES, Entry, RunError, RunFailed, run_name
from fissile.storage.runs import Runs
from fissile.testing import Platform

FUNCTIONS = scaled(1000)
RUNS = scaled(100_000)
# Of each hundred runs, one has failed and nine wait. The rest have succeeded.
FAILED, WAITING = 1, 9
KEYS = scaled(1000)
# A server has none, and Chromium would emulate one on the same cores.
NO_GPU = ["--disable-gpu", "--disable-software-rasterizer"]
# Each page, and what it shows once all that it needs has arrived.
PAGES = {
    "the map": ("", "main:has(.problems) .node"),
    "functions": ("functions", "tbody a.name"),
    "triggers": ("triggers", "tbody a.name"),
    "one function": ("functions/default/f0", ".node"),
    "its code": ("functions/default/f0/code", ".editor"),
    "environments": ("environments", "td.number a"),
    "runs": ("runs", "tbody a.name"),
    "failed runs": (f"runs?namespace=default&workflow={WORKFLOW}&phase=Failed", "tbody a.name"),
    "one run": (f"runs/default/{run_name(WORKFLOW, '0')}", ".invocation"),
    "an app": ("apps/default/bench", ".node"),
    "keys": ("state/default/bench", "tbody a.name"),
    "delayed work": ("delayed", "tbody a.name"),
}
# These pages draw before such answers come, and count as open only after them.
AWAITED = {"the map": ["/v2/stats", "/v2/stuckruns"], "functions": ["/v2/stats"]}
IS_OPEN = """([sign, paths]) => {
    const answered = performance.getEntriesByType("resource").map(it => it.name).join();
    const isDrawn = document.querySelector(sign) && !document.querySelector(".loading");
    return isDrawn && paths.every(path => answered.includes(path));
}"""


async def journal_of(runs: Runs, key: str) -> list[Entry]:
    messages = await runs.journal("default", run_name(WORKFLOW, key)).read()
    return [entry for it in messages for entry in ENTRIES.validate_json(it.body)]


async def seed_runs(platform: Platform) -> None:
    """One run goes the whole way. The others are copies of its journal, written in one message."""
    async with connected(platform) as driver:
        runs, first = driver.runs, run_name(WORKFLOW, "0")
        await start(runs, 0)
        waiting = await journal_of(runs, "0")
        await runs.signal("default", first, "go")
        await finish(runs, first, 0)
        succeeded = await journal_of(runs, "0")
        failure = RunFailed(time=time.time(), error=RunError(type="Refused", message="no stock"))
        hundred = [[*succeeded[:-1], failure]] * FAILED + [waiting] * WAITING
        hundred += [succeeded] * (100 - len(hundred))

        async def copy(number: int) -> None:
            key, (beginning, *rest) = str(number + 1), hundred[number % 100]
            entries = [beginning.model_copy(update={"id": os.urandom(16).hex(), "key": key}), *rest]
            journal = runs.journal("default", run_name(WORKFLOW, key))
            await journal.store(entries)
            journal.apply(entries)
            # It was never listed as running, so there is no such summary to remove.
            run = journal.existing()
            run.listings = {(run.phase, run.pin)}
            await runs.index.update(journal)

        await side_by_side(RUNS - 1, 256, copy)
        assert await runs.index.count() == RUNS


def seed(platform: Platform) -> None:
    client = connect(platform)
    with ThreadPoolExecutor() as thread:
        functions = thread.submit(deploy_many, platform, "f", FUNCTIONS)
        uvloop.run(seed_runs(platform))
        functions.result()
    for number in range(KEYS):
        client.transport.call("PUT", "/v2/keyspaces/bench/value", {"key": f"cart/{number}"}, 1)
        client.transport.call("POST", "/v2/topics/later/events", {"delay": "1d"}, 1)


def open_ms(page: Page, url: str, sign: str, awaited: list[str]) -> float:
    # So each round loads the page anew, as a link from elsewhere does.
    page.goto("about:blank")
    started = time.perf_counter()
    page.goto(url, wait_until="commit")
    page.wait_for_function(IS_OPEN, arg=[sign, awaited], polling=10)
    return (time.perf_counter() - started) * 1000


def measure() -> Iterator[Figure]:
    given = os.environ.get("FISSILE_TEST_CHROMIUM") or shutil.which("chromium-headless-shell")
    program = given or require("chromium")
    with deployed() as platform:
        seed(platform)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=program, args=NO_GPU).new_page()
            code = connect(platform).transport.call("POST", "/v2/console/codes")["code"]
            home, (_, sign) = f"{platform.api}/console/#/", PAGES["the map"]
            first = open_ms(page, f"{home}?code={code}", sign, AWAITED["the map"])
            yield Figure(
                f"console, {FUNCTIONS:,} functions, {RUNS:,} runs: first visit, ms", [first]
            )
            for name, (place, sign) in PAGES.items():
                awaited = AWAITED.get(name, [])
                samples = [open_ms(page, home + place, sign, awaited) for _ in range(ROUNDS)]
                yield Figure(f"  {name}, ms", samples, under=1000)
