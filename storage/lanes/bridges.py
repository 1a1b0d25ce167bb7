"""The streams between a trigger's lane and its outside broker, and which brokers are installed."""

from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from typing import Literal

from fissile.bus import layout
from fissile.bus.bus import Bus
from fissile.bus.jetstream import SECOND
from fissile.bus.kv import Bucket
from fissile.model.errors import NotFound
from fissile.model.names import token
from fissile.model.plans import Outbox
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.lanes.orphaned_events import SEALED, OrphanedEvents

STREAM_PREFIX = "bridge-"
# What each stream holds at most. The rest of a backlog stays with the broker.
MAX_EVENTS = 10_000
_MAX_BYTES = 64 << 20
_SUBJECTS = "fissile.bridge"
# For each type of ours that needs an extra: its name, and a module that it installs.
_EXTRAS = {
    "azure-servicebus": ("azure", "azure.servicebus"),
    "azure-storage-queue": ("azure", "azure.storage.queue"),
    "kafka": ("kafka", "aiokafka"),
    "mqtt": ("mqtt", "paho.mqtt"),
    "rabbitmq": ("rabbitmq", "pika"),
}
_UNSENT = {"respTopic": "responses", "errorTopic": "errors"}

# The inbox, and an outbox for each of the fields that name an output.
StreamRole = Literal["in", "respTopic", "errorTopic"]


@cache
def adapters() -> dict[str, EntryPoint]:
    """By `messageQueueType`. Nothing is imported."""
    return {point.name: point for point in entry_points(group="fissile.brokers")}


def missing_extra(kind: str) -> str:
    """What to install, if the client library of one of our adapters is missing."""
    if kind not in _EXTRAS:
        return ""
    extra, module = _EXTRAS[kind]
    with suppress(ModuleNotFoundError):
        if find_spec(module):
            return ""
    return f"{kind} needs {module}, which is missing; run pip install 'fissile[{extra}]'"


def checkpoint_key(inbox: Outbox) -> str:
    return f"checkpoints.{inbox.stream}"


def bridge_stream(trigger: MessageQueueTrigger, role: StreamRole) -> Outbox:
    owner = token(trigger.metadata.uid)
    return Outbox(
        stream=f"{STREAM_PREFIX}{owner}-{role}", subject=f"{_SUBJECTS}.{trigger.key}.{owner}.{role}"
    )


class BridgeStreams:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._jetstream = bus.jetstream
        self.checkpoints = Bucket("meta", bus.jetstream, bus.reader, bus.writer)

    async def ensure(self, trigger: MessageQueueTrigger, role: StreamRole) -> None:
        address = bridge_stream(trigger, role)
        await self._jetstream.ensure_stream(
            {
                "name": address.stream,
                "subjects": [address.subject],
                # An outbox is read in order, and trimmed behind what was sent.
                "retention": "workqueue" if role == "in" else "limits",
                "max_msgs": MAX_EVENTS,
                "max_bytes": _MAX_BYTES,
                "discard": "new",
                "duplicate_window": layout.HOUR * SECOND,
            }
        )
        # The trigger came back to its broker while the stream was being saved.
        if (await self._jetstream.stream(address.stream))["config"].get("max_msg_size") == SEALED:
            await self._jetstream.change_stream(address.stream, {"max_msg_size": -1})

    async def count(self, address: Outbox) -> int:
        return int((await self._jetstream.stream(address.stream))["state"]["messages"])

    async def unsent(self, trigger: MessageQueueTrigger) -> int:
        count = 0
        for role in ("respTopic", "errorTopic"):
            with suppress(NotFound):
                count += await self.count(bridge_stream(trigger, role))
        return count

    async def remove_orphans(self, key: str = "*.*.*") -> None:
        """Of one trigger's key, or of all, saving what they hold.

        Streams are listed first, so a new one is safe.
        """
        for stream in await self._jetstream.streams(f"{_SUBJECTS}.{key}.*.*"):
            config = stream["config"]
            if not config["name"].startswith(STREAM_PREFIX):
                continue
            address = Outbox(stream=config["name"], subject=config["subjects"][0])
            stored_as, owner, role = address.subject.removeprefix(f"{_SUBJECTS}.").rsplit(".", 2)
            trigger = await self._bus.resources.get(stored_as, MessageQueueTrigger)
            if not (trigger and trigger.spec.outside and token(trigger.metadata.uid) == owner):
                await self._remove(address, role, *stored_as.split(".")[1:])

    async def _remove(self, address: Outbox, role: str, namespace: str, trigger: str) -> None:
        orphaned = OrphanedEvents(self._bus)
        if role != "in":
            await orphaned.outbox(address, f"unsent.{namespace}.{trigger}.{_UNSENT[role]}")
            return
        await self.checkpoints.delete(checkpoint_key(address))
        for lane in await Lanes(self._bus).of_trigger("broker", namespace, trigger):
            if lane.source.stream == address.stream:
                await orphaned.inbox(lane)
        # Records come in only once there is a lane, so without one it is empty.
        with suppress(NotFound):
            await self._jetstream.call(f"STREAM.DELETE.{address.stream}")
