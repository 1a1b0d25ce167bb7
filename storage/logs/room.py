"""Keeps logs from taking the room of events, and one function's from taking all the others'."""

from fissile.bus.jetstream import JetStream
from fissile.bus.layout import LOGS

# A function that keeps writing holds between one and two such parts of the stream.
_PARTS = 16
# No stream is smaller than 2 MiB.
_SMALLEST_PART = (2 << 20) // _PARTS
# Less than this is not worth giving up.
_TRIFLE = 1 << 20


class Shares:
    """Each time that this writer has filled a part for a function, what came before it goes."""

    def __init__(self, jetstream: JetStream) -> None:
        self._jetstream = jetstream
        self._part = 0
        # By subject: the sequence at which its present part began, and the bytes since.
        self._filling: dict[str, tuple[int, int]] = {}

    async def note(self, subject: str, sequence: int, size: int) -> None:
        start, filled = self._filling.get(subject, (sequence, 0))
        self._filling[subject] = start, filled + size
        if filled < _SMALLEST_PART:
            return
        if not self._part:
            self._part = (await self._jetstream.stream(LOGS))["config"]["max_bytes"] // _PARTS
        if 0 < self._part <= filled:
            # An old server takes a purge up to sequence 1 for a purge of everything.
            if start > 1:
                request = {"filter": subject, "seq": start}
                await self._jetstream.call(f"STREAM.PURGE.{LOGS}", request)
            self._filling[subject] = sequence, size


async def give_up_logs(jetstream: JetStream) -> int:
    """For a disk that is short of room. Returns how many bytes the server will free."""
    size: int = (await jetstream.stream(LOGS))["state"]["bytes"]
    if size < _TRIFLE:
        return 0
    await jetstream.call(f"STREAM.PURGE.{LOGS}")
    return size
