import random

import pytest

from fissile.bus.bus import Bus, BusSettings
from fissile.model.runs import RunStarted, RunSucceeded, Summary, Suspended
from fissile.service.tasks import persist
from fissile.storage.runs import Runs
from tests.support.nats import NatsServer


@pytest.mark.oldest_server
async def test_pages_come_newest_first_however_the_matches_are_spread(bus):
    index, chance, written = Runs(bus).index, random.Random(1), []
    for number in range(1500):
        workflow = "early" if number < 700 else "late"
        phase = "Failed" if chance.random() < 0.01 else "Succeeded"
        name = f"r{number}"
        it = Summary(namespace="n", name=name, workflow=workflow, id="", phase=phase, started=0)
        subject = f"fissile.runs.n.{workflow}.{phase}.-.{name}"
        await bus.writer.stored(subject, {}, it.model_dump_json().encode())
        written.append(it)

    for workflow, phase, limit in (("early", "*", 7), ("*", "Failed", 4), ("*", "*", 400)):
        wanted = [it for it in written[::-1] if workflow in ("*", it.workflow)]
        wanted = [it for it in wanted if phase in ("*", it.phase)][: 5 * limit]
        found, before = [], 0
        while len(found) < len(wanted):
            page, before = await index.page("n", workflow, phase, limit, before)
            assert page
            found += page
        assert found == wanted
        assert bool(before) == (workflow == "early" or len(wanted) == 5 * limit)
    assert await index.page("other") == ([], 0)


@pytest.mark.oldest_server
async def test_a_run_that_ended_is_not_listed_as_running_after_a_kill(nats_program, tmp_path):
    server = NatsServer(nats_program, tmp_path).start()
    try:
        async with Bus.connect(BusSettings(nats_url=server.url)) as bus:
            runs = Runs(bus)
            waiting, ended = runs.journal("n", "waiting"), runs.journal("n", "ended")
            for journal in (waiting, ended):
                journal.apply([RunStarted(workflow="w", id=journal.name)])
                await runs.index.update(journal)
            for entry in (Suspended(), RunSucceeded()):
                ended.apply([entry])
                await ended.store([entry])
                await runs.index.update(ended)
        server.kill()
        async with Bus.connect(BusSettings(nats_url=server.start().url)) as bus:
            found, _ = await persist(Runs(bus).index.page, 20)
        assert [(it.name, it.phase) for it in found] == [
            ("ended", "Succeeded"),
            ("waiting", "Running"),
        ]
    finally:
        server.kill()


async def test_a_restored_summary_of_an_ended_run_goes_and_a_redriven_runs_stays(bus):
    for name, phase, sequence in (
        ("ended", "Running", 1),
        ("redriven", "Failed", 5),
        ("ended", "Succeeded", 6),
        ("redriven", "Running", 7),
    ):
        fields = {"namespace": "n", "workflow": "w", "id": "", "started": 0}
        body = Summary(name=name, phase=phase, sequence=sequence, **fields).model_dump_json()
        await bus.writer.stored(f"fissile.runs.n.w.{phase}.-.{name}", {}, body.encode())
    index = Runs(bus).index
    await index.remove_stale()
    assert [it.name async for it in index.scan(phase="Running")] == ["redriven"]
