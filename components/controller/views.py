"""Local copies of buckets, which can be brought up to date before a decision."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar

from fissile.bus.bus import Bus
from fissile.bus.jetstream import TIMEOUT
from fissile.bus.kv import Bucket, WatchCache
from fissile.model.errors import Unavailable
from fissile.model.instances import Instance
from fissile.model.plans import DISK_PRESSURE_KEY, DiskPressure, Lane, Plan, Revision, decode_plan
from fissile.model.schemas.topics import TopicSchemas

T = TypeVar("T")


class View(Generic[T]):
    def __init__(
        self, bucket: Bucket, decode: Callable[[str, bytes], T | None], *, packed: bool = False
    ) -> None:
        self.bucket = bucket
        # Each is called with the key, the old value and the new one, and must not block.
        self.listeners: list[Callable[[str, T | None, T | None], None]] = []
        self.cache = WatchCache(bucket, ">", decode, self._changed, packed=packed)

    async def sync(self) -> None:
        """Returns once every write that was confirmed before the call is here, whoever made it."""
        version = await self.bucket.last_version()
        try:
            async with asyncio.timeout(TIMEOUT):
                await self.cache.reach(version)
        except TimeoutError:
            raise Unavailable("the bus is not available: its state is still being read") from None

    def _changed(self, key: str, old: T | None, new: T | None) -> None:
        for listener in self.listeners:
            listener(key, old, new)


class PlansView(View[Plan]):
    def __init__(self, bus: Bus) -> None:
        super().__init__(bus.plans, decode_plan, packed=True)
        self._lanes: defaultdict[tuple[str, str, str], dict[str, Lane]] = defaultdict(dict)
        # By key, so that a list of functions decodes no revision.
        self.revision_ids: dict[str, str] = {}
        self.schemas = TopicSchemas()
        self.listeners.append(self._index)

    @property
    def disk_pressure(self) -> DiskPressure | None:
        found = self.cache.items.get(DISK_PRESSURE_KEY)
        return found if isinstance(found, DiskPressure) else None

    def route_keys(self) -> list[str]:
        return [key for key in self.cache.items if key.startswith("routes.")]

    def lanes(self, kind: str, namespace: str, trigger: str) -> list[Lane]:
        return list(self._lanes.get((kind, namespace, trigger), {}).values())

    def lane_owners(self) -> list[tuple[str, str, str]]:
        return list(self._lanes)

    def _index(self, key: str, old: Plan | None, new: Plan | None) -> None:
        self.schemas.note(old, new)
        self.revision_ids.pop(key, None)
        if isinstance(new, Revision):
            self.revision_ids[key] = new.id
        if isinstance(new, Lane):
            self._lanes[new.kind, new.namespace, new.trigger][key] = new
        elif isinstance(old, Lane):
            owner = (old.kind, old.namespace, old.trigger)
            del self._lanes[owner][key]
            if not self._lanes[owner]:
                del self._lanes[owner]


class InstancesView(View[Instance]):
    def __init__(self, bus: Bus) -> None:
        super().__init__(bus.instances, lambda _, data: Instance.model_validate_json(data))
        self._by_function: defaultdict[tuple[str, str], dict[str, Instance]] = defaultdict(dict)
        self.listeners.append(self._index)

    def of_function(self, namespace: str, name: str) -> list[Instance]:
        return list(self._by_function.get((namespace, name), {}).values())

    def _index(self, key: str, old: Instance | None, new: Instance | None) -> None:
        if old:
            owner = (old.namespace, old.function)
            del self._by_function[owner][key]
            if not self._by_function[owner]:
                del self._by_function[owner]
        if new:
            self._by_function[new.namespace, new.function][key] = new
