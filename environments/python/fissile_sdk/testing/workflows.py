"""Stands in for the engine of workflows. A run goes on at once until it waits."""

from __future__ import annotations

import asyncio
import contextvars
import json
import math
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any
from urllib.parse import parse_qsl

from .. import _durations, _session, _types
from .._app.app import App
from .._app.http import JSON, Request, Response
from .._durations import Duration
from ..workflows.errors import CANCELLED, TIMEOUT
from ..workflows.handler import WorkflowHandler
from ..workflows.history import Entry
from ..workflows.workflow import Run
from .calls import FakeCalls
from .runs import FakeRun

_USUAL_RETRIES = 4
# A run that needs more than this many turns for one request of the test's never ends.
_MOST_TURNS = 20_000


class FakeWorkflows:
    def __init__(self, app: App | None, calls: FakeCalls) -> None:
        # Unix time. It moves only when the test moves it, or asks for a result.
        self.now = time.time()
        self.runs: list[FakeRun] = []
        self._handlers = app.handlers if app else {}
        self._calls = calls
        self._active: dict[str, FakeRun] = {}

    def advance(self, duration: Duration) -> None:
        """Lets time pass. Sleeps, timeouts and retries that are due happen in their order."""
        until = self.now + _durations.seconds(duration)
        self._pass(lambda: False, until)
        self.now = until

    def of(self, run: Run[Any]) -> FakeRun:
        """To see a run's `steps`, and what it is `waiting_for`."""
        found = self._find(run.workflow.function_name, run.id)
        if found is None:
            raise LookupError(f"there is no {run!r}")
        return found

    def trigger(self, handler: WorkflowHandler, request: Request) -> Response:
        """As a route or a topic starts a run."""
        key: Any = uuid.uuid4().hex
        if handler.id_path:
            source, _, path = handler.id_path.partition(".")
            key = request.headers.get(path) if source == "headers" else request.json()
            for part in path.split(".") if source == "data" and path else ():
                key = key.get(part) if isinstance(key, dict) else None
            if key is None:
                return Response(f"there is nothing at {handler.id_path}", 400)
        text = request.text if "json" in request.headers.get("content-type", JSON) else None
        document = json.dumps(request.text) if text is None else text or "null"
        return Response(self._start_and_settle(handler.function_name, str(key), document), 202)

    def __call__(
        self, method: str, path: str, body: bytes, _: Mapping[str, str]
    ) -> _session.Response:
        path, _mark, query_text = path[1:].partition("?")
        workflow, _mark, action = path.partition("/")
        query = dict(parse_qsl(query_text))
        key = query.get("id") or uuid.uuid4().hex
        if (method, action) == ("POST", ""):
            return _json(self._start_and_settle(workflow, key, body.decode() or "null"))
        run = self._find(workflow, key)
        if run is None:
            return _session.Response(404, {}, f"no run has the id {key!r}".encode())
        if method == "GET":
            return self._outcome(run, skips_time=query["wait"] != "0s")
        if run.end:
            return _session.Response(409, {}, f"the run has ended as {run.phase}".encode())
        if method == "DELETE":
            run.cancel(self.now)
        else:
            signal = {"type": "SignalReceived", "name": query["name"], "data": body.decode()}
            run.add(signal, self.now)
        self._pass(lambda: False, self.now)
        return _session.Response(204, {}, b"")

    def journal(
        self, method: str, path: str, body: bytes, _: Mapping[str, str]
    ) -> _session.Response:
        run = self._active[_session.publish_url.get() or ""]
        if method == "GET" and not path:
            facts = {"fissile-run": run.id, "fissile-timeout": "inf"}
            return _session.Response(200, facts, _types.dump(run.entries))
        if path == "/continue":
            run.active = False
            run.add(run.entries[0] | {"id": uuid.uuid4().hex, "input": body.decode()}, self.now)
        elif method == "POST":
            for entry in json.loads(body):
                run.add(entry, self.now)
        return _session.Response(204, {}, b"")

    def _find(self, workflow: str, key: str) -> FakeRun | None:
        return next((it for it in self.runs if (it.workflow, it.id) == (workflow, key)), None)

    def _start_and_settle(self, workflow: str, key: str, text: str) -> dict[str, object]:
        created = self._find(workflow, key) is None
        if created:
            self._start(workflow, key, text)
            self._pass(lambda: False, self.now)
        return {"id": key, "created": created}

    def _start(self, workflow: str, key: str, text: str) -> FakeRun:
        handler = self._handlers.get(workflow)
        if not isinstance(handler, WorkflowHandler):
            raise LookupError(f"FakeFissile was given no app with a workflow {workflow!r}")
        timeout = handler.timeout and _durations.seconds(handler.timeout, "timeout")
        started = {"type": "RunStarted", "id": uuid.uuid4().hex, "key": key, "input": text}
        self.runs.append(FakeRun(workflow, started | {"timeout": timeout, "time": self.now}))
        return self.runs[-1]

    def _outcome(self, run: FakeRun, skips_time: bool) -> _session.Response:
        if skips_time:
            self._pass(lambda: run.end is not None, math.inf)
            if run.end is None:
                raise TimeoutError(
                    f"run {run.id!r} would wait for ever at {', '.join(run.waiting_for)}; "
                    "send its signal first"
                )
        if run.phase == "Succeeded" and run.end:
            return _json({"phase": run.phase, "output": json.loads(run.end["output"])})
        return _json({"phase": run.phase, "error": _error_of(run)})

    def _pass(self, enough: Callable[[], bool], until: float) -> None:
        for _ in range(_MOST_TURNS):
            if any([self._turn(run) for run in self.runs.copy()]):  # noqa: C419
                continue
            due = min((run.next_due() for run in self.runs), default=math.inf)
            if enough() or due > until or due == math.inf:
                return
            self.now = max(self.now, due)
        raise RuntimeError("a run goes on for ever; move its clock with fake.workflows.advance")

    def _turn(self, run: FakeRun) -> bool:
        """Whether anything happened."""
        if run.end or run.active:
            return False
        before = (len(run.entries), len(self.runs))
        for step in list(run.open.values()):
            if step["kind"] in ("call", "workflow") and not step.get("busy"):
                # A function that it calls may send a signal, and so bring us here again.
                step["busy"] = True
                self._work(run, step)
                step["busy"] = False
        run.end_waits(self.now)
        if run.news and not (run.end or run.active):
            self._activate(run)
            return True
        return before != (len(run.entries), len(self.runs))

    def _work(self, run: FakeRun, step: Entry) -> None:
        is_map = bool(step.get("concurrency"))
        texts = json.loads(step["data"]) if is_map else [step["data"]]
        outcomes: list[str | dict[str, Any]] = []
        if step["kind"] == "call" or self._calls.stand_in_for(step["target"]):
            for text in texts:
                outcomes.append(
                    contextvars.Context().run(self._call_function, step["target"], text)
                )
                if not (isinstance(outcomes[-1], str) or step.get("keep_going")):
                    break
        else:
            if step["step"] not in run.children:
                started = (self._start(step["target"], uuid.uuid4().hex, text) for text in texts)
                run.children[step["step"]] = list(started)
            if not all(child.end for child in run.children[step["step"]]):
                return
            ended = run.children.pop(step["step"])
            outcomes += [_error_of(it) or str((it.end or {})["output"]) for it in ended]
        for index, outcome in enumerate(outcomes):
            item = {"step": f"{step['step']}[{index}]"} if is_map else step
            if isinstance(outcome, str):
                run.succeed(item, outcome, self.now)
            elif step.get("keep_going") and not step.get("cancelled"):
                run.fail(item, outcome, self.now)
            else:
                where = f"item {index}: " if is_map else ""
                run.fail(step, outcome | {"message": where + outcome["message"]}, self.now)
                return
        if is_map:
            run.succeed(step, str(len(texts)), self.now)

    def _call_function(self, name: str, text: str) -> str | dict[str, Any]:
        """Its result or its error, after all its attempts, between which no time passes."""
        handler = self._handlers.get(name)
        attempts = 1 + (handler.options if handler else {}).get("retries", _USUAL_RETRIES)
        for attempt in range(1, attempts + 1):
            headers = {"Content-Type": JSON, "X-Fission-Invocation-Attempt": str(attempt)}
            try:
                answer = self._calls.call("POST", f"/{name}", text.encode(), headers)
            except Exception as error:
                if handler is None and isinstance(error, LookupError):
                    raise
                answer = _session.Response(500, {}, f"{type(error).__name__}: {error}".encode())
            if answer.status < 300:
                return answer.body.decode() or "null"
            if answer.status < 500:
                break
        message = f"the function answered {answer.status}: {answer.text}"
        return {"type": "", "message": message, "status": answer.status, "data": answer.text}

    def _activate(self, run: FakeRun) -> None:
        url = f"fake:{uuid.uuid4().hex}"
        request = Request(headers={"x-fission-workflow-run": run.id, "x-fissile-publish-url": url})
        handler = self._handlers[run.workflow]

        def respond() -> None:
            with closing(asyncio.new_event_loop()) as loop:
                handler.respond(request, loop.run_until_complete)

        self._active[url] = run
        run.add({"type": "Activated"}, self.now)
        try:
            if asyncio._get_running_loop() is None:
                contextvars.Context().run(respond)
            else:
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(respond).result()
        finally:
            del self._active[url]
        if run.end:
            run.cancel_children(self.now)


def _error_of(run: FakeRun) -> dict[str, Any] | None:
    if run.phase == "Cancelled":
        return {"type": CANCELLED, "message": "the run was cancelled"}
    if run.phase == "TimedOut":
        return {"type": TIMEOUT, "message": "the run passed its timeout"}
    return run.end.get("error") if run.end else None


def _json(value: object) -> _session.Response:
    return _session.Response(200, {"content-type": JSON}, _types.dump(value))
