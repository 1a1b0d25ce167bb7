"""Builds over time: changes, repeats, limits and deaths."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from fissile.bus.bus import Bus, BusSettings
from fissile.components.builder.component import Settings, run
from fissile.model.record import Record
from fissile.service.tasks import stop
from tests.builder.projects import COPY, Gate, Projects, is_running, returning, scripted
from tests.support.waiting import eventually, until


def saying(text, script):
    return scripted(script, **{"main.py": returning(text)})


def test_a_call_during_the_first_build_waits_and_the_log_is_live(projects, gate):
    name = projects.package(**saying("built", f"echo before; {gate.line}; echo after; {COPY}"))
    with (
        ThreadPoolExecutor(1) as thread,
        projects.open("GET", f"/v2/packages/{name}/log?follow") as log,
    ):
        answer = thread.submit(projects.call, projects.function(name))
        assert [log.readline(), log.readline()] == [b"Running ./build.sh\n", b"before\n"]
        assert projects.status(name)["buildstatus"] == "running"
        assert not answer.done()
        gate.open()
        assert log.read().startswith(b"after\nBuilt ")
        assert answer.result() == "built"
    kept = projects.request("GET", f"/v2/packages/{name}/log").decode()
    assert kept == projects.status(name)["buildlog"]
    assert "before\nafter\n" in kept


def test_the_newest_source_wins_and_the_last_good_build_serves(projects, gate):
    name = projects.package(**saying("first", COPY))
    function = projects.function(name)
    assert projects.call(function) == "first"

    projects.package(name, **saying("second", f"{gate.line}; {COPY}"))
    overtaken = gate.wait_for()
    assert projects.call(function) == "first"

    projects.package(name, **saying("third", "echo broken; exit 1"))
    projects.wait(name, "failed")
    assert not is_running(overtaken)
    assert projects.call(function) == "first"

    projects.package(name, **saying("fourth", COPY))
    followed = projects.request("GET", f"/v2/packages/{name}/log?follow")
    assert followed.decode() == projects.wait(name)["buildlog"]
    assert b"broken" not in followed
    assert projects.call(function) == "fourth"


def test_unchanged_inputs_are_not_built_again(projects, gate):
    gate.open()
    spec = scripted(f"{gate.line}; {COPY}")
    first = projects.wait(name := projects.package(**spec))
    projects.request("POST", f"/v2/packages/{name}/rebuild?force")
    for status in (projects.wait(name), projects.wait(projects.package(**spec))):
        assert status["archive"] == first["archive"]
        assert "unchanged" in status["buildlog"]
    assert len(gate.pids) == 1

    projects.wait(projects.package(**spec | {"buildcmd": "./build.sh again"}))
    projects.environment("other-builder", builder={"image": "python-builder:2"})
    projects.wait(projects.package(environment="other-builder", **spec))
    assert len(gate.pids) == 3


def test_a_failure_is_not_remembered(projects, tmp_path):
    name = projects.package(**scripted(f"test -e {tmp_path}/fixed && {COPY}"))
    projects.wait(name, "failed")
    (tmp_path / "fixed").touch()
    projects.request("POST", f"/v2/packages/{name}/rebuild")
    projects.wait(name)


def test_builds_wait_for_a_slot_which_a_deletion_frees(projects, gate):
    first, _ = (projects.package(**scripted(f"{gate.line}; {COPY} # {n}")) for n in range(2))
    gate.wait_for(2)
    queued = projects.package(**scripted(f"{COPY} # queued"))
    projects.call(projects.function(projects.package(deployment=scripted("")["source"])))
    assert projects.status(queued)["buildstatus"] == "pending"
    projects.request("DELETE", f"/v2/packages/{first}")
    projects.wait(queued)
    assert sorted(map(is_running, gate.pids)) == [False, True]


def test_what_a_build_leaves_running_is_ended(projects, gate):
    leave_group = "import os, sys; os.setpgid(0, 0); os.execlp('sh', 'sh', 'wait.sh')"
    finish = Gate(gate.folder)
    script = f'(python3 -c "{leave_group}" &); {finish.line}; {COPY}'
    name = projects.package(**scripted(script, **{"wait.sh": gate.line}))
    daemon = gate.wait_for()
    finish.open()
    projects.wait(name)
    assert not is_running(daemon)


def test_a_build_is_killed_with_its_children_at_the_time_limit(start_platform, gate):
    projects = Projects(start_platform(env={"FISSILE_BUILD_TIMEOUT": "5"}))
    projects.environment("python")
    script = f"trap '' TERM; echo started; sh wait.sh & {gate.line}"
    log = projects.failure(**scripted(script, **{"wait.sh": gate.line}))
    assert "started\nThe build failed: it passed the time limit of 5 s" in log
    assert [is_running(pid) for pid in gate.pids] == [False, False]


def test_a_build_survives_the_death_of_its_builder(projects, gate):
    name = projects.package(**saying("survived", f"{gate.line}; {COPY}"))
    orphan = gate.wait_for()
    (abandoned,) = (workspace.resolve() for workspace in projects.workspaces())
    projects.platform.kill("builder")
    eventually(lambda: not is_running(orphan))
    gate.wait_for(2)
    gate.open()
    projects.platform.wait_ready()
    assert projects.wait(name)["buildlog"].count("Running") == 1
    assert projects.call(projects.function(name)) == "survived"
    assert projects.workspaces() == []
    assert not abandoned.exists()


async def holds_the_lease(bus):
    class Holder(Record):
        member: str

    return await bus.leases.get("builder", Holder) == Holder(member=bus.name)


async def test_of_two_builders_one_builds_and_the_other_takes_over(projects, gate, tmp_path):
    settings = BusSettings(nats_url=projects.platform.bus_url, name="second")
    async with Bus.connect(settings) as bus:
        second = asyncio.create_task(run(Settings(data_dir=tmp_path), bus))
        try:
            await until(lambda: len(bus.members.live("builder")) == 2)
            gate.open()
            for number in range(3):
                name = projects.package(**scripted(f"{gate.line}; {COPY} # {number}"))
                await asyncio.to_thread(projects.wait, name)
            assert len(gate.pids) == 3
            assert not (tmp_path / "builds").exists()

            first = projects.platform.pids()["builder"]
            held = Gate(tmp_path)
            name = projects.package(**scripted(f"{held.line}; {COPY}"))
            outdated = await asyncio.to_thread(held.wait_for)
            os.kill(first, signal.SIGSTOP)
            try:
                await until(partial(holds_the_lease, bus))
            finally:
                os.kill(first, signal.SIGCONT)
            await until(lambda: not is_running(outdated))
            await asyncio.to_thread(held.wait_for, 2)
            held.open()
            await asyncio.to_thread(projects.wait, name)
            assert len(held.pids) == 2
        finally:
            await stop(second)
