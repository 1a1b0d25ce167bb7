"""Retention, runs that are stuck, and objects that change while no controller runs."""

import asyncio
import time

import pytest

from fissile.bus import layout
from fissile.components.controller.runs import objects
from fissile.components.controller.runs.stuck import LATE, why_stuck
from fissile.components.janitor.blobs import BlobCollector
from fissile.components.janitor.runs import GRACE, RunTrimmer
from fissile.components.workflows import component
from fissile.model.defaults import RUN_RETENTION
from fissile.model.errors import NotFound
from fissile.model.plans import NotReady, Revision, decode_plan
from fissile.storage.runs import Runs
from fissile.storage.topics import Topics
from tests.controller.harness import controller
from tests.graphs.simulation import Simulation
from tests.graphs.specs import FAIL, SUCCEED, choice, graph, task, wait, workflow
from tests.support.waiting import until
from tests.triggers.support import running

BY_INPUT = graph(
    a=choice(
        {"variable": "$", "stringEquals": "waits", "next": "waits"},
        {"variable": "$", "stringEquals": "fails", "next": "fails"},
        default="ends",
    ),
    waits=wait(signal="go"),
    fails=FAIL,
    ends=SUCCEED,
)


@pytest.fixture
async def runs(connect, bus):
    async with running(connect, bus, component, "workflows"):
        yield Runs(bus)


async def names(runs):
    return sorted([it.name async for it in runs.index.scan()])


async def sweep(bus, after, janitors=1):
    stored = [it async for it in bus.reader.scan(bus.plans.stream, "$KV.fissile_plans.workflows.>")]
    keyed = {it.subject.split(".", 2)[2]: it.data for it in stored if it.data}
    plans = {key: decode_plan(key, data) for key, data in keyed.items()}
    sweeps = (RunTrimmer(bus, plans).sweep(time.time() + after) for _ in range(janitors))
    await asyncio.gather(*sweeps)


async def settled(bus):
    async def empty():
        return not (await bus.jetstream.stream(layout.INBOX))["state"]["messages"]

    await until(empty)


@pytest.mark.oldest_server
async def test_finished_runs_go_by_count_and_age_and_their_blobs_with_them(connect, bus, runs):
    policies = {
        "count": {"maxCount": 2},
        "age": {"maxAge": "1h"},
        "plain": {},
        "gone": {"maxAge": "90d"},
    }
    async with controller(connect) as api:
        for name, policy in policies.items():
            await api.post("/v2/workflows", workflow(BY_INPUT | {"historyRetention": policy}, name))
        for name in policies:
            await runs.start("default", name, '"waits"', name=f"{name}-waits")
            await runs.start(
                "default", name, f'"{"x" * 2_000_000 * (name == "age")}"', name=f"{name}-0"
            )
        for number in range(1, 8):
            await runs.start(
                "default", "count", '"fails"' if number % 2 else "1", name=f"count-{number}"
            )
        await api.delete("/v2/workflows/gone")
    await settled(bus)

    async def blobs():
        await BlobCollector(bus, Topics(bus), 300).collect()
        return (await bus.jetstream.stream(layout.BLOBS))["state"]["bytes"]

    before = await names(runs)
    await sweep(bus, -60)
    assert await names(runs) == before
    waiting = [f"{name}-waits" for name in policies]
    await sweep(bus, GRACE, janitors=3)
    assert await names(runs) == sorted(
        [*waiting, "count-6", "count-7", "age-0", "plain-0", "gone-0"]
    )
    assert await blobs() > 2_000_000
    assert len((await runs.read("default", "age-0")).end.output) > 2_000_000
    await sweep(bus, 3601)
    assert await names(runs) == sorted([*waiting, "count-6", "count-7", "plain-0", "gone-0"])
    assert await blobs() == 0
    with pytest.raises(NotFound):
        await runs.read("default", "age-0")
    await sweep(bus, RUN_RETENTION + 1)
    assert await names(runs) == sorted([*waiting, "count-6", "count-7"])


def declared(name, flow="flow", given="waits"):
    spec = {"workflowRef": flow, "input": given}
    return {"kind": "WorkflowRun", "metadata": {"name": name}, "spec": spec}


async def test_objects_and_runs_that_lose_each_other(connect, bus, runs, monkeypatch):
    monkeypatch.setattr(objects, "_EXPIRY_CHECK", 0.05)

    async def statuses():
        found = (await api.get("/v2/workflowruns")).json
        return {it["metadata"]["name"]: it["status"] for it in found}

    async with controller(connect) as api:
        await api.post("/v2/workflows", workflow(BY_INPUT))
        await api.post(
            "/v2/workflows", workflow(BY_INPUT | {"historyRetention": {"maxAge": "1h"}}, "brief")
        )
        await runs.start("default", "flow", name="taken")
        for name in ("deleted", "lost", "taken"):
            await api.post("/v2/workflowruns", declared(name))
        await api.post("/v2/workflowruns", declared("outlives", given=1))
        await api.post("/v2/workflowruns", declared("expires", "brief", 1))
        assert "another run has this name" in (await statuses())["taken"]["cause"]
        await api.delete("/v2/workflowruns/taken")
        assert "taken" in await names(runs)
    await settled(bus)
    await sweep(bus, RUN_RETENTION + 1)
    await bus.resources.delete("workflowruns.default.deleted")
    await runs.delete("default", "lost")

    async def agreed():
        phases = {name: it["phase"] for name, it in (await statuses()).items()}
        return phases == {"lost": "Failed", "outlives": "Succeeded"} and not await names(runs)

    async with controller(connect) as api:
        await until(agreed)
        assert (await statuses())["lost"]["errorType"] == objects.HISTORY_LOST


async def test_a_run_that_no_component_takes_is_stuck(connect, bus, monkeypatch):
    monkeypatch.setattr("fissile.components.controller.runs.stuck.LATE", 0)
    monkeypatch.setattr("fissile.storage.runs.inbox._PATIENCE", 0.01)
    async with controller(connect) as api:
        await api.post("/v2/workflows", workflow(BY_INPUT))
        started = await api.post("/v2/workflows/flow/runs", 1)
        assert "when the component `workflows` runs" in started.warnings[0]
        (stuck,) = (await api.get("/v2/stuckruns")).json["items"]
        assert (stuck["name"], "has been due" in stuck["problem"]) == (started.json["name"], True)
        assert (await api.get("/v2/stuckruns", namespace="other")).json["items"] == []


def test_a_long_wait_is_not_stuck_but_a_late_timer_or_a_broken_function_is():
    sleeping = Simulation(graph(a=wait(duration="1h"))).run
    assert why_stuck("n", sleeping, {}, 3600) is None
    assert "timer was due" in why_stuck("n", sleeping, {}, 3602 + LATE)[0]
    calling, late = Simulation(graph(a=task())).run, 2 + LATE
    fine = Revision(id="1", namespace="n", name="work")
    broken = fine.model_copy(update={"obstacle": NotReady(message="it failed")})
    assert why_stuck("n", calling, {}, 2) is None
    assert why_stuck("n", calling, {fine.key: fine}, late) is None
    assert "does not exist" in why_stuck("n", calling, {}, late)[0]
    assert "cannot start: it failed" in why_stuck("n", calling, {fine.key: broken}, late)[0]
