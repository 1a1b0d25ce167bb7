import asyncio
import os
import signal
import sys
import time

import psutil
import pytest

from fissile.model.instances import Instance
from tests.executor.processes import call, is_dead
from tests.support.waiting import until

EXECUTOR = """
import asyncio, sys
from fissile.bus.bus import Bus, BusSettings
from fissile.executor.component import Settings, run
async def main(url, data_dir, run_dir):
    async with Bus.connect(BusSettings(nats_url=url, name="executor")) as bus:
        await run(Settings(data_dir=data_dir, run_dir=run_dir), bus)
asyncio.run(main(*sys.argv[1:]))
"""


async def pid_of(instance):
    return int((await call(instance.address)).text)


@pytest.mark.oldest_server
async def test_a_successor_adopts_what_is_recorded_and_ends_what_is_not(stage, nats_server):
    await stage.environment(poolsize=1)
    arguments = (nats_server.url, stage.data_dir, f"{stage.run_dir}/")
    first = await asyncio.create_subprocess_exec(sys.executable, "-c", EXECUTOR, *arguments)
    try:
        revision, outdated = await stage.function(), await stage.function("outdated")
        kept, dead, unrecorded, half_loaded, claimed = await stage.want(revision, 5)
        (old,) = await stage.want(outdated)
        (warm,) = await until(lambda: [i for i in stage.instances("generic") if i.address])
    finally:
        first.kill()
        await first.wait()

    pid = await pid_of(kept)
    doomed = [await pid_of(instance) for instance in (dead, unrecorded, half_loaded, claimed, old)]
    os.kill(doomed[0], signal.SIGKILL)
    await stage.bus.instances.delete(unrecorded.key)
    await stage.bus.instances.put(
        half_loaded.key, half_loaded.model_copy(update={"state": "starting"})
    )
    as_generic = {"state": "generic", "function": "", "revision": ""}
    await stage.bus.instances.put(claimed.key, claimed.model_copy(update=as_generic))
    never_started = Instance(id="never", namespace="default", environment="gone", state="generic")
    await stage.bus.instances.put(never_started.key, never_started)
    await stage.bus.plans.delete(outdated.key)

    async with stage.executor():
        await until(lambda: stage.mirror.items.keys() == {kept.key, warm.key})
        await until(lambda: not any(map(psutil.pid_exists, doomed)))
        assert await pid_of(kept) == pid
        assert {instance.id for instance in await stage.want(revision, 2)} == {kept.id, warm.id}
        os.kill(pid, signal.SIGKILL)
        assert await stage.end_of(kept) == "it was killed by SIGKILL"


async def test_a_second_executor_waits_for_the_lease(stage):
    revision = await stage.function()
    first = stage.executor("first")
    await first.__aenter__()
    async with stage.executor("second", wait=False):
        (instance,) = await stage.want(revision)
        assert not stage.executor_serves("second")
        await first.__aexit__(None, None, None)
        await until(lambda: stage.executor_serves("second"))
        assert instance in await stage.want(revision, 2)
        assert stage.peak() == 2


@pytest.mark.oldest_server
@pytest.mark.parametrize("outage", ["killed", "frozen"])
async def test_a_bus_outage_ends_no_instance(running, nats_server, outage):
    revision = await running.function(idle_timeout=0)
    (instance,) = await running.want(revision)
    running.busy.add(instance.id)
    pid = await pid_of(instance)
    if outage == "killed":
        nats_server.kill()
    else:
        nats_server.process.send_signal(signal.SIGSTOP)
    past_idle_timeout = time.monotonic() + 2.5
    await until(lambda: is_dead(pid) or time.monotonic() > past_idle_timeout)
    assert await pid_of(instance) == pid
    if outage == "killed":
        await asyncio.to_thread(nats_server.start)
    else:
        nats_server.process.send_signal(signal.SIGCONT)

    assert instance in await running.want(revision, 2)
    assert instance.id not in running.asked_to_drain


async def test_a_killed_zygote_is_replaced(running):
    await running.environment(poolsize=1)
    revision = await running.function()
    (instance,) = await running.want(revision)
    psutil.Process(await pid_of(instance)).parent().kill()
    assert "lost its parent" in await running.end_of(instance)
    assert await running.answer(revision)
    await until(lambda: running.instances("generic"))
