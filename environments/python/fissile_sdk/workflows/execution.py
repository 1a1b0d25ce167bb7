"""One call of a workflow's function: it replays the journal, and goes on from where that ends.

The code gets outcomes one at a time, in the journal's order, so that branches which ran side by
side take the same turns in every replay. Nothing reaches the code before it is in the journal.
"""

from __future__ import annotations

import asyncio
import hashlib
import heapq
import time
from collections import Counter
from typing import Any, NoReturn

from .._app.http import Run
from .._calling import CallError
from . import failures
from .errors import CANCELLED, TIMEOUT, CallRejected, Cancelled, ResultError, RunFailed, Unwind
from .history import Entry, History
from .journal import Appended, Interrupted, Journal, Over, Refused
from .step import Attempt, Step, current

_LONGEST_ID = 256
_ESCAPES = str.maketrans({"%": "%25", "#": "%23", "]": "%5D"})
_ABANDONED = {"type": "Fissile.Abandoned", "message": "the workflow no longer waits for it"}
_CANCELLED = {"type": CANCELLED, "message": "the run is being cancelled"}

# A replay costs more the longer the journal is. So before it gives up its instance, a run waits
# this long for each entry. Then replays take a small share of a run's time, however long it is.
_LINGER_EACH = 0.001
_LINGER_FROM = 16
_LONGEST_LINGER = 20.0
# While steps run here, how often the journal is asked about those that run elsewhere.
_LOOK_EVERY = 0.05


