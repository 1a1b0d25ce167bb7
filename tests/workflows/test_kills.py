"""A small saga on a real bus, killed after each of its writes in turn.

The component's worker, the router's journal and the SDK are the real ones. In place of consumers,
the test hands out stored messages, and removes one only when its handler has returned.
"""

import asyncio
import itertools
import json
from types import SimpleNamespace

import pytest
from fissile_sdk import App, Reject, Steps, _session
from fissile_sdk._app.http import Request

from fissile.bus import layout
from fissile.bus.wire import Message
from fissile.components.workflows.worker import Worker, _Held
from fissile.model import plans
from fissile.model.runs import Outcome, Signal, Start, Ticket
from fissile.router.instances.publish_session import Origin, PublishSession
from fissile.router.proxy.journal import JournalService
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.runs.driver import Driver
from fissile.storage.runs.journal import Journal
from fissile.storage.schedule import Schedule
from fissile.storage.telemetry.reporter import Reporter
from tests.support.writer import WriterWith

app = App("a")
effects = []


@app.workflow
def child(step: Steps, number: int) -> int:
    return step.call("double", "double", number)


@app.workflow
def saga(step: Steps, fails: bool) -> list[int]:
    step.run("check", effects.append, "check")
    step.run("reserve", effects.append, "reserve", undo=lambda _: effects.append("release"))
    found = [step.call("child", child, 1), *step.map("each", "double", [2, 3], concurrency=1)]
    step.sleep("nap", "1h")
    found.append(step.wait_for("go", timeout="30d"))
    if fails:
        raise Reject("no")
    step.run("ship", effects.append, "ship")
    return found


class Killed(Exception):
    pass


class Rig:
    def __init__(self, bus, monkeypatch):
        self.bus, self.envelopes, self.schedule = bus, EnvelopeStore(bus), Schedule(bus)
        self.writes_left = None
        # A server that is killed too may deliver a message again as if for the first time.
        self.server_forgets = False
        self.loop = asyncio.get_running_loop()
        self.plans = {}
        for name in ("a-saga", "a-child", "double"):
            revision = plans.Revision(
                id=name, namespace="n", name=name, calls=("*",), workflows=("*",)
            )
            target = plans.Target(namespace="n", name=name)
            workflow = plans.WorkflowPlan(namespace="n", name=name, function=target)
            self.plans |= {revision.key: revision, workflow.key: workflow}
        self.restart()
        stored = bus.writer.stored

        async def dying(*message):
            if self.writes_left == 0:
                raise Killed
            fatal = self.writes_left == 1
            self.writes_left = self.writes_left and self.writes_left - 1
            receipt = await stored(*message)
            if fatal:
                raise Killed
            return receipt

        monkeypatch.setattr(bus, "writer", WriterWith(bus.writer, stored=dying))
        monkeypatch.setattr(_session, "request", self.request)

    def restart(self):
        self.driver = Driver(self.bus, self.plans, Reporter(self.bus, {}, lambda: None))
        self.worker = Worker(self.bus, self.driver, None, lambda: None)

    async def play(self, name, fails, kill_after):
        """Returns whether the kill came before the end."""
        runs = self.driver.runs
        started = await runs.first_entry("n", "a-saga", json.dumps(fails))
        await runs.inbox.send("n", name, Start(started=started))
        self.writes_left, killed, signalled = kill_after, None, False
        while True:
            stream, stored = await self.oldest()
            if stored is None:
                self.writes_left, left = None, self.writes_left
                if timers := await self.schedule.page("run"):
                    timer = await self.schedule.get(min(timers, key=lambda it: it.due).key)
                    if "go" in (await runs.read("n", name)).open and not signalled:
                        await runs.inbox.send("n", name, Signal(id="1", name="go", data="7"))
                        signalled = True
                    else:
                        await self.envelopes.send(timer.stream, timer.subject, timer.envelope)
                        await self.schedule.remove(timer)
                    self.writes_left = left
                    continue
                return killed is not None
            try:
                is_known = killed == (stream, stored.sequence) and not self.server_forgets
                await self.handle(stream, stored, repeat=is_known)
            except Killed:
                self.writes_left, killed = None, (stream, stored.sequence)
                self.restart()
            else:
                await self.bus.jetstream.delete_message(stream, stored.sequence)

    async def oldest(self):
        for stream in (layout.INBOX, layout.WORK):
            if stored := await self.envelopes.fetch(
                stream, {"seq": 1, "next_by_subj": "fissile.>"}
            ):
                return stream, stored
        return None, None

    async def handle(self, stream, stored, repeat):
        envelope = self.envelopes.unpack(stored)
        if stream == layout.INBOX:
            message = Message(stored.subject, "", "", stored.headers, stored.data)
            await self.worker._handle(stored.subject, [_Held(0, message, envelope, repeat)])
            return
        ticket = Ticket.model_validate_json(envelope.ticket)
        if not ticket.activation:
            doubled = str(2 * int(envelope.body))
            await self.driver.runs.inbox.report(Outcome(ticket=ticket, data=doubled))
            return
        name = "a-child" if ticket.run.startswith("a-child") else "a-saga"
        origins = {"": Origin("", "", {}, ticket=envelope.ticket)}
        self.session = PublishSession("", self.plans[f"revisions.n.{name}"], origins, None)
        request = Request(headers={"x-fission-workflow-run": ticket.run})
        answer = await asyncio.to_thread(app.handlers[name].respond, request, None)
        if self.writes_left == 0:
            raise Killed
        assert answer.status == 204, answer

    def request(self, method, path, body=b"", headers=None, timeout=None):
        # A lone handler would wait for itself, so it is told at once that there is no news.
        request = SimpleNamespace(method=method.encode(), query=b"")
        serving = JournalService(self.driver).serve(self.session, request, b"", body)
        try:
            reply = asyncio.run_coroutine_threadsafe(serving, self.loop).result()
        except Killed:
            raise _session.SessionError("the router is gone") from None
        facts = {"fissile-run": "r", "fissile-timeout": "60"}
        return _session.Response(reply.status, facts, reply.body)


