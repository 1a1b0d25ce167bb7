"""A run's journal, as its code needs it: what came of each step, and in which order."""

from __future__ import annotations

import math
import time
from collections import Counter
from typing import Any

from .errors import CANCELLED

Entry = dict[str, Any]
_ENDS = ("RunSucceeded", "RunFailed", "RunCancelled", "RunTimedOut")


class History:
    def __init__(self, entries: list[Entry]) -> None:
        self.started = entries[0]
        self.length = 0
        # By step: the place in the journal of its last outcome, and that.
        self.outcomes: dict[str, tuple[int, Entry]] = {}
        # The kind of each step that the engine was given. Items of maps are left out.
        self.scheduled: dict[str, str] = {}
        # The last failed attempt of each step that will be tried again.
        self.retries: dict[str, Entry] = {}
        # Those that the engine has found due, by its own clock.
        self._due: set[str] = set()
        # The steps that a replay has still to meet, each with the place of its first entry.
        self.unmet: dict[str, int] = {}
        # How often a redrive found each step undone.
        self.undone: Counter[str] = Counter()
        self.cancelled_at: float = math.inf
        self.timed_out = False
        self.cancel_heard = False
        self.blame: Entry | None = None
        self._end: Entry = {}
        self.add(entries)

    @property
    def cancelling(self) -> bool:
        return self.cancelled_at < math.inf

    @property
    def is_withdrawn(self) -> bool:
        """Someone cancelled it. If it then fails, a redrive only finishes its undos."""
        return self.cancelling and not self.timed_out

    def add(self, entries: list[Entry], met: bool = False) -> None:
        """`met` is for steps that this call of the code has asked for itself."""
        for entry in entries:
            kind = entry["type"]
            self.length += 1
            if "step" in entry and kind not in _ENDS:
                self._add_step(entry, kind, met)
            elif kind == "Activated":
                self.blame = entry.get("blame")
                waited = self.retries.items()
                self._due |= {
                    step for step, it in waited if it["time"] + it["pause"] <= entry["time"]
                }
            elif kind == "CancelRequested":
                self.cancelled_at, self.timed_out = self.length, entry.get("timed_out", False)
            elif kind == "RunRedriven":
                self._redrive()
            elif kind in _ENDS:
                self._end = entry

    def is_due(self, step: str) -> bool:
        """For a step that will be tried again."""
        last = self.retries[step]
        return step in self._due or last.get("time", math.inf) + last["pause"] <= time.time()

    def is_by_code(self, entry: Entry) -> bool:
        """For an entry that is not added yet: whether a workflow's function wrote it."""
        step = entry.get("step")
        return bool(step) and step not in self.scheduled and not str(step).endswith("]")

    def _add_step(self, entry: Entry, kind: str, met: bool) -> None:
        step = entry["step"]
        if step.endswith("]"):
            if kind != "StepScheduled":
                self.outcomes[step] = (self.length, entry)
            return
        if not met:
            self.unmet.setdefault(step, self.length)
        if kind == "StepScheduled":
            self.scheduled[step] = "map" if entry.get("concurrency") else entry["kind"]
            return
        if step not in self.scheduled:
            self.blame = None
        self._due.discard(step)
        if entry.get("pause") is not None:
            self.retries[step] = entry
            return
        self.retries.pop(step, None)
        self.outcomes[step] = (self.length, entry)
        if kind == "StepFailed" and entry["error"]["type"] == CANCELLED and self.cancelling:
            entry["cancelled"] = self.cancel_heard = True

    def _redrive(self) -> None:
        redo = self._end.get("redo", ())
        # What followed those steps is kept, but the code may now take another way.
        first = min((self.unmet.get(step, math.inf) for step in redo), default=math.inf)
        for step in redo:
            self.outcomes.pop(step, None)
        self.undone.update(self._end.get("undone", ()))
        self.scheduled = {it: kind for it, kind in self.scheduled.items() if it in self.outcomes}
        self.unmet = {it: at for it, at in self.unmet.items() if at < first and it in self.outcomes}
        self.retries, self._due = {}, set()
        if not (self.is_withdrawn and self._end["type"] == "RunFailed"):
            self.cancelled_at, self.timed_out, self.cancel_heard = math.inf, False, False
