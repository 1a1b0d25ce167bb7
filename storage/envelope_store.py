"""Stores envelopes of any size in a stream, and gets their bodies back."""

import time
from contextlib import suppress
from dataclasses import replace

from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.bus.reader import Stored, stored_from
from fissile.bus.writer import LARGEST_HEADERS, Receipt
from fissile.model.envelope import LARGEST_EVENT, Envelope
from fissile.model.errors import FissileError, TooLarge, Unavailable
from fissile.storage.blobs import Blobs, Owner

# Well within the time after which the janitor takes a blob without a message for abandoned.
_LONGEST_UPLOAD = 120


class EnvelopeStore:
    def __init__(self, bus: Bus) -> None:
        self.blobs = Blobs(bus)
        self._bus = bus

    @property
    def largest_inline(self) -> int:
        return min(self._bus.connection.max_payload, 1 << 20) - LARGEST_HEADERS

    async def send(self, stream: str, subject: str, envelope: Envelope) -> Receipt:
        if len(envelope.body) <= self.largest_inline:
            return await self._store(subject, envelope)
        return await self.send_with_blob(
            stream, subject, replace(envelope, body=b""), envelope.body
        )

    async def send_with_blob(
        self, stream: str, subject: str, envelope: Envelope, content: bytes
    ) -> Receipt:
        if len(content) > LARGEST_EVENT:
            raise TooLarge(f"an event holds at most {LARGEST_EVENT >> 20} MiB")
        after = await self._bus.jetstream.last_sequence(stream)
        owner = Owner(stream=stream, subject=subject, after=after)
        started = time.time()
        blob = await self.blobs.put(content, owner)
        if time.time() - started > _LONGEST_UPLOAD:
            raise Unavailable("the bus is not available: it took too long over a large event")
        try:
            receipt = await self._store(subject, replace(envelope, blob=blob, size=len(content)))
        except Unavailable:
            # The message may be stored all the same. The janitor finds out.
            raise
        except FissileError:
            await self.blobs.delete(blob)
            raise
        with suppress(FissileError):
            if receipt.duplicate:
                await self.blobs.delete(blob)
            else:
                await self.blobs.assign(
                    blob, owner.model_copy(update={"sequence": receipt.sequence})
                )
        return receipt

    def unpack(self, stored: Stored) -> Envelope:
        return Envelope.unpack(stored.subject, stored.headers, stored.data, self._bus.signer)

    async def body(self, envelope: Envelope) -> bytes:
        return await self.blobs.get(envelope.blob) if envelope.blob else envelope.body

    async def fetch(self, stream: str, selector: Json) -> Stored | None:
        """One message, by `seq` or by `last_by_subj`."""
        message = await self._bus.jetstream.message(stream, selector)
        return stored_from(message) if message else None

    async def _store(self, subject: str, envelope: Envelope) -> Receipt:
        headers = envelope.pack(subject, self._bus.signer)
        return await self._bus.writer.stored(subject, headers, envelope.body)
