"""What only a platform can show: triggers, crashes, redrives, and the code that runs are on."""

import asyncio
import json
import re

import pytest

from fissile.bus import layout
from fissile.bus.bus import Bus, BusSettings
from fissile.components.workflows import component
from fissile.model.envelope import Envelope
from fissile.model.errors import Conflict, Invalid, NotFound
from fissile.model.plans import Revision
from fissile.model.runs import Activated, CodeChanged, RunSucceeded, StepScheduled, Ticket
from fissile.service.tasks import stop
from fissile.storage.lanes.calls import Calls, async_lane, new_call_id
from tests.support.flow import Flow
from tests.support.waiting import eventually, until
from tests.workflows.conftest import deploy, post


async def finished(runs, stage):
    return await runs.wait("default", stage.name, 60)


async def output(runs, stage):
    end = await finished(runs, stage)
    assert isinstance(end, RunSucceeded), end
    return json.loads(end.output)


async def test_an_event_starts_one_run_for_each_id(deployed, real, runs):
    for size in (2, 3):
        deployed.cli("topic", "publish", "plays", "--data", json.dumps(real.play("saga", size)))
    real.do("signal", ["approved", True])
    assert (await output(runs, real))[0] == 2
    assert real.notes == ["reserve", "work 2", "ship"]


async def test_a_call_that_comes_again_does_not_run_once_it_is_recorded(real, runs):
    real.start("saga", 2)

    async def waiting():
        return "approved" in (await runs.read("default", real.name)).open

    await until(waiting)
    history = await runs.history("default", real.name)
    index, step = next((at, it) for at, it in enumerate(history) if isinstance(it, StepScheduled))
    calls, lane = Calls(runs.bus), async_lane("default", step.target)

    async def settled():
        return not await calls.wait_in(lane)

    # The second is beyond the journal, as it seems at a server that lags, and so it must run.
    for place, times in ((index, 1), (1000, 2)):
        ticket = Ticket(
            namespace="default", run=real.name, run_id=history[0].id, index=place, step=step.step
        )
        again = Envelope(
            step.data.encode(),
            request="POST / HTTP/1.1\r\nHost: fissile\r\n",
            invocation=new_call_id(lane, f"again {place}"),
            ticket=ticket.model_dump_json(),
            # The lane takes it for one that was delivered before.
            redrives=1,
        )
        await calls.enqueue(again)
        await until(settled)
        assert real.notes.count("work 2") == times
    real.do("cancel")
    await finished(runs, real)


async def test_a_repeat_that_waits_for_an_instance_is_dropped_once_it_is_recorded(
    deployed, real, runs
):
    real.start("saga", 2)

    async def waiting():
        return "approved" in (await runs.read("default", real.name)).open

    await until(waiting)
    history = await runs.history("default", real.name)
    index = next(at for at, it in enumerate(history) if getattr(it, "step", "") == "approved")
    deployed.cli("env", "create", "--name", "python", "--image", "fission/python-env")
    busy = Flow(deployed, "busy")
    busy.function("note(text()); wait_for('gate'); return ''", "--concurrency=1")
    occupying = asyncio.create_task(asyncio.to_thread(busy.call, "direct"))
    await asyncio.to_thread(busy.journal, 1)
    calls, lane = Calls(runs.bus), async_lane("default", "busy")
    await calls.lanes.declare(lane)
    ticket = Ticket(
        namespace="default", run=real.name, run_id=history[0].id, index=index, step="approved"
    )
    again = Envelope(
        b"repeat",
        request="POST / HTTP/1.1\r\nHost: fissile\r\n",
        invocation=new_call_id(lane, "again"),
        ticket=ticket.model_dump_json(),
        redrives=1,
    )
    await calls.enqueue(again)

    def is_submitted():
        lanes = json.loads(busy.api("GET", "/v2/activity", kind="async"))
        return any(it["name"] == "busy" and it["in_flight"] for it in lanes)

    async def settled():
        return not await calls.wait_in(lane)

    await until(is_submitted)
    real.do("signal", ["approved", True])
    await until(settled)
    busy.open("gate")
    await occupying
    assert await asyncio.to_thread(busy.call, "last") == (200, "")
    assert busy.journal() == ["direct", "last"]


