"""Every endpoint of the API."""

from functools import cache

from fissile.components.controller.api import (
    apps,
    archives,
    brokers,
    calling,
    dead_letters,
    debugging,
    delayed,
    events,
    files,
    functions,
    installation,
    invocations,
    logs,
    metrics,
    openapi,
    packages,
    publishing,
    reading,
    resources,
    runs,
    sign_in,
    state,
    stats,
    tokens,
    tools,
    topics,
    triggers,
    versions,
)
from fissile.components.controller.api.endpoint import Call, Endpoint, Query


@cache
def _document() -> openapi.Json:
    return openapi.describe(ENDPOINTS)


async def _openapi(call: Call, query: Query) -> object:
    return _document()


ENDPOINTS = [
    *installation.ENDPOINTS,
    *resources.ENDPOINTS,
    *apps.ENDPOINTS,
    *functions.ENDPOINTS,
    *logs.ENDPOINTS,
    *calling.ENDPOINTS,
    *tools.ENDPOINTS,
    *debugging.ENDPOINTS,
    *versions.ENDPOINTS,
    *packages.ENDPOINTS,
    *files.ENDPOINTS,
    *archives.ENDPOINTS,
    *topics.ENDPOINTS,
    *publishing.ENDPOINTS,
    *reading.ENDPOINTS,
    *triggers.ENDPOINTS,
    *brokers.ENDPOINTS,
    *dead_letters.ENDPOINTS,
    *delayed.ENDPOINTS,
    *state.ENDPOINTS,
    *runs.ENDPOINTS,
    *stats.ENDPOINTS,
    *invocations.ENDPOINTS,
    *events.ENDPOINTS,
    *metrics.ENDPOINTS,
    *tokens.ENDPOINTS,
    *sign_in.ENDPOINTS,
    Endpoint(
        "GET",
        "/openapi.json",
        "Read this document",
        _openapi,
        answer=dict,
        scope="shared",
        action="any",
    ),
]
