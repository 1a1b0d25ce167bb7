"""What runs for a function, how to test it, and what its async calls came to."""

import asyncio
import time
from collections.abc import Iterable

from pydantic import Field

from fissile.components.controller.api.endpoint import (
    Call,
    Content,
    Endpoint,
    Query,
    Seconds,
    Shape,
    content,
    scoped,
)
from fissile.components.controller.api.stats import memory_in_use
from fissile.model.errors import Unavailable
from fissile.model.instances import Instance
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.storage.lanes.calls import Result

_TICKET_LIFETIME = 300


class Pod(Shape):
    id: str
    namespace: str
    environment: str
    function: str
    version: str
    revision: str
    state: str
    address: str
    pod: str
    executor_type: str = Field(serialization_alias="executorType")
    created: float
    # Bytes in use, for a function's instance on one machine.
    memory: int | None = None


class RouterAccess(Shape):
    url: str
    ticket: str


class Waiting(Query):
    wait: Seconds = 0


class CallResult(Result, Content):
    pass


async def function_pods(call: Call, query: Query) -> list[Pod]:
    await call.services.store.read(Function, query.home, call.name)
    await call.services.instances.sync()
    memory = await memory_in_use(call.services)
    pods = _pods(call, call.services.instances.of_function(query.home, call.name))
    return [pod.model_copy(update={"memory": memory.get(pod.id)}) for pod in pods]


async def environment_pods(call: Call, query: Query) -> list[Pod]:
    await call.services.store.read(Environment, query.home, call.name)
    await call.services.instances.sync()
    running, wanted = call.services.instances.cache.items.values(), (query.home, call.name)
    return _pods(call, (it for it in running if (it.namespace, it.environment) == wanted))


def _pods(call: Call, instances: Iterable[Instance]) -> list[Pod]:
    pods = []
    for instance in sorted(instances, key=lambda it: (it.created, it.id)):
        function = call.services.store.catalog.get(Function, instance.namespace, instance.function)
        facts = instance.model_dump(include=set(Pod.model_fields))
        pods.append(
            Pod(**facts, executor_type=function.spec.executor_type if function else "poolmgr")
        )
    return pods


async def router(call: Call, query: Query) -> RouterAccess:
    bus = call.services.bus
    for member in bus.members.live("router"):
        if url := member.urls.get("public"):
            purpose = f"test {query.namespace}" if query.namespace else "test"
            return RouterAccess(url=url, ticket=bus.signer.ticket(purpose, _TICKET_LIFETIME))
    # If the bus is down, that is the cause to give.
    await call.services.store.sync()
    raise Unavailable("no router is running; see `fissile status`")


async def result(call: Call, query: Waiting) -> object:
    deadline, pause = time.monotonic() + query.wait, 0.01
    while True:
        found, body = await call.services.calls.result(call.request.match_info["id"])
        left = deadline - time.monotonic()
        if found.state != "pending" or left <= 0 or call.abandoned:
            return found.model_dump(mode="json") | content(body)
        await asyncio.sleep(min(pause, left))
        pause = min(pause * 1.5, 0.25)


ENDPOINTS = scoped(
    "namespace",
    Endpoint(
        "GET", "/v2/functions/{name}/pods", "List its instances", function_pods, answer=list[Pod]
    ),
    Endpoint(
        "GET",
        "/v2/environments/{name}/pods",
        "List its instances",
        environment_pods,
        answer=list[Pod],
    ),
    Endpoint(
        "GET",
        "/v2/router",
        "Get a ticket to test functions",
        router,
        answer=RouterAccess,
        action="write",
    ),
    Endpoint(
        "GET",
        "/v2/results/{id}",
        "Read an async call's result",
        result,
        Waiting,
        answer=CallResult,
        scope="shared",
    ),
)
