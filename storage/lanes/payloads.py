"""A record and a payload of any size, stored as one message. Reading the record is always cheap."""

from typing import Generic, TypeVar

from fissile.bus.reader import Stored
from fissile.bus.writer import Receipt
from fissile.model.envelope import Envelope
from fissile.model.record import Record
from fissile.storage.envelope_store import EnvelopeStore

R = TypeVar("R", bound=Record)

_LARGEST_INLINE = 128 << 10


class RecordWithPayload(Generic[R]):
    """The body is the record's JSON, a newline, and the payload unless that is in a blob."""

    def __init__(self, envelopes: EnvelopeStore, stored: Stored, model: type[R]) -> None:
        self._envelopes = envelopes
        self._envelope = envelopes.unpack(stored)
        head, _, self._inline = stored.data.partition(b"\n")
        self.record = model.model_validate_json(head)
        self.sequence = stored.sequence

    @property
    def blob(self) -> str:
        return self._envelope.blob

    async def payload(self) -> bytes:
        return await self._envelopes.blobs.get(self.blob) if self.blob else self._inline


async def send_with_payload(
    envelopes: EnvelopeStore,
    stream: str,
    subject: str,
    message_id: str,
    record: Record,
    payload: bytes,
) -> Receipt:
    head = record.model_dump_json().encode() + b"\n"
    if len(payload) <= _LARGEST_INLINE:
        return await envelopes.send(stream, subject, Envelope(head + payload, id=message_id))
    return await envelopes.send_with_blob(stream, subject, Envelope(head, id=message_id), payload)
