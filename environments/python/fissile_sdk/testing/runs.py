"""A run in memory: its journal, and the engine's decisions, on a clock that the test moves."""

from __future__ import annotations

import json
import math
from collections import defaultdict, deque
from typing import Any

from ..workflows.errors import CANCELLED, TIMEOUT
from ..workflows.history import Entry

_PHASES = ("Succeeded", "Failed", "Cancelled", "TimedOut")


class FakeRun:
    def __init__(self, workflow: str, started: Entry) -> None:
        self.workflow = workflow
        self.id: str = started["key"]
        self.entries: list[Entry] = []
        self.end: Entry | None = None
        # The steps that wait for the engine.
        self.open: dict[str, Entry] = {}
        # The runs that its open steps have started.
        self.children: dict[str, list[FakeRun]] = {}
        self.cancelling = False
        self.cancel_heard = False
        self.active = False
        # Its code has something new to see.
        self.news = True
        self._signals: defaultdict[str, deque[Entry]] = defaultdict(deque)
        self._pauses: dict[str, float] = {}
        self._deadline = math.inf
        self.add(started, started["time"])

    @property
    def phase(self) -> str:
        return str(self.end["type"]).removeprefix("Run") if self.end else "Running"

    @property
    def steps(self) -> list[str]:
        """The steps that have succeeded, in order. An undo is `STEP/undo`."""
        return [it["step"] for it in self.entries if it["type"] == "StepSucceeded"]

    @property
    def waiting_for(self) -> list[str]:
        """The steps that have begun and not ended."""
        return [] if self.end else [*self.open, *self._pauses]

    def add(self, entry: Entry, now: float) -> None:
        entry = json.loads(json.dumps(entry)) | {"time": now}
        kind, step = entry["type"], entry.get("step", "")
        if kind == "RunStarted":
            self.entries, self.open, self.news = [], {}, True
            self._deadline = now + (entry["timeout"] or math.inf)
        elif kind == "StepScheduled":
            self.open[step] = entry
        elif kind in ("StepSucceeded", "StepFailed"):
            self.news |= self.open.pop(step, None) is not None
            self.cancel_heard |= self.cancelling and entry.get("error", {}).get("type") == CANCELLED
            self._pauses.pop(step, None)
            if "pause" in entry:
                self._pauses[step] = now + entry["pause"]
        elif kind == "SignalReceived":
            self._signals[entry["name"]].append(entry)
        elif kind == "CancelRequested":
            self.cancelling = self.news = True
            for each in self.open.values():
                each["cancelled"] = True
        elif kind == "Activated":
            self.active = True
            self._pauses = {it: due for it, due in self._pauses.items() if due > now}
        elif kind == "Suspended":
            self.active, self.news = False, entry.get("again", False)
        elif kind.removeprefix("Run") in _PHASES:
            self.end, self.active = entry, False
        self.entries.append(entry)

    def cancel(self, now: float, timed_out: bool = False) -> None:
        if not (self.cancelling or self.end):
            self.add({"type": "CancelRequested", "timed_out": timed_out}, now)
            self.cancel_children(now)

    def cancel_children(self, now: float) -> None:
        for children in self.children.values():
            for child in children:
                child.cancel(now)

    def end_waits(self, now: float) -> None:
        """Ends each sleep, and each wait for a signal, that is over."""
        if self._deadline <= now:
            self.cancel(now, timed_out=True)
        for step in list(self.open.values()):
            kind, signals = step["kind"], self._signals[step.get("target", "")]
            if kind == "signal" and signals:
                self.succeed(step, signals.popleft()["data"], now)
            elif kind in ("sleep", "signal") and step.get("cancelled"):
                self.fail(step, {"type": CANCELLED, "message": "the run is being cancelled"}, now)
            elif kind == "sleep" and _due(step) <= now:
                self.succeed(step, "null", now)
            elif _due(step) <= now:
                message = f"no signal {step['target']!r} within {step['timeout']:g} s"
                self.fail(step, {"type": TIMEOUT, "message": message}, now)
        self.news |= any(due <= now for due in self._pauses.values())

    def next_due(self) -> float:
        if self.end or self.active:
            return math.inf
        own = math.inf if self.cancelling else self._deadline
        return min((own, *self._pauses.values(), *map(_due, self.open.values())))

    def succeed(self, step: Entry, data: str, now: float) -> None:
        self.add({"type": "StepSucceeded", "step": step["step"], "data": data}, now)

    def fail(self, step: Entry, error: dict[str, Any], now: float) -> None:
        self.add({"type": "StepFailed", "step": step["step"], "error": error}, now)


def _due(step: Entry) -> float:
    return float(
        step["time"] + step.get("delay" if step["kind"] == "sleep" else "timeout", math.inf)
    )
