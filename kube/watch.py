"""A watch that outlasts broken connections, and says when its history is gone.

The `kubernetes` package reads each connection, but the reconnecting is ours. Its own has no pause:
it made about 450 requests a second to a server that ended each watch at once.
"""

import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal, cast

import aiohttp

from fissile.kube.client import Kube, Selection
from fissile.kube.kinds import Object
from fissile.model.errors import Unavailable
from fissile.service.backoff import Backoff

# A connection that ends sooner counts as a failure.
_HEALTHY_AFTER = 2.0
# The server ends each watch after about this long, so a longer silence is a dead connection.
_SECONDS_EACH = (60, 120)

# A bookmark only moves the version on.
ChangeType = Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]
Report = Callable[[Unavailable | None], None]


@dataclass(frozen=True)
class Change:
    type: ChangeType
    object: Object

    @property
    def version(self) -> str:
        return str(self.object["metadata"]["resourceVersion"])


async def watch(
    kube: Kube, selection: Selection, version: str, report: Report = lambda problem: None
) -> AsyncGenerator[Change, None]:
    """Every change after `version`, for ever. Close it with `contextlib.aclosing`.

    Outages go to `report`, which gets None at each connection, and are waited out. Raises
    `Expired` when the caller must list again, and `Forbidden`, `NotFound` or `Invalid`.
    """
    backoff = Backoff(jitter=0.25)
    while True:
        started, problem = time.monotonic(), None
        try:
            async with aclosing(_one_connection(kube, selection, version, report)) as changes:
                async for change in changes:
                    version = change.version
                    yield change
        except Unavailable as error:
            problem = error
            report(error)
        if time.monotonic() - started > _HEALTHY_AFTER:
            backoff.reset()
            if not problem:
                continue
        await backoff.sleep(problem)


async def _one_connection(
    kube: Kube, selection: Selection, version: str, report: Report
) -> AsyncGenerator[Change, None]:
    seconds = random.randint(*_SECONDS_EACH)
    query = selection.query | {
        "watch": "true",
        "resourceVersion": version,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": str(seconds),
    }
    async with kube.connection.request(
        "GET",
        selection.kind.path(selection.namespace),
        query=query,
        headers={"Accept": selection.accept("PartialObjectMetadata")},
        timeout=aiohttp.ClientTimeout(connect=10, sock_read=seconds + 10),
    ) as response:
        report(None)
        async with aclosing(kube.connection.events(response)) as events:
            async for change_type, changed in events:
                yield Change(cast(ChangeType, change_type), changed)
