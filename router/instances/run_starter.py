"""Stands where a function's pool would, for a trigger that starts runs of a workflow."""

import asyncio
import logging
from collections.abc import Mapping
from time import monotonic

import orjson

from fissile.model.errors import FissileError, Invalid, TooLarge
from fissile.model.plans import Plan, Revision, Target, WorkflowPlan
from fissile.model.resources.filters import parse_key
from fissile.model.runs import as_json, check_size
from fissile.model.targets import primary
from fissile.router.instances import failures
from fissile.router.instances.call import Call, Failure
from fissile.router.instances.pool import Pool, PoolServices
from fissile.router.instances.publish_session import Origin
from fissile.router.instances.publishing import INHERITED, request_headers
from fissile.storage.runs import Runs

log = logging.getLogger(__name__)

_JSON = [(b"Content-Type", b"application/json")]
_TEXT = [(b"Content-Type", b"text/plain; charset=utf-8")]


def inherited_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Those that a run passes on to each of its calls."""
    return {name: value for name, value in headers.items() if name.lower() in INHERITED}


class RunStarter(Pool):
    """A lane's filter, order, rate and outcomes all hold as they do for a function."""

    def __init__(
        self, services: PoolServices, runs: Runs, plans: Mapping[str, Plan], target: Target
    ) -> None:
        super().__init__(services, Revision(id="", namespace=target.namespace, name=target.name))
        self._runs = runs
        self._plans = plans
        self._target = target
        self._id_path = parse_key(target.run_id) if target.run_id else None
        self._tasks: set[asyncio.Task[None]] = set()

    def start_failure(self, now: float) -> Failure | None:
        plan = self._plans.get(self._target.key)
        if not isinstance(plan, WorkflowPlan) or plan.function is None:
            return None
        revision = primary(self._plans, plan.function)
        if revision is None:
            return failures.cannot_start(f"function {plan.function.label!r} does not exist")
        return failures.cannot_start(revision.obstacle.message) if revision.obstacle else None

    def submit(self, call: Call) -> None:
        """For a lane's call."""
        call.began, call.state = monotonic(), "sent"
        if self._recorder.tracing:
            self._recorder.begin_span(call, self.revision)
        task = asyncio.create_task(self._serve(call), name="router.start-run")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def start(self, head: bytes, body: bytes, origin: Origin, key: str) -> bytes:
        """Returns the answer's body. `key` is the run's id, unless the trigger finds one."""
        target = self._target
        check_size(len(body), "a run's input")
        if self._id_path:
            key = self._id_path.find(request_headers(head.decode(errors="replace")), body)
            if not key:
                raise Invalid(f"there is nothing at {target.run_id}, which gives the run's id")
        started = await self._runs.start(
            target.namespace,
            target.name,
            as_json(body),
            key=key,
            cause=origin.invocation,
            depth=origin.steps,
            headers=inherited_headers(origin.headers),
        )
        return orjson.dumps({"id": key, "name": started.name, "created": started.created})

    async def _serve(self, call: Call) -> None:
        try:
            origins = call.origins()
            assert origins
            status, headers = 202, _JSON
            body = await self.start(call.head, call.body, origins[""], origins[""].invocation)
        except (Invalid, TooLarge) as error:
            status, headers, body = error.status, _TEXT, str(error).encode()
        except FissileError as error:
            # It is not the event's fault, so it costs no attempt.
            self.fail(call, failures.cannot_start(str(error)), None)
            return
        except Exception:
            log.exception("could not start a run of %s", self._target.name)
            status, headers, body = 500, _TEXT, b"the router failed; its log says why"
        call.status, call.state = status, "ended"
        call.started_at, call.answered_at = call.began, monotonic()
        call.on_head(status, b"", headers, len(body))
        call.on_body(body)
        call.on_end()
        self._recorder.answered(call, self.revision, "")
