"""Declares lanes, with the durable consumers behind them, and says how far they have come."""

import sys
from contextlib import suppress
from datetime import datetime

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.jetstream import SECOND, Json
from fissile.model.errors import Invalid, NotFound
from fissile.model.plans import Lane, Redrive, Source
from fissile.model.record import Record
from fissile.storage.lanes.parked import ParkedEvents
from fissile.storage.schedule import Schedule

# An event whose router has been silent this long goes to another.
ACK_WAIT = 5.0
# How many events of a lane may wait for a retry, or for their time, before fresh ones are held up.
MOST_UNSETTLED = 100_000

CONSUMER_PREFIX = "lane-"
# The kind of a debounced event in the store of due times. Its group is the id of its lane.
DEBOUNCED = "debounce"


def first_unsettled(consumer: Json) -> int:
    """No message below this sequence is still owed to the consumer."""
    if consumer["num_ack_pending"]:
        settled = consumer["ack_floor"]["stream_seq"]
    else:
        settled = consumer["delivered"]["stream_seq"]
    return int(max(settled + 1, consumer["config"].get("opt_start_seq", 1)))


def consumer_name(lane_id: str, replays: int = 0) -> str:
    return f"{CONSUMER_PREFIX}{lane_id}-{replays}"


def redrive_consumer(lane_id: str) -> str:
    return f"{CONSUMER_PREFIX}{lane_id}-redrive"


def state_file(source: Source) -> str:
    """Where nats-server keeps a consumer's position, below the folder of its account."""
    return f"streams/{source.stream}/obs/{source.consumer}/o.dat"


class Progress(Record):
    # Events that have no outcome yet, whether started or not.
    backlog: int = 0
    # Those of them that a router has taken, or that wait for a retry.
    started: int = 0
    # Those that are parked behind their keys, and those that wait for their keys to be quiet.
    parked: int = 0
    debounced: int = 0
    first_unsettled: int = 1
    # The first event that no router has taken, if there is one.
    first_untaken: int | None = None
    # Unix time of the last delivery to a router.
    last_taken: float = 0
    # The bus has no consumer for the lane, so every stored event counts as backlog.
    consumer_missing: bool = False


class ConsumerDamaged(Invalid):
    """nats-server cannot read the consumer's state, and will neither replace nor delete it."""


