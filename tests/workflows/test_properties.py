"""The pure engine and the SDK together, from seeds: commands come late, twice and in any order,
and calls of the function die at any request."""

import asyncio
import json
import random
from collections import Counter
from contextlib import closing

import pytest
from fissile_sdk import App, AsyncSteps, Reject, _session
from fissile_sdk._app.http import Request

from fissile.model import runs
from fissile.model.activations import admitted
from fissile.model.errors import Invalid
from fissile.model.plans import Revision
from fissile.model.run_state import Run, stamped
from fissile.model.runs import ENTRIES, End, Outcome, RunError, StepFailed, StepSucceeded

REVISION = Revision(id="", namespace="n", name="f", calls=("echo",))
HEADERS = {"x-fission-workflow-run": "r", "x-fissile-publish-url": "url"}


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now = 1e10
        self.journal = [runs.RunStarted(workflow="w", id="id", function="f", time=self.now)]
        self.run = Run.begin(self.journal[0])
        # The entries that each decision made, by the length of the journal before it.
        self.decisions = {}
        self.commands = [runs.Signal(id="s", name="go", data="1")]
        self.commands += [runs.Cancel()] * (self.random.random() < 0.3)
        self.failing = self.random.random() < 0.4
        self.done = set()
        self.sent = 0
        self.append([])

    def append(self, entries):
        while entries or (entries := self.decide()):
            for entry in entries:
                self.expect(len(self.journal), entry)
                self.journal.append(entry)
                self.run.apply(entry)
            entries = []

    def decide(self):
        self.decisions[len(self.journal), self.now] = entries = self.run.decide(self.now)
        return entries

    def expect(self, index, entry):
        if isinstance(entry, runs.TimerSet):
            self.commands.append(runs.Alarm(run_id="id", due=entry.due))
        elif entry.type == "StepScheduled" and entry.kind == "call" and not entry.concurrency:
            ticket = runs.Ticket(namespace="n", run="r", run_id="id", index=index)
            error = RunError(type="x", status=500) if self.fails() else None
            self.commands.append(Outcome(ticket=ticket, data=entry.data, error=error))

    def fails(self):
        return self.failing and self.random.random() < 0.08

    def deliver(self):
        batch = self.random.sample(
            self.commands, min(self.random.randint(1, 3), len(self.commands))
        )
        for command in batch:
            self.now = max(self.now, getattr(command, "due", 0))
            if self.random.random() < 0.8:
                self.commands.remove(command)
        self.append(self.run.accept(batch, self.now))

    def request(self, method, path, body=b"", headers=None, timeout=None):
        if self.random.random() < 0.3:
            self.deliver()
        self.die_at_times()
        status = 200
        if method == "POST":
            status = 409 if self.sent < len(self.journal) else 200
        if method == "POST" and status == 200:
            activation = self.run.activation
            self.append(
                stamped(admitted(self.run, ENTRIES.validate_json(body), REVISION), self.now)
            )
            self.die_at_times()
            if self.run.activation != activation:
                return _session.Response(204, {}, b"")
        news, self.sent = self.journal[self.sent :], len(self.journal)
        facts = {"fissile-run": "r", "fissile-timeout": "60"}
        return _session.Response(status, facts, ENTRIES.dump_json(news, exclude_none=True))

    def die_at_times(self):
        if self.random.random() < 0.05:
            raise _session.SessionError("the router is gone")

    async def effect(self, name):
        """The name is the step's. Once its outcome is recorded, it must not run again."""
        assert name not in self.run.succeeded, name
        for _ in range(self.random.randrange(3)):
            await asyncio.sleep(0)
        # One that has had its effect is idempotent, and gives the same answer again.
        if name not in self.done and self.fails():
            raise Reject(name)
        self.done.add(name)

    async def undo(self, name):
        self.done.discard(name)


def workflow_in(world):
    app = App("a")

    @app.workflow
    async def flow(step: AsyncSteps):
        async def branch(name):
            for turn in range(2):
                own = f"{name}{turn}"
                await step.run(own, world.effect, own, undo=world.undo)
                # All branches use one name, so its numbers follow from the order of their turns.
                assert await step.call("echo", "echo", own) == own
            return name

        joined = await asyncio.gather(
            *map(branch, "abc"), step.map("each", "echo", range(5), 2), step.sleep("nap", 5)
        )
        await step.run("join", world.effect, "join", undo=world.undo)
        return [*joined, await step.wait_for("go")]

    return flow.handler


