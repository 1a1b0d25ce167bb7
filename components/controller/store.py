"""The one way in which resources are read and written."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from pydantic import BaseModel

from fissile.bus.bus import Bus
from fissile.components.controller.catalog import Index
from fissile.components.controller.listings import Listings
from fissile.components.controller.views import View
from fissile.model.errors import Conflict, NotFound, TooLarge
from fissile.model.resources.base import Metadata, Resource, Status
from fissile.model.resources.kinds import BY_PLURAL

R = TypeVar("R", bound=Resource)

# What a status may add to a resource later, a build's log above all.
_ROOM_FOR_STATUS = 128 << 10
_ROOM_FOR_HEADERS = 1 << 10


def _decode(key: str, data: bytes) -> Resource | None:
    kind = BY_PLURAL.get(key.partition(".")[0])
    return kind.model_validate_json(data) if kind else None


def not_found(kind: type[Resource], namespace: str, name: str) -> NotFound:
    return NotFound(f"{kind.noun} {name!r} not found in namespace {namespace!r}")


def next_version(metadata: Metadata | None, now: datetime) -> str:
    """From the clock, so that an object that is deleted and made again repeats none."""
    last = int(metadata.resource_version or 0) if metadata else 0
    return str(max(int(now.timestamp() * 1e6), last + 1))


class Store(View[Resource]):
    def __init__(self, bus: Bus, on_kubernetes: bool = False) -> None:
        super().__init__(bus.resources, _decode, packed=True)
        self.catalog = Index(self.cache.items, on_kubernetes)
        # Held through a request's writes, so that no plan is made from half of them.
        self.lock = asyncio.Lock()
        self._connection = bus.connection
        self.listings = Listings()
        self.listeners += (self.catalog.note, self.listings.note)

    async def read(self, kind: type[R], namespace: str, name: str) -> R:
        await self.sync()
        if found := self.catalog.get(kind, namespace, name):
            return found
        raise not_found(kind, namespace, name)

    @property
    def largest_record(self) -> int:
        return self._connection.max_payload - _ROOM_FOR_HEADERS

    def check_size(self, resource: Resource, plan: BaseModel | None) -> None:
        records = filter(None, (resource, plan))
        size = max(len(it.model_dump_json(exclude_none=True).encode()) for it in records)
        most = self._connection.max_payload - _ROOM_FOR_STATUS
        if size > most:
            raise TooLarge(
                f"{resource.noun} {resource.name!r} takes {size} bytes as JSON, and the bus "
                f"stores {most}; split it, or raise nats-server's max_payload"
            )

    async def replace(self, old: Resource | None, new: Resource | None) -> None:
        """None stands for absent. Raises Conflict if what is stored is no longer `old`.

        Conditions that were stored meanwhile are no conflict, and stay.
        """
        subject = new or old
        assert subject is not None

        def edit(stored: Resource | None) -> Resource | None:
            if stored == old:
                return new
            if stored is None or old is None or _with_conditions_of(old, stored) != old:
                raise Conflict(f"{subject.noun} {subject.name!r} changed meanwhile; try again")
            return new and _with_conditions_of(stored, new)

        await self.bucket.change(subject.key, type(subject), edit)

    async def set_status(self, old: Resource, new: Resource) -> bool:
        """Whether it was stored, which it is only over exactly `old`."""
        edited = await self.amend(
            type(old), old.namespace, old.name, lambda stored: new if stored == old else stored
        )
        return edited == new

    async def amend(
        self, kind: type[R], namespace: str, name: str, edit: Callable[[R], R]
    ) -> R | None:
        """Edits the latest value, if there is one. The resource's version stays."""
        key = kind.key_for(namespace, name)
        return await self.bucket.change(key, kind, lambda old: edit(old) if old else None)


def _with_conditions_of(donor: Resource, resource: Resource) -> Resource:
    given, status = getattr(donor, "status", None), getattr(resource, "status", None)
    if not isinstance(given, Status) or not isinstance(status, Status):
        return resource
    seen = {"conditions": given.conditions, "observed_generation": given.observed_generation}
    return resource.model_copy(update={"status": status.model_copy(update=seen)})