class Execution:
    def __init__(self, journal: Journal, history: History, run: Run, side_by_side: bool) -> None:
        self.journal = journal
        self.history = history
        # Asked for, and not yet given to the code.
        self.waiting: dict[str, Step] = {}
        # Given to the code, in order, each with the exception that it raised.
        self.finished: list[tuple[Step, BaseException | None]] = []
        # The place in the journal of the last of those.
        self.position = 0
        # The code has returned or raised. What it began is finished, but nothing is tried again.
        self.closing = False
        self.raised: BaseException | None = None
        self.is_over = False
        # Why this call is over, unless it has left the run in order.
        self.over: Exception | None = None
        self._run = run
        self._side_by_side = side_by_side
        self._uses: Counter[str] = Counter()
        # A heap of the waiting steps that have an outcome, by its place.
        self._ready: list[tuple[int, str]] = []
        self._unrecorded: list[Entry] = []
        self._tasks: set[asyncio.Task[Entry]] = set()
        self._deadline = time.monotonic() + journal.timeout
        self._lingered = False
        # A step as the journal has it, and as the code has it now, if they differ in kind.
        self._changed: tuple[str, str] | None = None

    def ask(self, step: Step) -> Step:
        if current.get():
            raise RuntimeError(
                f"step {step.name!r} is inside another step; ask for it in the workflow itself"
            )
        if self.is_over or (self.closing and not step.undoes):
            raise Unwind
        step.id = f"{step.undoes}/undo" if step.undoes else self._numbered(step.name)
        step.asked_at = self.position
        history = self.history
        outcome = history.outcomes.get(step.id)
        history.unmet.pop(step.id, None)
        if outcome or step.id in history.scheduled:
            was = history.scheduled.get(step.id, "run")
            # Any step that is cancelled before it begins is recorded as one that ran here.
            if was != step.kind and not (outcome and outcome[1].get("cancelled")):
                self._changed = (f"{was} {step.id!r}", f"{step.kind} {step.id!r}")
        self.waiting[step.id] = step
        if outcome:
            heapq.heappush(self._ready, (outcome[0], step.id))
        return step

    def take(self) -> tuple[Step, Any, BaseException | None]:
        """The next outcome: a step, with its result or its exception. Raises Unwind to wait."""
        if self._changed:
            self._mismatch(*self._changed)
        while not self._ready:
            self._guarded(self._advance)
        place, step_id = heapq.heappop(self._ready)
        self.position, self._lingered = max(self.position, place), False
        step, entry = self.waiting.pop(step_id), self.history.outcomes[step_id][1]
        result, error = None, None
        if entry["type"] == "StepFailed":
            error = exception_of(step, entry)
            # Its function returned, and only the result is unfit.
            step.took_effect = step.kind == "run" and isinstance(error, ResultError)
            step.took_effect |= step.kind == "call" and entry["error"].get("status", 0) // 100 == 2
        else:
            step.took_effect = True
            try:
                result = step.read(entry)
            except Exception as unreadable:
                error = unreadable
        if error or step.undo:
            self.finished.append((step, error))
        return step, result, error

    def drain(self) -> None:
        """Finishes the steps that the code has left behind and that may have an effect."""
        self.closing = True
        for step in list(self.waiting.values()):
            begun = step.id in self.history.scheduled
            matters = step.kind in ("call", "map") or (step.kind == "workflow" and step.undo)
            if step.request and not (begun and matters) and step.id not in self.history.outcomes:
                del self.waiting[step.id]
        while self.waiting:
            self.take()

    def end(self, entry: Entry) -> NoReturn:
        self._check_met("its end")
        while True:
            self._guarded(self._append, [entry])

    def continue_as_new(self, text: str) -> None:
        """Returns only if the run is being cancelled."""
        self._check_met("its end")
        while not self.history.cancelling:
            self._guarded(self._continue, text)

    def stop(self, error_type: str, message: str) -> NoReturn:
        """Fails the run as it is. Nothing is undone, so a redrive can go on from here."""
        failure = {"type": "RunFailed", "error": {"type": error_type, "message": message}}
        while self._tasks:
            self._collect(None)
        while True:
            self._guarded(self._append, [*self._unrecorded, failure])

    def abort(self, error_type: str, message: str) -> NoReturn:
        """`stop` after the journal has refused entries, which are dropped."""
        self.close()
        self.is_over, self.over, self._unrecorded = False, None, []
        self.stop(error_type, message)

    def close(self) -> None:
        """Steps that still run have lost their session, and the next call runs them again."""
        if self._tasks:
            self._run(_cancel_all(self._tasks))
            self._tasks = set()

    def _guarded(self, action: Any, *args: Any) -> None:
        """Once the call is over, the code can only be left."""
        if self.is_over:
            raise Unwind
        try:
            action(*args)
        except Over:
            self.is_over = True
        except (Interrupted, Refused) as error:
            self.is_over, self.over = True, error
        if self.is_over:
            raise Unwind

    def _numbered(self, name: str) -> str:
        if not isinstance(name, str) or not name or not name.isprintable():
            raise ValueError(
                f"a step's name is one line of text, and comes first; not {name!r:.80}"
            )
        step_id = name.translate(_ESCAPES).replace("/undo", "%2Fundo")
        if len(step_id) > _LONGEST_ID:
            raise ValueError(f"the name of step {name[:40]!r}... is over {_LONGEST_ID} characters")
        self._uses[step_id] = count = self._uses[step_id] + 1
        return step_id if count == 1 else f"{step_id}#{count}"

    def _advance(self) -> None:
        """The code can do nothing more with what the journal holds, so something must happen."""
        history = self.history
        if history.unmet:
            new = (it for it in self.waiting if it not in history.scheduled)
            self._check_met(repr(next(new, next(iter(self.waiting), "nothing"))))
        entries: list[Entry] = []
        runnable: list[Step] = []
        for step in self.waiting.values():
            if not step.busy and (entry := self._next_for(step, runnable)):
                entries.append(entry)
        idle = not (runnable or self._tasks or self._unrecorded)
        if idle and not self._is_worth_lingering(entries):
            self._append([*entries, {"type": "Suspended"}])
        elif entries or self._unrecorded:
            self._append(self._unrecorded + entries)
        elif idle:
            self._linger()
        elif not self._tasks and time.monotonic() > self._deadline:
            # An instance that is drained gives its calls only so long.
            self._append([{"type": "Suspended", "again": True}])
        else:
            self._start(runnable)

    def _next_for(self, step: Step, runnable: list[Step]) -> Entry | None:
        history = self.history
        is_wait = step.kind in ("sleep", "signal")
        if step.id in history.scheduled:
            # Or it would take a signal that a later step waits for.
            abandoned = is_wait and step.future is not None and step.future.cancelled()
            return step.failure(_ABANDONED) if abandoned else None
        cancelling = history.cancelling and not history.cancel_heard and not step.undoes
        if step.request:
            if cancelling:
                return step.failure(_CANCELLED)
            return {"type": "StepScheduled", "step": step.id, "name": step.name, **step.request}
        last = history.retries.get(step.id)
        if last and not history.is_due(step.id) and time.monotonic() < step.retry_at:
            if cancelling or (self.closing and not step.undoes):
                return step.failure(_CANCELLED if cancelling else last["error"], last["attempt"])
            return None
        # If the code asked before the cancellation, an earlier call may have begun the step.
        if cancelling and not last and history.cancelled_at < step.asked_at:
            return step.failure(_CANCELLED)
        runnable.append(step)
        return None

    def _start(self, steps: list[Step]) -> None:
        attempts = [self._attempt(step) for step in steps]
        if blame := self.history.blame:
            kind = TimeoutError if blame["type"] == TIMEOUT else RuntimeError
            error = kind(f"its instance was lost each time that it ran: {blame['message']}")
            self._unrecorded += [each.failed(error, time.perf_counter()) for each in attempts]
        elif not self._side_by_side:
            self._unrecorded += [each.run(self._run) for each in attempts]
        else:
            elsewhere = any(not it.busy for it in self.waiting.values())
            self._collect(_LOOK_EVERY if elsewhere else None, attempts)
            if not self._unrecorded:
                self._ingest(self.journal.wait(0))

    def _attempt(self, step: Step) -> Attempt:
        history, step.busy = self.history, True
        last = history.retries.get(step.id)
        # What was undone is a new effect when it is done again.
        epoch = history.undone[step.undoes or step.id]
        identity = f"{history.started['id']} {epoch} {step.id}".encode()
        key = hashlib.blake2b(identity, digest_size=16).hexdigest()
        url = f"{self.journal.url}~{key}.{history.length}"
        return Attempt(step, key, last["attempt"] + 1 if last else 1, url)

    def _collect(self, timeout: float | None, attempts: list[Attempt] | None = None) -> None:
        async def wait() -> set[asyncio.Task[Entry]]:
            self._tasks.update(asyncio.create_task(each.run_async()) for each in attempts or ())
            first = asyncio.FIRST_COMPLETED
            return (await asyncio.wait(self._tasks, timeout=timeout, return_when=first))[0]

        done = self._run(wait())
        self._tasks -= done
        self._unrecorded += [task.result() for task in done]

    def _patience(self) -> float:
        longest = min(_LONGEST_LINGER, self.journal.timeout / 2)
        return min(self.history.length * _LINGER_EACH, longest)

    def _is_worth_lingering(self, entries: list[Entry]) -> bool:
        if any(entry["type"] == "StepFailed" for entry in entries):
            return True
        if self._lingered or self.history.length < _LINGER_FROM:
            return False
        patience, now = self._patience(), time.monotonic()
        return now < self._deadline and any(
            step.request.get("delay", 0) < patience
            if step.request
            else step.retry_at < now + patience
            for step in self.waiting.values()
        )

    def _linger(self) -> None:
        until = time.monotonic() + self._patience()
        retry_at = min(step.retry_at for step in self.waiting.values())
        length = self.history.length
        while not self._ready and (left := min(until, retry_at) - time.monotonic()) > 0:
            if not (news := self.journal.wait(left + 0.001)):
                break
            self._ingest(news)
            if self.history.cancelled_at > length and self.history.cancelling:
                return
        self._lingered = not self._ready

    def _append(self, entries: list[Entry]) -> None:
        appended = self.journal.append(entries)
        if appended.stored:
            last = entries[-1]["type"]
            self._lingered = False
            self._recorded()
            if appended.entries is None and not last.startswith("Step"):
                raise Over
        self._take_in(appended, entries)

    def _continue(self, text: str) -> None:
        appended = self.journal.continue_as_new(text)
        if appended.stored:
            raise Over
        self._take_in(appended, [])

    def _recorded(self) -> None:
        for entry in self._unrecorded:
            step = self.waiting[entry["step"]]
            step.busy = False
            if "pause" in entry:
                step.retry_at = time.monotonic() + entry["pause"]
        self._unrecorded = []

    def _take_in(self, appended: Appended, sent: list[Entry]) -> None:
        self._ingest(sent if appended.entries is None else appended.entries, own=appended.stored)

    def _ingest(self, entries: list[Entry], own: bool = False) -> None:
        history = self.history
        for entry in entries:
            if not own and history.is_by_code(entry):
                raise Interrupted("another call of this function is writing to the run")
            history.add([entry], met=True)
            step = entry.get("step", "")
            if step in self.waiting and history.outcomes.get(step, (0,))[0] == history.length:
                heapq.heappush(self._ready, (history.length, step))

    def _check_met(self, now: str) -> None:
        if self.history.unmet:
            self._mismatch(repr(next(iter(self.history.unmet))), now)

    def _mismatch(self, recorded: str, now: str) -> NoReturn:
        if self.raised:
            error = failures.record_error(self.raised)
            now = f"an exception ({error['type']}: {error['message'][:500]})"
        self.stop(
            "Fissile.ReplayMismatch",
            f"the run's history has the step {recorded} where its code now has {now}; outside "
            "steps, a workflow must do the same each time. Nothing was lost or undone: deploy "
            "code that fits, and run `fissile workflow runs redrive --latest --name "
            f"{self.journal.run_name}`",
        )


async def _cancel_all(tasks: set[asyncio.Task[Entry]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


def exception_of(step: Step, entry: Entry) -> BaseException:
    error = entry["error"]
    message = f"step {step.name!r}: {error['message']}"
    made: BaseException | None = None
    if entry.get("cancelled"):
        return Cancelled(message)
    if step.kind == "signal":
        return TimeoutError(error["message"])
    if step.request is None or step.request["kind"] == "workflow":
        made = failures.restore_error(error) or RunFailed(message, error["type"])
    elif error.get("status") == 422:
        made = CallRejected(error["data"].strip())
    else:
        made = CallError(message, error.get("status") or None, error.get("data", "").encode())
    made.__cause__ = step.cause
    return made