class Lanes:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._jetstream = bus.jetstream

    async def declare(self, lane: Lane) -> None:
        """Once this returns, the lane's events are kept for it and routers take it up."""
        old = await self._bus.plans.get(lane.key, Lane)
        await self.ensure_consumer(lane.source)
        if old != lane:
            await self._bus.plans.put(lane.key, lane)
        if old and old.source.consumer != lane.source.consumer:
            await self._delete_consumer(old.source)

    async def remove(self, lane: Lane) -> None:
        """Drops the lane with its backlog. Its dead letters stay."""
        redrive = redrive_of(lane)
        if await self._bus.plans.get(redrive.key, Redrive):
            await Schedule(self._bus).clear(DEBOUNCED, lane.id)
            await self._bus.plans.delete(redrive.key)
            await self._delete_consumer(redrive.source)
        await self._bus.plans.delete(lane.key)
        await self._delete_consumer(lane.source)

    async def open_redrive(self, lane: Lane) -> Source:
        redrive = redrive_of(lane)
        await self.ensure_consumer(redrive.source)
        await self._bus.plans.change(redrive.key, Redrive, lambda _: redrive)
        return redrive.source

    async def of_trigger(self, kind: str, namespace: str, trigger: str) -> list[Lane]:
        """Each argument may be `*`."""
        pattern = f"lanes.{kind}.{namespace}.{trigger}.*"
        return list((await self._bus.plans.load(pattern, Lane)).values())

    async def progress(self, lane: Lane) -> Progress:
        """It looks in the order in which events move, so one may count twice, but never not."""
        main = await self._info(lane.source)
        events, second = ParkedEvents(self._bus, lane.source.consumer), redrive_of(lane).source
        parked, debounced = await events.count(), 0
        floor = await events.floor() if parked else None
        if returned := await self._info(second):
            debounced = await Schedule(self._bus).count(DEBOUNCED, lane.id)
            returned = await self._info(second)
            parked += await ParkedEvents(self._bus, second.consumer).count()
        found = [info for info in (main, returned) if info]
        started = sum(info["num_ack_pending"] for info in found)
        backlog = started + parked + debounced + sum(info["num_pending"] for info in found)
        if main is None:
            return Progress(
                backlog=backlog + await self._stored(lane.source),
                started=started,
                first_unsettled=lane.source.start,
                consumer_missing=True,
            )
        delivered = main["delivered"]
        last_taken = delivered.get("last_active") or main["created"]
        return Progress(
            backlog=backlog,
            started=started,
            parked=parked,
            debounced=debounced,
            first_unsettled=min(first_unsettled(main), floor or sys.maxsize),
            first_untaken=delivered["stream_seq"] + 1 if main["num_pending"] else None,
            last_taken=datetime.fromisoformat(last_taken).timestamp(),
        )

    async def holds_events(self, lane: Lane) -> bool:
        """For a lane that alone reads its subject, also while it has no consumer."""
        selector = {"seq": 1, "next_by_subj": lane.source.subject}
        stored = await self._jetstream.message(lane.source.stream, selector)
        return bool(stored or (await self.progress(lane)).backlog)

    async def _stored(self, source: Source) -> int:
        """How many events a new consumer would get, at most."""
        with suppress(NotFound):
            request = {"subjects_filter": source.subject}
            state = (await self._jetstream.call(f"STREAM.INFO.{source.stream}", request))["state"]
            count = sum((state.get("subjects") or {}).values())
            return int(max(0, min(count, state["last_seq"] - source.start + 1)))
        return 0

    async def ensure_consumer(self, source: Source) -> None:
        if await self._info(source):
            return
        config: Json = {
            "durable_name": source.consumer,
            # Without a filter, a purge makes an old server forget what is unacknowledged.
            "filter_subject": source.subject,
            "ack_policy": "explicit",
            "ack_wait": int(ACK_WAIT * SECOND),
            "max_deliver": -1,
            "max_ack_pending": MOST_UNSETTLED,
            "deliver_policy": "all",
        }
        # A start beyond the end was meant for an earlier stream of this name.
        if 1 < source.start <= await self._jetstream.last_sequence(source.stream) + 1:
            config |= {"deliver_policy": "by_start_sequence", "opt_start_seq": source.start}
        try:
            await self._jetstream.call(
                f"CONSUMER.DURABLE.CREATE.{source.stream}.{source.consumer}",
                {"stream_name": source.stream, "config": config},
            )
        except Invalid as error:
            if "error creating store" not in str(error):
                raise
            raise ConsumerDamaged(
                f"nats-server cannot read the consumer's state; delete {state_file(source)} in its "
                "store, and the stored events are delivered again"
            ) from error

    async def _info(self, source: Source) -> Json | None:
        try:
            return await self._jetstream.call(f"CONSUMER.INFO.{source.stream}.{source.consumer}")
        except NotFound:
            return None

    async def _delete_consumer(self, source: Source) -> None:
        with suppress(NotFound):
            await self._jetstream.call(f"CONSUMER.DELETE.{source.stream}.{source.consumer}")
            if not source.stream.startswith("topic-"):
                # Nobody else reads this subject.
                await self._jetstream.call(
                    f"STREAM.PURGE.{source.stream}", {"filter": source.subject}
                )
        await ParkedEvents(self._bus, source.consumer).remove()


def redrive_of(lane: Lane) -> Redrive:
    source = Source(
        stream=layout.WORK,
        subject=f"fissile.work.redrive.{lane.namespace}.{lane.id}",
        consumer=redrive_consumer(lane.id),
    )
    return Redrive(lane=lane.id, source=source)
