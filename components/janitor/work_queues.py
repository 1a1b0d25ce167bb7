"""Removes acknowledged messages that a work queue still holds.

nats-server saves an acknowledgement and the removal apart. Killed between the two, version 2.9
keeps the message for ever, and whoever looks at the queue takes it for work that is waiting.
"""

from collections.abc import Mapping
from contextlib import suppress

from fissile.bus.bus import Bus
from fissile.bus.jetstream import Json
from fissile.model.errors import NotFound
from fissile.model.names import topic_matches
from fissile.model.plans import Lane, Plan, Redrive, Source
from fissile.storage.lanes.consumers import first_unsettled
from fissile.storage.runs import inbox


class WorkQueueTrimmer:
    def __init__(self, bus: Bus, plans: Mapping[str, Plan]) -> None:
        self._jetstream = bus.jetstream
        self._plans = plans

    async def sweep(self, streams: Mapping[str, Json]) -> None:
        for name, stream in streams.items():
            if stream["config"]["retention"] == "workqueue" and stream["state"]["messages"]:
                with suppress(NotFound):
                    await self._trim(name)

    async def _trim(self, stream: str) -> None:
        """From the start, up to the first message that is really waiting."""
        while oldest := await self._jetstream.message(stream, {"seq": 1, "next_by_subj": ">"}):
            source = self._source_of(stream, oldest["subject"])
            if source is None:
                return
            consumer = await self._jetstream.call(f"CONSUMER.INFO.{stream}.{source.consumer}")
            if oldest["seq"] >= first_unsettled(consumer):
                return
            await self._jetstream.delete_message(stream, oldest["seq"])

    def _source_of(self, stream: str, subject: str) -> Source | None:
        planned = (it.source for it in self._plans.values() if isinstance(it, Lane | Redrive))
        for source in (inbox.SOURCE, *planned):
            if source.stream == stream and topic_matches(source.subject, subject):
                return source
        return None
