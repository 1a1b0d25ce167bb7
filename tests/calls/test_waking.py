"""Cold calls: a router asks once, and the bus keeps its request."""

import asyncio
import json

import nats
import psutil

from benchmarks.growth.waking import throttled
from benchmarks.load import all_at_once
from benchmarks.rig import deploy_many
from tests.support.waiting import until


async def test_a_request_outlives_the_executor_that_took_it_without_a_repeat(flow):
    code = flow.folder / "slow.py"
    code.write_text(
        "import os, time\n"
        f"open({str(flow.folder / 'loading')!r}, 'w').close()\n"
        f"while not os.path.exists({str(flow.folder / 'go')!r}): time.sleep(0.01)\n"
        "def main(): return 'loaded'\n"
    )
    flow.platform.cli("fn", "create", "--name", flow.name, "--env", "python", "--code", code)
    wanted = []

    async def note(message):
        wanted.append(json.loads(message.data)["wanted"])

    connection = await nats.connect(flow.platform.bus_url)
    try:
        await connection.subscribe("fissile.events.instance.requested.*", cb=note)
        await connection.flush()
        call = asyncio.create_task(asyncio.to_thread(flow.call))
        await until((flow.folder / "loading").exists)
        await asyncio.to_thread(flow.platform.kill, "executor")
        flow.open("go")
        assert await call == (200, "loaded")
        await until(lambda: wanted[-1] == 0)
    finally:
        await connection.close()
    assert wanted == [1, 0]


def test_more_functions_than_fit_all_answer_with_a_starved_executor(start_platform):
    platform = start_platform(env={"FISSILE_MAX_INSTANCES": "100"})
    platform.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    urls = deploy_many(platform, "woken", 150)
    executor = psutil.Process(platform.pids()["executor"])
    with throttled(executor.pid, 0.2):
        all_at_once(urls)
    assert executor.is_running()
    assert len(platform.instance_pids()) <= 100
