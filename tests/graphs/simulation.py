"""Runs a graph through the engine's pure decisions, with functions and time of our own."""

import json
from collections import deque
from typing import NamedTuple

from fissile.model import runs
from fissile.model.graphs.interpreter import Graph
from fissile.model.resources.workflow import Workflow
from fissile.model.run_state import Run
from fissile.model.runs import Outcome, RunError, RunStarted, StepScheduled, Ticket
from tests.graphs.specs import workflow

SILENT = object()


class Refusal(NamedTuple):
    status: int
    body: object = "no"


class Simulation:
    def __init__(self, spec, given=None, run_id="id"):
        spec = Workflow.parse(workflow(spec))[0].spec
        started = RunStarted(
            workflow="flow",
            id=run_id,
            input=json.dumps(given),
            graph=json.dumps(spec.to_json()),
            timeout=spec.timeout_seconds,
            time=1,
        )
        self.now = 1
        self.run = Run.begin(started, Graph)
        self.journal = [started]
        # The calls with no answer yet, each with its place in the journal.
        self.calls = deque()
        self.send()

    def send(self, *commands):
        entries = self.run.accept(commands, self.now)
        while entries or (entries := self.run.decide(self.now)):
            for entry in entries:
                if isinstance(entry, StepScheduled) and entry.kind == "call":
                    self.calls.append((len(self.journal), entry))
                self.journal.append(entry)
                self.run.apply(entry)
            entries = []

    def outcome(self, index, answer):
        ticket = Ticket(namespace="n", run="r", run_id=self.run.started.id, index=index)
        if not isinstance(answer, Refusal):
            return Outcome(ticket=ticket, data=json.dumps(answer))
        kind = runs.PERMANENT_ERROR if answer.status < 500 else runs.FUNCTION_ERROR
        body = answer.body if isinstance(answer.body, str) else json.dumps(answer.body)
        return Outcome(ticket=ticket, error=RunError(type=kind, status=answer.status, data=body))

    def answer(self, step, answer):
        (call,) = (it for it in self.calls if it[1].step == step)
        self.calls.remove(call)
        self.send(self.outcome(call[0], answer))

    def ring(self):
        due = min(self.run.timers)
        self.now = max(self.now, due)
        self.send(runs.Alarm(run_id=self.run.started.id, due=due))

    def signal(self, name, data):
        self.send(runs.Signal(id=str(len(self.journal)), name=name, data=json.dumps(data)))

    def redrive(self):
        self.calls.clear()
        self.send(runs.Redrive(after=self.run.redrives))

    def finish(self, **functions):
        """The output, or the type and cause of the error. An unknown function echoes."""
        while not self.run.end:
            if not self.calls:
                self.ring()
                continue
            index, call = self.calls.popleft()
            answer = functions.get(call.target, lambda given: given)(json.loads(call.data))
            if answer is not SILENT:
                self.send(self.outcome(index, answer))
        if error := runs.error_of(self.run.end):
            return error.type, json.loads(error.data or "null")
        return json.loads(self.run.end.output)

    def entries(self, name, **fields):
        found = (it for it in self.journal if it.type == name)
        return [it for it in found if all(getattr(it, k) == v for k, v in fields.items())]

    def called(self):
        return [it.step for it in self.entries("StepScheduled", kind="call")]