async def test_a_route_starts_a_run(deployed, real, runs):
    answer = post(f"{deployed.router}/hurried", {"scene": 5})
    end = await runs.wait("default", answer["name"], 60)
    assert end.error.type == "Fissile.InvalidInput"
    assert "hurried: input.scene: Input should be a valid string" in end.error.message


async def test_a_timer_starts_a_graph(deployed, runs):
    graph = {"startAt": "done", "states": {"done": {"type": "Succeed"}}}
    (deployed.folder / "graph.json").write_text(json.dumps(graph))
    deployed.cli("workflow", "create", "--name", "ticked", "-f", "graph.json")
    deployed.cli("tt", "create", "--name", "tick", "--cron", "@every 1s", "--workflow", "ticked")

    async def succeeded():
        return (await runs.index.page("default", "ticked", "Succeeded"))[0]

    await until(succeeded)
    deployed.cli("tt", "delete", "--name", "tick")


async def test_handled_failures_leave_no_dead_letter_and_no_result(real, runs):
    real.run("refused_calls")
    for stream in (layout.DEAD, layout.RESULTS):
        assert await runs.bus.jetstream.last_sequence(stream) == 0


def test_a_trace_has_the_users_code_and_not_the_engines_work(deployed, real):
    real.start("saga", 5)
    real.do("signal", ["approved", False])
    assert real.do("result")["phase"] == "Failed"
    told = eventually(
        lambda: re.search(".*Traceback.*", deployed.cli("trace", real.name).stdout, re.S)
    )[0]
    assert re.search(r'Traceback.*\n +\| +File ".*/flows.py"', told), told
    assert "flows-plain: ran\n" in told
    assert not re.search(r"to go on with its code\n.*\n.*\n(?! +\|)", told), told


def test_steps_keep_their_functions_limits_and_are_not_debounced(real):
    assert real.run("turns") == list(range(6))
    assert real.notes == ["in", "out"] * 6


def test_a_steps_change_of_state_is_applied_once(real):
    assert real.run("retries") == 1


async def test_a_step_publishes_once_through_replays(real, runs):
    real.run("publishes")
    [topic] = await runs.bus.jetstream.streams("topics.news")
    assert topic["state"]["messages"] == 2


def test_a_function_that_is_not_declared_cannot_be_called(real):
    assert "may not use 'not-ours'; add `--calls not-ours`" in real.run("forbidden")


def test_a_step_that_lost_its_instance_runs_again_with_its_key(real):
    assert real.run("crashes") is None
    first, key, again = real.notes
    assert (first, key) == ("reserve", again)


def test_a_step_that_keeps_killing_its_instance_fails_and_the_run_is_undone(deployed, real):
    real.do("start", real.play("crashes", 1))
    assert "its instance was lost each time" in real.do("result")["text"]
    assert real.notes[-1] == "undo reserve"
    described = deployed.cli("workflow", "runs", "describe", "--name", real.name)
    assert ["Undone:", "reserve"] in [line.split() for line in described.stdout.splitlines()]


def test_a_signal_with_a_wrong_name_is_shown(deployed, real):
    real.start("signals")
    real.do("signal", ["og"])
    command = ("workflow", "runs", "describe", "--name", real.name)
    eventually(lambda: "Signals not taken: og" in deployed.cli(*command).stdout)
    real.do("cancel")
    assert real.do("result")["phase"] == "Cancelled"


async def test_a_large_result_goes_to_a_blob(real, runs):
    before = await runs.bus.jetstream.last_sequence(layout.BLOBS)
    assert real.run("large", 1_500_000) == 1_500_000
    assert await runs.bus.jetstream.last_sequence(layout.BLOBS) > before


def test_steps_together_may_outlast_the_functions_timeout(real):
    assert real.run("slow", 4) is None
    assert real.notes == ["0", "1", "2", "3"]


async def test_a_long_run_of_calls_is_seldom_replayed(real, runs):
    assert real.run("calls", 150) == 150 * 149
    history = await runs.history("default", real.name)
    assert sum(isinstance(entry, Activated) for entry in history) < 75


async def test_a_run_that_continues_as_new_keeps_only_its_last_history(real, runs):
    real.start("forever")
    for amount in (1, 2, None):
        real.do("signal", ["add", amount])
    assert await output(runs, real) == 3
    subject = f"fissile.journals.default.{real.name}"

    async def generations():
        stored = runs.bus.reader.scan(layout.JOURNALS, subject)
        return [it async for it in stored if b'"RunStarted"' in it.data]

    [only] = await generations()
    assert json.loads(only.data)[0]["generation"] == 2


