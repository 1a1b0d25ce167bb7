"""One run's journal: a subject whose messages each hold some entries.

A message is stored only if it follows the last one that its writer has read, so two writers
cannot fork a run. Each names the one before it, and the first of its generation.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import NamedTuple

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.kv import EXPECTED
from fissile.bus.reader import Stored
from fissile.model.envelope import Envelope
from fissile.model.errors import Full, NoResponders, NotFound, Unavailable
from fissile.model.run_state import Interpreter, Run, Work
from fissile.model.runs import ENTRIES, End, Entry, RunStarted
from fissile.storage.envelope_store import EnvelopeStore

_LINKS = "Fissile-Journal"
# Up to this many messages, to ask for each is quicker than to make a consumer.
_FEW = 16


class Message(NamedTuple):
    sequence: int
    # From 1 in each generation.
    number: int
    previous: int
    # 0 in the first itself.
    first: int
    # A JSON list of entries.
    body: bytes


class Journal:
    """As far as this process has read it. One task at a time may use it."""

    def __init__(
        self,
        bus: Bus,
        envelopes: EnvelopeStore,
        namespace: str,
        name: str,
        interpret: Callable[[RunStarted], Interpreter] | None = None,
    ) -> None:
        self.namespace = namespace
        self.name = name
        self.subject = f"fissile.journals.{namespace}.{name}"
        self.run: Run | None = None
        # The last message, and the bytes of all of them.
        self.last = Message(0, 0, 0, 0, b"")
        self.size = 0
        # Someone else has been seen to write to it too.
        self.contended = False
        # Gets the body of each message that is read or written.
        self.on_message: Callable[[bytes], None] | None = None
        self._bus = bus
        self._envelopes = envelopes
        self._interpret = interpret

    @property
    def first(self) -> int:
        return self.last.first or self.last.sequence

    def existing(self) -> Run:
        if self.run is None:
            raise NotFound(f"no run {self.name!r}; see `fissile workflow runs list`")
        return self.run

    def forget(self) -> None:
        self.run, self.last, self.size = None, Message(0, 0, 0, 0, b""), 0

    async def read(self) -> list[Message]:
        """Applies what is new, and returns it. A run that began anew is read from there."""
        while (messages := await self._unread()) is None:
            self.forget()
        for count, message in enumerate(messages, 1):
            self.take(message)
            if count % _FEW == 0:
                # A long journal would hold up everything else in this process.
                await asyncio.sleep(0)
        return messages

    def take(self, message: Message) -> None:
        """For the message that follows the last."""
        self.apply(ENTRIES.validate_json(message.body))
        self._reached(message)

    def apply(self, entries: Sequence[Entry]) -> list[Work]:
        """For entries that are not stored yet, `store` or `forget` must follow."""
        work: list[Work] = []
        for entry in entries:
            if isinstance(entry, RunStarted):
                self.run = Run.begin(entry, self._interpret)
                work.append((0, entry))
            else:
                run = self.existing()
                work.append((run.length, entry))
                run.apply(entry)
        return work

    async def store(self, entries: list[Entry]) -> None:
        """Raises Conflict if the journal has gone on. After Unavailable it may be stored or not."""
        last = self.last
        number, first = last.number + 1, self.first
        if isinstance(entries[0], RunStarted):
            number, first = 1, 0
        body = ENTRIES.dump_json(entries, exclude_none=True)
        headers = {EXPECTED: str(last.sequence), _LINKS: f"{number} {last.sequence} {first}"}
        try:
            receipt = await self._envelopes.send(
                layout.JOURNALS, self.subject, Envelope(body, headers)
            )
        except Full as error:
            raise Full(
                f"no room for the history of more runs; shorten a workflow's historyRetention "
                f"({error})"
            ) from error
        except NoResponders as error:
            raise Unavailable("the bus is not available: it is still starting") from error
        self._reached(Message(receipt.sequence, number, last.sequence, first, body))

    async def peek(self) -> tuple[bool, End | None]:
        """Whether the run exists, and its end if it has one, from the last message alone."""
        stored = await self._envelopes.fetch(layout.JOURNALS, {"last_by_subj": self.subject})
        message = await self._message(stored) if stored else None
        return (True, end_in(message)) if message else (False, None)

    async def purge(self, before: int = 0) -> None:
        """The janitor collects the blobs."""
        request = {"filter": self.subject} | ({"seq": before} if before else {})
        await self._bus.jetstream.call(f"STREAM.PURGE.{layout.JOURNALS}", request)

    def _reached(self, message: Message) -> None:
        if self.on_message:
            self.on_message(message.body)
        self.size = len(message.body) + (self.size if message.number > 1 else 0)
        self.last = message._replace(body=b"") if len(message.body) > 1 << 16 else message

    async def _unread(self) -> list[Message] | None:
        """None if the run was deleted or began anew since the last read, or during this one."""
        stored = await self._envelopes.fetch(layout.JOURNALS, {"last_by_subj": self.subject})
        if stored is None:
            return None if self.run else []
        if stored.sequence == self.last.sequence:
            return []
        number, _, first = _links(stored)
        if self.run and (first != self.first or stored.sequence < self.last.sequence):
            return None
        count = number - self.last.number
        if count > _FEW:
            found = await self._scan(self.last.sequence + 1 if self.run else first, stored.sequence)
        else:
            found = await self._walk_back(stored, count)
        messages = [message for each in found if (message := await self._message(each))]
        if len(messages) == count:
            return messages
        now = await self._envelopes.fetch(layout.JOURNALS, {"last_by_subj": self.subject})
        if now is None or _links(now)[2] != first:
            return None
        raise Unavailable(f"a part of the journal of run {self.name!r} cannot be read")

    async def _walk_back(self, newest: Stored, count: int) -> list[Stored]:
        found = [newest]
        while len(found) < count:
            earlier = await self._envelopes.fetch(layout.JOURNALS, {"seq": _links(found[-1])[1]})
            if earlier is None:
                break
            found.append(earlier)
        return found[::-1]

    async def _scan(self, start: int, end: int) -> list[Stored]:
        found: list[Stored] = []
        async with aclosing(self._bus.reader.scan(layout.JOURNALS, self.subject, start)) as scan:
            async for stored in scan:
                found.append(stored)
                if stored.sequence >= end:
                    break
        return found

    async def _message(self, stored: Stored) -> Message | None:
        try:
            body = stored.data or await self._envelopes.body(self._envelopes.unpack(stored))
        except NotFound:
            return None
        return Message(stored.sequence, *_links(stored), body)


def end_in(message: Message) -> End | None:
    last = ENTRIES.validate_json(message.body)[-1]
    return last if isinstance(last, End) else None


def _links(stored: Stored) -> tuple[int, int, int]:
    number, previous, first = map(int, stored.headers[_LINKS].split())
    return number, previous, first
