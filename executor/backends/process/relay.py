"""Takes what instances on this machine print to their functions' logs on the bus."""

import asyncio
import time

from fissile.bus.bus import Bus
from fissile.model.instances import Instance
from fissile.service.tasks import persist
from fissile.storage.logs.lines import Origin
from fissile.storage.logs.shipper import Shipper
from fissile.storage.logs.transcript import PARTIAL_LINE_WAIT, Transcript


class OutputRelay:
    def __init__(self, bus: Bus) -> None:
        self.shipper = Shipper(bus)
        self._bus = bus
        self._transcripts: dict[str, Transcript] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def recall(self) -> None:
        """Learns whose the instances of an earlier executor are, even those that ended since."""
        records = await persist(lambda: self._bus.instances.load(">", Instance))
        for it in records.values():
            if it.function:
                self.begin(Origin(it.namespace, it.function, it.version, it.id))

    def begin(self, origin: Origin) -> None:
        self._transcripts[origin.instance] = Transcript(origin)

    def take(self, workload: str, data: bytes, time_ns: int) -> None:
        # What a generic instance prints is no function's, and stays in its file.
        if transcript := self._transcripts.get(workload):
            self.shipper.add(transcript.add(data, time_ns))
            self._mind(transcript)

    def end(self, workload: str) -> None:
        if transcript := self._transcripts.pop(workload, None):
            self.shipper.add(transcript.give_up())

    def _mind(self, transcript: Transcript) -> None:
        if transcript.splitter.waiting and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(
                PARTIAL_LINE_WAIT, self._end_stale_lines
            )

    def _end_stale_lines(self) -> None:
        self._timer = None
        for transcript in self._transcripts.values():
            if transcript.splitter.waiting:
                self.shipper.add(transcript.give_up(time.time() - PARTIAL_LINE_WAIT))
                self._mind(transcript)
