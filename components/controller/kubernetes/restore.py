"""Writes the resources of a bus that was restored from a backup into the cluster, once."""

import asyncio
import logging
from contextlib import suppress
from itertools import groupby

from fissile.bus.bus import Bus
from fissile.bus.kv import Bucket
from fissile.components.controller.catalog import Index
from fissile.components.controller.kubernetes.cluster import Cluster
from fissile.components.controller.kubernetes.translation import is_configuration, split_key
from fissile.kube.kinds import Object
from fissile.model.errors import Conflict, Forbidden, Invalid, NotFound
from fissile.model.record import Record
from fissile.model.resources.base import Resource
from fissile.model.resources.kinds import KINDS
from fissile.service.tasks import persist

log = logging.getLogger(__name__)

_DONE = "restore"
_UIDS = "restored-uids."
_AT_ONCE = 16


class _Done(Record):
    id: str


class _Uid(Record):
    """Under an object's UID: that of its resource, to which positions and pending events belong."""

    on_bus: str


class Restore:
    def __init__(self, bus: Bus, catalog: Index, cluster: Cluster) -> None:
        self._meta = Bucket("meta", bus.jetstream, bus.reader, bus.writer)
        self._catalog = catalog
        self._cluster = cluster

    async def run(self, restore_id: str) -> None:
        """Before the intake starts, which would delete each resource that has no object.

        It can be repeated after a crash, and by two controllers at once.
        """
        done = await persist(lambda: self._meta.get(_DONE, _Done))
        if restore_id and done != _Done(id=restore_id):
            await self._write_all()
            await persist(lambda: self._meta.put(_DONE, _Done(id=restore_id)))
        uids = await persist(lambda: self._meta.load(f"{_UIDS}>", _Uid))
        self._cluster.restored_uids = {k.removeprefix(_UIDS): it.on_bus for k, it in uids.items()}

    async def _write_all(self) -> None:
        def rank(key: str) -> int:
            return KINDS.index(split_key(key)[0])

        keys = sorted(self._catalog.items, key=rank)
        created = 0
        for _, group in groupby(keys, rank):
            of_one_kind = list(group)
            for first in range(0, len(of_one_kind), _AT_ONCE):
                batch = of_one_kind[first : first + _AT_ONCE]
                created += sum(await asyncio.gather(*map(self._write, batch)))
        log.info("the restored bus has %d resources; the cluster lacked %d", len(keys), created)

    async def _write(self, key: str) -> bool:
        """Whether it had to be created. An object that exists stays as it is."""
        if (resource := self._catalog.items.get(key)) is None:
            return False
        try:
            self._cluster.check_served(resource.namespace)
            found, created = await persist(lambda: self._find_or_create(resource))
        except (Forbidden, Invalid, NotFound) as error:
            raise Invalid(
                f"cannot restore {resource.noun} {resource.name!r} of namespace "
                f"{resource.namespace!r}: {error}. To give up what the cluster still lacks, "
                "delete the configmap `restored` and this pod"
            ) from None
        if not is_configuration(key):
            uid, name = resource.metadata.uid, _UIDS + found["metadata"]["uid"]
            await persist(lambda: self._meta.put(name, _Uid(on_bus=uid)))
        return created

    async def _find_or_create(self, resource: Resource) -> tuple[Object, bool]:
        while True:
            if found := await self._cluster.fetch(resource.key):
                return found, False
            with suppress(Conflict):
                return await self._cluster.write(resource, None), True