async def test_a_redrive_does_again_what_was_undone_and_keeps_the_rest(real, runs):
    real.start("saga", 5)
    real.do("signal", ["approved", False])
    await finished(runs, real)
    real.log.write_text("mended\n")
    await runs.redrive("default", real.name)
    assert await output(runs, real) == [5, 2030, False, "first"]
    assert real.notes == ["mended", "reserve", "work 5", "ship"]
    with pytest.raises(Conflict, match="is Succeeded; only one that failed"):
        await runs.redrive("default", real.name)

    async def listed():
        found, _ = await runs.index.page("default", "flows-plain", limit=1000)
        every = [it async for it in runs.index.scan() if it.name == real.name]
        return [it.phase for it in every] == ["Succeeded"] and every[0] in found

    await until(listed)


async def test_a_redrive_keeps_the_finished_items_of_a_map(real, runs):
    real.run("mapped_work")
    real.log.write_text("mended\n")
    await runs.redrive("default", real.name)
    assert await output(runs, real) == [1, -2, 3]
    assert real.notes == ["mended", "work -2", "work 3"]


async def test_a_redrive_after_a_mismatch_has_lost_nothing(real, runs):
    real.start("drifts")
    await until(lambda: real.waiting_for() == ["go"])
    real.note("changed")
    real.do("signal", ["go", "kept"])
    assert (await finished(runs, real)).error.type == "Fissile.ReplayMismatch"
    real.log.write_text("")
    await runs.redrive("default", real.name)
    assert await output(runs, real) == "kept"
    assert real.notes == []


@pytest.mark.parametrize("children", [1, 3])
async def test_a_redrive_resumes_a_child_and_repeats_none_of_its_steps(real, runs, children):
    real.run("paying_children", children)
    await runs.redrive("default", real.name)
    await until(lambda: real.notes.count("mail") == 2 * children)
    assert (await finished(runs, real)).error.type == "Declined"
    real.note("mended")
    await runs.redrive("default", real.name)
    assert await output(runs, real) == (0 if children == 1 else [0, 1, 2])
    assert real.notes.count("pay") == children


async def test_a_redrive_takes_the_result_of_a_child_that_was_redriven_first(real, runs):
    real.run("paying_children", 1)
    history = await runs.history("default", real.name)
    child = next(it.invocation for it in history if it.type == "StepFailed")
    real.note("mended")
    await runs.redrive("default", child)
    assert (await runs.wait("default", child, 60)).type == "RunSucceeded"
    await runs.redrive("default", real.name)
    assert await output(runs, real) == 0
    assert real.notes == ["pay", "mail", "mended", "mail"]


async def test_a_redrive_of_a_cancelled_run_only_finishes_its_undos(real, runs):
    real.start("cancelled_with_stuck_undo")
    await until(lambda: real.waiting_for() == ["long"])
    real.do("cancel")
    assert (await finished(runs, real)).error.type == "Fissile.UndoFailed"
    real.log.write_text("mended\n")
    await runs.redrive("default", real.name)
    assert (await finished(runs, real)).type == "RunCancelled"
    assert real.notes == ["mended", "undo b"]


async def test_a_cancellation_outlasts_a_mismatch(real, runs):
    real.start("drifts")
    await until(lambda: real.waiting_for() == ["go"])
    real.note("changed")
    real.do("cancel")
    assert (await finished(runs, real)).error.type == "Fissile.ReplayMismatch"
    real.log.write_text("")
    await runs.redrive("default", real.name)
    assert (await finished(runs, real)).type == "RunCancelled"
    assert real.notes == ["undo reserve"]


async def test_a_waiting_run_tries_other_code_at_once(real, runs):
    real.start("drifts")
    await until(lambda: real.waiting_for() == ["go"])
    run = await runs.read("default", real.name)
    assert run.decide(0) == []
    run.apply(CodeChanged(function=run.function, pin="other"))
    assert [it.type for it in run.decide(0)] == ["Activated"]
    real.do("cancel")
    await finished(runs, real)