def played(seed, monkeypatch):
    world = World(seed)
    handler = workflow_in(world)
    monkeypatch.setattr(_session, "request", world.request)
    with closing(asyncio.new_event_loop()) as loop:
        while world.commands or world.run.activation:
            if world.run.activation and world.random.random() < 0.7:
                world.sent = 0
                handler.respond(Request(headers=HEADERS), loop.run_until_complete)
            else:
                world.deliver()
    return world


def test_every_run_ends_complete_or_wholly_undone(monkeypatch, capsys):
    phases = Counter()
    for seed in range(200):
        world = played(seed, monkeypatch)
        journal, end = world.journal, world.run.end
        phases[world.run.phase] += 1

        assert [it for it in journal if isinstance(it, End)] == [journal[-1]], seed
        results = Counter(it.step for it in journal if isinstance(it, StepSucceeded | StepFailed))
        assert set(results.values()) <= {1}, seed
        if isinstance(end, runs.RunSucceeded):
            assert json.loads(end.output) == ["a", "b", "c", [0, 1, 2, 3, 4], None, 1], seed
            assert world.done == {"a0", "a1", "b0", "b1", "c0", "c1", "join"}, seed
            assert results["each"] == results["join"] == 1, seed
        else:
            assert world.done == set(), seed
            assert runs.error_of(end).type in ("Reject", "CallError", runs.CANCELLED), (seed, end)

        for (length, now), decided in list(world.decisions.items())[:: 1 + seed % 7]:
            replay = Run.begin(journal[0])
            for entry in ENTRIES.validate_json(ENTRIES.dump_json(journal[:length]))[1:]:
                replay.apply(entry)
            assert replay.decide(now) == decided, seed
    assert min(phases[it] for it in ("Succeeded", "Failed", "Cancelled")) > 10


def test_code_that_keeps_dying_has_a_step_blamed_and_then_fails_its_run():
    run = Run.begin(runs.RunStarted(workflow="w", id="id", function="f"))
    blamed = []
    while not run.end:
        for entry in run.decide(0):
            run.apply(entry)
        if run.activation:
            index, activated = run.activation
            blamed.append(activated.blame is not None)
            ticket = runs.Ticket(namespace="n", run="r", run_id="id", index=index)
            crash = Outcome(ticket=ticket, error=RunError(type="x", message="out of memory"))
            run.apply(*run.accept([crash, crash], 0))
    assert blamed == [False] * 3 + [True] * 3
    assert (run.end.error.type, "out of memory" in run.end.error.message) == (
        runs.CODE_FAILED,
        True,
    )


def test_a_run_that_is_left_with_nothing_to_wait_for_fails():
    run = Run.begin(runs.RunStarted(workflow="w", id="id", function="f"))
    for entry in (*run.decide(0), runs.Suspended()):
        run.apply(entry)
    [end] = run.decide(0)
    assert (end.error.type, "nothing to wait for" in end.error.message) == (runs.CODE_FAILED, True)


def test_a_run_with_too_many_steps_fails_with_nothing_undone(monkeypatch):
    monkeypatch.setattr(runs, "MOST_STEPS", 2)
    run = Run.begin(runs.RunStarted(workflow="w", id="id", function="f"))
    for entry in (*run.decide(0), StepSucceeded(step="a"), StepSucceeded(step="b")):
        run.apply(entry)
    assert run.decide(0) == []
    run.apply(StepSucceeded(step="c"))
    [end] = run.decide(0)
    assert (end.error.type, end.undone) == (runs.LIMIT_EXCEEDED, ())
    assert "at most 2 steps" in end.error.message


@pytest.mark.parametrize(
    ("entries", "problem"),
    [
        ([], "at least one entry"),
        ([{"type": "Activated"}], "only the engine writes Activated"),
        ([{"type": "Suspended"}, {"type": "RunSucceeded"}], "nothing may follow"),
        ([{"type": "RunCancelled"}], "nobody has cancelled"),
        ([{"type": "RunSucceeded", "output": "{"}], "not JSON"),
        ([{"type": "StepSucceeded", "step": "a"}] * 2, "in the journal already"),
        ([{"type": "StepSucceeded", "step": "a[0]"}], "invalid step"),
        ([{"type": "StepScheduled", "step": "a", "kind": "call", "target": "a.>"}], "invalid name"),
        (
            [
                {
                    "type": "StepScheduled",
                    "step": "a",
                    "kind": "call",
                    "target": "f",
                    "concurrency": 1,
                }
            ],
            "a list of JSON texts",
        ),
    ],
)
def test_code_cannot_write_what_would_break_its_journal(entries, problem):
    run = Run.begin(runs.RunStarted(workflow="w", id="id", function="f"))
    with pytest.raises(Invalid, match=problem):
        admitted(run, ENTRIES.validate_python(entries), REVISION)
