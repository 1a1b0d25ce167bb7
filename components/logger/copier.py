"""Copies logs from the bus to InfluxDB. While that is down, they wait on the bus."""

import asyncio
import logging
from contextlib import aclosing, suppress

from fissile.bus.bus import Bus
from fissile.bus.layout import LOGS
from fissile.bus.reader import Stored
from fissile.model.errors import FissileError, Invalid
from fissile.service.backoff import Backoff
from fissile.service.tasks import persist, together
from fissile.storage.logs.copy_position import CopyPosition
from fissile.storage.logs.influxdb import InfluxDB, InfluxSettings
from fissile.storage.logs.lines import Line, Selection, unpack

log = logging.getLogger(__name__)

_BATCHES_AT_ONCE = 32


class Copier:
    """One logger copies at a time. Two would do no harm, since InfluxDB keeps a line once."""

    def __init__(self, bus: Bus, influxdb: InfluxDB, settings: InfluxSettings) -> None:
        self._bus = bus
        self._influxdb = influxdb
        self._position = CopyPosition(bus, settings)
        self._lease = bus.lease("influxdb")
        self._lease_changed = asyncio.Event()

    async def run(self) -> None:
        lease = self._lease.keep(self._lease_changed.set)
        await together({"logger.lease": lease, "logger.terms": self._serve_terms()})

    async def _serve_terms(self) -> None:
        while True:
            await self._lease.acquired.wait()
            self._lease_changed.clear()
            batches: asyncio.Queue[Stored] = asyncio.Queue(_BATCHES_AT_ONCE)
            await together(
                {
                    "logger.read": self._read(batches),
                    "logger.write": self._write(batches),
                    "logger.term": self._await_change(),
                }
            )

    async def _await_change(self) -> None:
        await self._lease_changed.wait()

    async def _read(self, batches: asyncio.Queue[Stored]) -> None:
        start = await persist(self._position.next_sequence)
        async with aclosing(self._bus.reader.follow(LOGS, Selection().subject, start)) as stored:
            async for batch in stored:
                if batch:
                    await batches.put(batch)

    async def _write(self, batches: asyncio.Queue[Stored]) -> None:
        while True:
            taken = [await batches.get()]
            taken += [batches.get_nowait() for _ in range(batches.qsize())]
            await self._retry_write([line for batch in taken for line in unpack(batch)])
            with suppress(FissileError):
                await self._position.advance(taken[-1].sequence)

    async def _retry_write(self, lines: list[Line]) -> None:
        backoff = Backoff()
        while True:
            try:
                await self._influxdb.write(lines)
            except Invalid as error:
                # It has stored the lines that it could.
                log.warning("some lines are left out of InfluxDB: %s", error)
            except FissileError as error:
                if not backoff.failures:
                    log.warning("logs wait on the bus: %s", error)
                await backoff.sleep()
                continue
            if backoff.failures:
                log.info("InfluxDB takes logs again")
            return