def test_a_call_whose_result_is_too_large_is_undone(real):
    assert "larger than 16 MiB" in real.run("too_large_a_call")["text"]
    assert real.notes == ["undo pad"]


async def test_a_step_that_waits_for_a_retry_is_shown_with_its_error(deployed, real, runs):
    real.start("pauses")
    describe = ("workflow", "runs", "describe", "--name", real.name)
    await until(lambda: "Declined: erp said no" in deployed.cli(*describe).stdout)
    real.do("cancel")
    assert (await finished(runs, real)).type == "RunCancelled"


async def test_a_task_that_calls_a_workflow_as_a_function_fails_at_once(deployed, runs):
    states = {"a": {"type": "Task", "function": {"name": "flows-plain"}, "end": True}}
    graph = {"apiVersion": "fission.io/v1", "kind": "Workflow", "metadata": {"name": "wrong"}}
    graph["spec"] = {"startAt": "a", "states": states}
    (deployed.folder / "wrong.json").write_text(json.dumps(graph))
    assert "add `type: workflow`" in deployed.cli("apply", "-f", "wrong.json").stderr
    end = await runs.wait("default", (await runs.start("default", "wrong")).name, 60)
    assert "was called as a plain function" in end.error.message


async def test_two_replicas_share_one_run(deployed, real, runs):
    async with Bus.connect(BusSettings(nats_url=deployed.bus_url, name="second")) as bus:
        second = asyncio.create_task(component.run(component.Settings(), bus))
        await bus.serving.wait()
        sent = bus.connection.stats["in_bytes"]
        found = await asyncio.to_thread(real.run, "mapped", 400)
        await stop(second)
        assert bus.connection.stats["in_bytes"] > sent + 10_000
    assert found == list(range(0, 800, 2))
    history = await runs.history("default", real.name)
    for kind in ("StepScheduled", "StepSucceeded"):
        steps = [it.step for it in history if it.type == kind]
        assert len(steps) == len(set(steps)) == 401


async def test_a_forced_cancel_undoes_nothing(real, runs):
    real.start("tidy")
    await until(lambda: real.waiting_for() == ["long"])
    await runs.cancel("default", real.name, force=True)
    assert (await finished(runs, real)).type == "RunCancelled"
    assert real.notes == ["a", "b"]


async def test_bad_requests_name_their_cause(runs):
    with pytest.raises(NotFound, match="no workflow 'nothing'"):
        await runs.start("default", "nothing")
    with pytest.raises(Invalid, match="the input is not JSON"):
        await runs.start("default", "flows-plain", "{")
    with pytest.raises(Invalid, match="invalid id of a run"):
        await runs.start("default", "flows-plain", key="two\nlines")
    with pytest.raises(Invalid, match="invalid name of a run"):
        await runs.read("default", "a.>")


async def test_a_run_finishes_on_the_code_that_began_it(deployed, real, runs):
    """It comes last, since it takes the app away."""

    async def pins():
        plans = await runs.bus.plans.load("revisions.>", Revision)
        return {it.version for it in plans.values() if it.copy_of and it.name == "flows-plain"}

    async def start(key, scene="saga"):
        name = (
            await runs.start("default", "flows-plain", json.dumps(real.play(scene)), key=key)
        ).name

        async def waits():
            run = await runs.read("default", name)
            return run.open and not run.activation and "work" not in run.open

        await until(waits)
        return name

    async def approved(name):
        await runs.signal("default", name, "approved", "true")
        return json.loads((await runs.wait("default", name, 60)).output)[-1]

    kept, moved, orphan = [await start(key) for key in ("kept", "moved", "orphan")]
    late_call = await start("late", "calls_later")
    [old] = await pins()
    await asyncio.to_thread(deploy, deployed, lambda text: text.replace('"first"\n', '"second"\n'))
    await runs.redrive("default", moved, latest=True)
    assert [await approved(name) for name in (kept, moved)] == ["first", "second"]

    deployed.cli("undeploy", deployed.folder / "project/flows.py")
    assert await approved(orphan) == "first"
    assert await approved(late_call) == 42
    assert old in await pins()

    # The runs that other tests left as failed may be redriven, so they hold it too.
    # One that has just ended is listed twice for a moment.
    for name in {it.name async for it in runs.index.scan("default", "flows-plain")}:
        await runs.delete("default", name)

    async def released():
        return not await pins()

    await until(released)