@pytest.mark.oldest_server
@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("server_forgets", [False, True])
async def test_a_run_ends_the_same_wherever_it_is_killed(
    bus, monkeypatch, capsys, fails, server_forgets
):
    rig = Rig(bus, monkeypatch)
    rig.server_forgets = server_forgets
    # This declares the lanes, whose writes are not the run's.
    await rig.play("first", fails, None)
    for point in itertools.count(1):
        effects.clear()
        name = f"run-{point}"
        was_killed = await rig.play(name, fails, point)
        end = (await rig.driver.runs.read("n", name)).end
        assert end, f"a wake-up was lost after write {point}"
        if fails:
            assert (end.error.type, effects) == ("Reject", ["check", "reserve", "release"]), point
        else:
            assert (end.output, effects) == ("[2,4,6,7]", ["check", "reserve", "ship"]), point
        assert await rig.driver.runs.index.count(phase="Running") == 0, point
        assert await rig.driver.runs.index.count() == 2 * (point + 1), point
        if not was_killed:
            break
    assert point > 30


@pytest.mark.parametrize("stalled_in", ["read", "store"])
async def test_a_router_that_stalled_runs_no_step_that_another_has_recorded(
    bus, monkeypatch, stalled_in
):
    rig, work, stalls = Rig(bus, monkeypatch), getattr(Journal, stalled_in), []
    monkeypatch.setattr("fissile.router.proxy.journal.ACK_WAIT", 0)

    async def stalling(journal, *arguments):
        """Meanwhile another router gets the same call, and sees it through."""
        result = await work(journal, *arguments)
        if journal.on_message and not stalls:
            stalls.append(rig.session)
            await rig.handle(*await rig.oldest(), repeat=True)
            rig.session = stalls[0]
        return result

    monkeypatch.setattr(Journal, stalled_in, stalling)
    effects.clear()
    runs = rig.driver.runs
    await runs.inbox.send("n", "r", Start(started=await runs.first_entry("n", "a-saga", "false")))
    for _ in range(2):
        stream, stored = await rig.oldest()
        await rig.handle(stream, stored, repeat=False)
        await bus.jetstream.delete_message(stream, stored.sequence)
    assert stalls
    assert effects == ["check", "reserve"]
