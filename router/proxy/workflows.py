"""`/-/workflows/NAME`: a function starts runs, signals and cancels them, and awaits their ends."""

import os
from urllib.parse import parse_qs, unquote

import orjson

from fissile.model.errors import Forbidden, Invalid
from fissile.model.names import token
from fissile.model.resources.durations import parse_duration
from fissile.model.runs import RunSucceeded, check_label, error_of, phase_of, run_name
from fissile.router.instances.publish_session import Origin, PublishSession
from fissile.router.instances.publishing import request_headers, with_correlation
from fissile.router.instances.run_starter import RunStarter, inherited_headers
from fissile.router.proxy.replies import JSON, Reply, json_reply, wrong_method
from fissile.router.proxy.request import Request
from fissile.storage.runs import Runs

_LONGEST_WAIT = 30.0


def parameter(request: Request, name: str) -> str:
    return parse_qs(request.query.decode(errors="replace")).get(name, [""])[-1]


def wait_of(request: Request) -> float:
    return min(parse_duration(parameter(request, "wait") or "0"), _LONGEST_WAIT)


async def start_run(starter: RunStarter, request: Request, head: bytes, body: bytes) -> Reply:
    """For a route that names a workflow."""
    # A caller may choose the request's id, and must not decide which runs count as repeats.
    unique = os.urandom(16).hex()
    headers = with_correlation(request_headers(head.decode(errors="replace")), unique)
    origin = Origin(request.id.decode(), unique, headers)
    return Reply(202, await starter.start(head, body, origin, unique), JSON)


class WorkflowService:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    async def serve(
        self, session: PublishSession, request: Request, path: bytes, body: bytes
    ) -> Reply:
        workflow, _, action = unquote(path).partition("/")
        revision, key = session.revision, parameter(request, "id")
        if workflow not in revision.workflows and "*" not in revision.workflows:
            raise Forbidden(
                f"function {revision.name!r} may not use the workflow {workflow[:63]!r}; "
                f"add `--workflows {workflow[:63]}`"
            )
        namespace, route = revision.namespace, (request.method, action)
        if route == (b"POST", ""):
            return await self._start(session, _origin(session, request), workflow, key, body)
        name = run_name(workflow, check_label(key, "id of a run"))
        if route == (b"POST", "signal"):
            signal = parameter(request, "name")
            signal_id = _repeatable_id(session, _origin(session, request), f"{name} {signal}")
            await self._runs.signal(namespace, name, signal, body or b"null", signal_id)
        elif route == (b"DELETE", ""):
            await self._runs.cancel(namespace, name)
        elif route == (b"GET", ""):
            end = await self._runs.wait(namespace, name, wait_of(request))
            document: dict[str, object] = {"phase": phase_of(end)}
            if isinstance(end, RunSucceeded):
                document["output"] = orjson.Fragment(end.output)
            elif error := error_of(end):
                document["error"] = error.model_dump()
            return json_reply(200, document)
        else:
            return wrong_method({b"POST"} if action else {b"GET", b"POST", b"DELETE"})
        return Reply(204)

    async def _start(
        self, session: PublishSession, origin: Origin, workflow: str, key: str, body: bytes
    ) -> Reply:
        key = key or _repeatable_id(session, origin, workflow)
        started = await self._runs.start(
            session.revision.namespace,
            workflow,
            body or b"null",
            key=key,
            cause=origin.invocation,
            depth=origin.steps + 1,
            headers=inherited_headers(origin.headers),
        )
        return json_reply(202, {"id": key, "name": started.name, "created": started.created})


def _origin(session: PublishSession, request: Request) -> Origin:
    cause = request.header(b"fissile-cause").decode(errors="replace")
    if cause not in session.origins:
        raise Invalid(f"the cause {cause[:80]!r} is not the id of an event in this call")
    return session.origins[cause]


def _repeatable_id(session: PublishSession, origin: Origin, what: str) -> str:
    """The same on every attempt of the calling event or step, so that a repeat does nothing."""
    place = f"{origin.id_prefix} {what}"
    session.submitted[place] = count = session.submitted.get(place, 0) + 1
    return token(place, str(count), size=16)
