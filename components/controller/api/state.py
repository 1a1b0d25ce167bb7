"""Keyspaces, and the values that functions keep in them."""

import re
import time
from collections import defaultdict
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from fissile.components.controller.api.endpoint import (
    BYTES,
    Call,
    Content,
    Endpoint,
    Query,
    Seconds,
    Shape,
    content,
    scoped,
)
from fissile.model import state
from fissile.model.errors import Conflict, Full, Invalid, NotFound
from fissile.model.plans import Keyspace, Revision
from fissile.model.resources.features import KEYSPACE, KEYSPACE_RULE
from fissile.storage.state.entries import Entries, keyspaces
from fissile.storage.state.store import Store

_Users = dict[tuple[str, str], dict[str, Keyspace]]


class Listing(Query):
    prefix: str = ""
    cursor: str = ""
    limit: Annotated[int, Field(ge=1, le=state.LARGEST_PAGE)] = 100


class Keyed(Query):
    key: str


class Changing(Keyed):
    # Only at this version; 0 is while the key is absent.
    version: Annotated[int, Field(ge=0)] | None = None


class Writing(Changing):
    ttl: Seconds | None = None


class KeyspaceInfo(Shape):
    namespace: str
    name: str
    keys: int = 0
    size: int = 0
    # Those that use it, and the highest of their limits.
    functions: list[str] = []
    max_keys: int = 0


class KeyInfo(Shape):
    key: str
    version: int
    size: int
    expires: float | None


class Keys(Shape):
    keys: list[KeyInfo]
    cursor: str


class Value(KeyInfo, Content):
    pass


class Version(Shape):
    version: int


async def index(call: Call, query: Query) -> object:
    found = {
        (it.namespace, it.name): KeyspaceInfo(
            namespace=it.namespace, name=it.name, keys=it.keys, size=it.size
        )
        for it in await keyspaces(call.services.bus, query.namespace or "*")
    }
    for (namespace, name), users in (await _users(call, query.namespace)).items():
        info = found.setdefault((namespace, name), KeyspaceInfo(namespace=namespace, name=name))
        info.functions = sorted(users)
        info.max_keys = max(each.max_keys for each in users.values())
    return [found[key].model_dump() for key in sorted(found)]


async def purge(call: Call, query: Query) -> None:
    entries, users = await _open(call, query)
    if not users:
        # So that no router still knows versions that a new stream would use again.
        call.warnings += await call.services.barrier.after_writing([])
    await entries.clear(keep_stream=bool(users))


async def keys(call: Call, query: Listing) -> Keys:
    entries, _ = await _open(call, query)
    store = Store(call.services.bus)
    found, cursor = await store.page(entries, query.prefix, query.cursor, query.limit)
    listed = [
        KeyInfo(key=it.key, version=it.version, size=it.size, expires=it.expires or None)
        for it in found
    ]
    return Keys(keys=listed, cursor=cursor)


async def read(call: Call, query: Keyed) -> object:
    entries, _ = await _open(call, query)
    entry = await Store(call.services.bus).get(entries, state.check_key(query.key))
    if (value := entry.value_at(time.time())) is None:
        raise state.no_key(query.key)
    facts = {"key": query.key, "version": entry.version, "expires": entry.expires or None}
    return facts | {"size": len(value)} | content(value)


async def write(call: Call, query: Writing) -> Version:
    entries, users = await _open(call, query)
    if not users:
        raise Conflict("no function uses the keyspace; give one --state-keyspace, and then write")
    if pressure := call.services.plans.disk_pressure:
        raise Full(pressure.message)
    limits = users.values()
    value = await call.read(state.LARGEST_VALUE, "a value")
    state.check_value(value, max(each.max_value_bytes for each in limits))
    ttl = next(iter(limits)).default_ttl if query.ttl is None else query.ttl
    change = state.Change("set", value, query.version, ttl, max(each.max_keys for each in limits))
    outcome = await Store(call.services.bus).change(entries, state.check_key(query.key), change)
    return Version(version=outcome.version)


async def delete(call: Call, query: Changing) -> None:
    entries, _ = await _open(call, query)
    change = state.Change("delete", expect=query.version)
    await Store(call.services.bus).change(entries, state.check_key(query.key), change)


async def _open(call: Call, query: Query) -> tuple[Entries, dict[str, Keyspace]]:
    name = call.request.match_info["keyspace"]
    if not re.fullmatch(KEYSPACE, name):
        raise Invalid(f"{name[:80]!r} is not {KEYSPACE_RULE}")
    entries = Entries(call.services.bus, query.home, name)
    if users := (await _users(call, query.home)).get((query.home, name)):
        return entries, users
    with suppress(NotFound):
        await entries.usage()
        return entries, {}
    raise NotFound(f"no keyspace {name!r}; see `fissile fn state keyspaces`")


async def _users(call: Call, namespace: str) -> _Users:
    """By namespace and keyspace: the limits of each function, or version, that uses it."""
    await call.services.plans.sync()
    plans = call.services.plans.cache.items
    start = f"revisions.{namespace}." if namespace else "revisions."
    users: _Users = defaultdict(dict)
    for plan in (plans[key] for key in sorted(plans) if key.startswith(start)):
        if isinstance(plan, Revision):
            for each in plan.with_update:
                if each.keyspace:
                    users[each.namespace, each.keyspace.name].setdefault(each.name, each.keyspace)
    return users


_ALL = "/v2/keyspaces"
_ONE = f"{_ALL}/{{keyspace}}"
# The key is a parameter, since clients rewrite a path that holds `..` or `//`.
_VALUE = f"{_ONE}/value"

ENDPOINTS = scoped(
    "namespace",
    Endpoint("GET", _ALL, "List keyspaces", index, answer=list[KeyspaceInfo]),
    Endpoint("DELETE", _ONE, "Delete all of a keyspace's keys", purge, status=204),
    Endpoint("GET", f"{_ONE}/keys", "List its keys", keys, Listing, answer=Keys),
    Endpoint("GET", _VALUE, "Read a key", read, Keyed, answer=Value),
    Endpoint("PUT", _VALUE, "Write a key", write, Writing, body=BYTES, answer=Version),
    Endpoint("DELETE", _VALUE, "Delete a key", delete, Changing, status=204),
)
