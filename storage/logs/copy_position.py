"""How far the logs on the bus have been copied to InfluxDB."""

from fissile.bus.bus import Bus
from fissile.bus.kv import Bucket
from fissile.model.names import token
from fissile.model.record import Record
from fissile.storage.logs.influxdb import InfluxSettings


class _Copied(Record):
    sequence: int


class CopyPosition:
    """Each database has its own, so a new one gets all that the bus still holds."""

    def __init__(self, bus: Bus, settings: InfluxSettings) -> None:
        self._bucket = Bucket("meta", bus.jetstream, bus.reader, bus.writer)
        self._key = f"influxdb.{token(settings.influxdb_url, settings.influxdb_database)}"

    async def next_sequence(self) -> int:
        copied = await self._bucket.get(self._key, _Copied)
        return copied.sequence + 1 if copied else 1

    async def advance(self, sequence: int) -> None:
        await self._bucket.put(self._key, _Copied(sequence=sequence))
