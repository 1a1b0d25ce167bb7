"""Deletes the blobs that no message refers to, and keeps room in their store."""

import asyncio
import itertools
from collections import defaultdict
from contextlib import aclosing, suppress

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.components.janitor.grace import GracePeriod
from fissile.model.envelope import LARGEST_EVENT
from fissile.model.errors import NotFound
from fissile.storage.blobs import Blob, Owner
from fissile.storage.topics import STREAM_PREFIX, Topics, topics_among

# The most messages that one round looks up in each stream, to see if they are gone.
_MOST_LOOKUPS = 100


class BlobCollector:
    def __init__(self, bus: Bus, topics: Topics, grace: float) -> None:
        self._bus = bus
        self._topics = topics
        self._envelopes = topics.envelopes
        self._store = topics.envelopes.blobs
        # The one that has gone longest without a check comes first.
        self._blobs: dict[str, Blob] = {}
        self._position = 0
        # The store's last sequence when its entries were last read.
        self._read_at = 0
        # By blob: its stream's `_removals` when its message was last seen.
        self._seen_at: dict[str, object] = {}
        self._unassigned: GracePeriod[str] = GracePeriod(grace)
        self._unfinished: GracePeriod[str] = GracePeriod(grace)
        self._busy = asyncio.Lock()

    async def collect(self, listed: dict[str, Json] | None = None) -> None:
        """Topics are looked at only when `listed` brings their streams, for they can be many."""
        async with self._busy:
            store = await self._bus.jetstream.stream(layout.BLOBS)
            if (last := store["state"]["last_seq"]) != self._read_at:
                await self._read_entries(last)
            if not await self._collect_unreferenced(listed):
                await self._keep_room(store)

    async def collect_trimmed(self) -> None:
        """For when topics have just been trimmed."""
        await self.collect(await self._topic_streams())

    async def collect_abandoned(self) -> None:
        """What writers left when they were interrupted."""
        async with self._busy:
            await self._collect_abandoned()

    async def _collect_abandoned(self) -> None:
        uploads = await self._store.uploads()
        await self._read_entries(await self._bus.jetstream.last_sequence(layout.BLOBS))
        finished = {blob.upload for blob in self._blobs.values()}
        for upload in self._unfinished.overdue(uploads - finished):
            await self._store.delete_upload(upload)
        waiting = (b.name for b in self._blobs.values() if b.owner and b.owner.sequence is None)
        for name in self._unassigned.overdue(waiting):
            await self._assign_or_delete(self._blobs[name])

    async def _read_entries(self, last: int) -> None:
        if last < self._position:
            self._position = 0
        # A replica that lags ends a scan early, so only an entry that was read moves the position.
        async for blob in self._store.written(self._position + 1):
            self._blobs[blob.name] = blob
            if blob.owner is None:
                await self._discard(blob)
            self._position = blob.sequence
        self._read_at = last

    async def _collect_unreferenced(self, listed: dict[str, Json] | None) -> bool:
        before = len(self._blobs)
        for stream, owned in self._by_stream().items():
            if not stream.startswith(STREAM_PREFIX):
                found = None
                # A bridge's streams go with their trigger.
                with suppress(NotFound):
                    found = await self._bus.jetstream.stream(stream)
                await self._check(found, owned)
            elif listed is not None:
                await self._check(listed.get(stream), owned)
        return len(self._blobs) < before

    async def _check(self, stream: Json | None, owned: list[tuple[Blob, int]]) -> None:
        first = stream["state"]["first_seq"] if stream else float("inf")
        removals = _removals(stream) if stream else None
        trimmed = [each for each in owned if each[1] < first]
        candidates = (
            e for e in owned if e[1] >= first and self._seen_at.get(e[0].name) != removals
        )
        for blob, sequence in [*trimmed, *itertools.islice(candidates, _MOST_LOOKUPS)]:
            assert blob.owner is not None
            # The stream's state may be out of date, so only the message's absence is proof.
            message = await self._envelopes.fetch(blob.owner.stream, {"seq": sequence})
            if message and self._envelopes.unpack(message).blob == blob.name:
                self._seen_at[blob.name] = removals
                self._blobs[blob.name] = self._blobs.pop(blob.name)
            else:
                await self._discard(blob)

    async def _keep_room(self, store: Json) -> None:
        size, used = store["config"]["max_bytes"], store["state"]["bytes"]
        lacking = used + max(size // 5, min(LARGEST_EVENT, size // 2)) - size
        if size <= 0 or lacking <= 0:
            return
        # Other publishers trim too, and then the blobs are free already.
        if await self._collect_unreferenced(await self._topic_streams()):
            return
        held: set[str] = set()
        for blob in sorted(self._blobs.values(), key=lambda blob: blob.sequence):
            owner = blob.owner
            if lacking <= 0:
                break
            if owner is None or owner.sequence is None or owner.stream in held:
                continue
            if await self._trim_through(owner.stream, owner.sequence):
                lacking -= blob.size
            else:
                held.add(owner.stream)
        await self._collect_unreferenced(await self._topic_streams())

    async def _trim_through(self, stream: str, sequence: int) -> bool:
        """Whether the message is gone. Only a topic keeps messages that are settled."""
        with suppress(NotFound):
            for topic in topics_among([await self._bus.jetstream.stream(stream)]):
                await self._topics.trim(topic, sequence + 1)
                return (await self._topics.info(topic.name)).first_sequence > sequence
        return False

    async def _topic_streams(self) -> dict[str, Json]:
        found = {}
        for name in list(self._by_stream()):
            with suppress(NotFound):
                found[name] = await self._bus.jetstream.stream(name)
        return found

    async def _assign_or_delete(self, blob: Blob) -> None:
        assert blob.owner is not None
        sequence = await self._find_message(blob.name, blob.owner)
        if sequence is None:
            await self._discard(blob)
        else:
            owner = blob.owner.model_copy(update={"sequence": sequence})
            with suppress(NotFound):
                await self._store.assign(blob.name, owner)
            # It is read again, with its sequence, unless someone has deleted it.
            del self._blobs[blob.name]

    async def _find_message(self, name: str, owner: Owner) -> int | None:
        if owner.stream.startswith(STREAM_PREFIX):
            messages = self._bus.reader.scan(
                owner.stream, owner.subject, owner.after + 1, headers_only=True
            )
            with suppress(NotFound):
                async with aclosing(messages):
                    async for message in messages:
                        if self._envelopes.unpack(message).blob == name:
                            return message.sequence
            return None
        # A work queue takes no second reader. Its subjects hold few messages each.
        selector = {"seq": owner.after + 1, "next_by_subj": owner.subject}
        while found := await self._envelopes.fetch(owner.stream, selector):
            if self._envelopes.unpack(found).blob == name:
                return found.sequence
            selector["seq"] = found.sequence + 1
        return None

    def _by_stream(self) -> dict[str, list[tuple[Blob, int]]]:
        owned = defaultdict(list)
        for blob in self._blobs.values():
            if blob.owner and blob.owner.sequence is not None:
                owned[blob.owner.stream].append((blob, blob.owner.sequence))
        return owned

    async def _discard(self, blob: Blob) -> None:
        await self._store.discard(blob)
        self._blobs.pop(blob.name, None)
        self._seen_at.pop(blob.name, None)


def _removals(stream: Json) -> object:
    """Changes when a message above the stream's first may have gone."""
    state = stream["state"]
    span = state["last_seq"] - state["first_seq"] + 1
    has_gaps = state["messages"] < span
    return stream["created"], state["last_seq"] - state["messages"] if has_gaps else 0
