"""An app's typed routes and cold starts, beside FastAPI."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.load import calls_a_second, one_call
from benchmarks.rig import HERE, ROUNDS, Figure, connect, ratios, running_fissile, wait_for
from benchmarks.warm import serve

STARTS = 40
APP = HERE / "functions/typed_app.py"
ORDER = json.dumps({"customer": "Ada", "lines": [{"sku": "tea", "cents": 450}] * 3})
QUOTE = b'{"id":7,"customer":"Ada","cents":1300}'


def typed_routes() -> Iterator[Figure]:
    with running_fissile() as platform, ExitStack() as stack:
        platform.cli("deploy", APP)
        fastapi = (sys.executable, "-m", "benchmarks.baselines.fastapi_on_uvicorn")
        bases = [platform.router, *(serve(stack, *fastapi, processes=n) for n in (1, 2))]
        for path, what in (("orders", "def"), ("async", "async def")):
            urls = [f"{base}/typed/{path}/7?discount=50" for base in bases]
            for url in urls:
                assert one_call(url, ORDER)[1] == QUOTE
                calls_a_second(url, seconds=1, body=ORDER)
            rounds = [
                [calls_a_second(url, seconds=2, body=ORDER) for url in urls] for _ in range(ROUNDS)
            ]
            ours, theirs = [each[0] for each in rounds], [max(each[1:]) for each in rounds]
            name = f"Typed route's calls a second, {what}"
            yield Figure(name, ours)
            yield Figure("  FastAPI on uvicorn, the better of 1 or 2 workers", theirs)
            yield Figure("  ratio", ratios(ours, theirs), at_least=1, charted=name)


def python_with_fastapi() -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import fastapi, os; os._exit(0)"], check=True)
    return (time.perf_counter() - started) * 1000


def cold_starts() -> Iterator[Figure]:
    with running_fissile() as platform:
        client = connect(platform)
        ours, theirs = [], []
        for number in range(STARTS):
            # Code of its own, which no cache holds and no trial has loaded.
            (platform.folder / "shop.py").write_text(APP.read_text().replace("typed", f"a{number}"))
            platform.cli("deploy", "shop.py", "--no-check")
            wait_for(
                lambda: (
                    sum(p["state"] == "generic" for p in client.pods("Environment", "python-apps"))
                    > 1
                )
            )
            theirs.append(python_with_fastapi())
            elapsed, body = one_call(f"{platform.router}/a{number}/orders/7?discount=50", ORDER)
            assert body == QUOTE, body
            ours.append(elapsed)
    name = "Cold start of an app's handler"
    yield Figure(f"{name}, ms", ours)
    yield Figure("  starting a Python that imports FastAPI", theirs)
    times = statistics.median(theirs) / statistics.median(ours)
    yield Figure("  times faster", [times], at_least=20, charted=name)


def measure() -> Iterator[Figure]:
    yield from typed_routes()
    yield from cold_starts()
