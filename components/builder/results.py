"""Results of recent builds, by everything that went into them."""

import hashlib

import orjson

from fissile.bus.bus import Bus
from fissile.bus.kv import Bucket
from fissile.model.record import Record
from fissile.storage.archives import Archives


class Result(Record):
    digest: str
    log: str
    # For a dependency layer: the source's paths that were installed, and whether as editable.
    local: dict[str, bool] = {}
    # For a dependency layer: the names that can be imported from it.
    modules: tuple[str, ...] = ()


def results_bucket(bus: Bus) -> Bucket:
    return Bucket("builds", bus.jetstream, bus.reader, bus.writer)


def result_key(namespace: str, inputs: object) -> str:
    """Namespaces share no results, as a log may show what its builder was given."""
    digest = hashlib.sha256(orjson.dumps(inputs, option=orjson.OPT_SORT_KEYS)).hexdigest()
    return f"{namespace}.{digest}"


class Results:
    def __init__(self, bus: Bus, archives: Archives) -> None:
        self._bucket = results_bucket(bus)
        self._archives = archives

    async def find(self, key: str) -> Result | None:
        result = await self._bucket.get(key, Result)
        if result is None or not await self._archives.touch(result.digest):
            return None
        await self.keep(key, result)
        return result

    async def keep(self, key: str, result: Result) -> None:
        """For the bucket's lifetime, counted from now."""
        await self._bucket.put(key, result)
