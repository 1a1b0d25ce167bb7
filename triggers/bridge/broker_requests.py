"""Publishes and reads at a trigger's broker for the API, which has no broker's client."""

import asyncio
import time
from collections import deque
from contextlib import aclosing

from fissile.bus.bus import Bus
from fissile.bus.events.brokers import (
    MAX_REQUEST_BYTES,
    BrokerEvent,
    BrokerRequestProgress,
    ErrandRequested,
)
from fissile.model.envelope import Envelope
from fissile.model.resources.message_queue_trigger import MessageQueueTrigger
from fissile.service.tasks import stop_all, together
from fissile.triggers.bridge.config import BrokerConfig
from fissile.triggers.bridge.translation import to_envelope, to_message
from fissile.triggers.brokers.protocol import Broker

# A request that nobody has asked about for this long is over.
_IDLE_TIMEOUT = 10.0
_PAGE = 100


class BrokerRequests:
    def __init__(self, bus: Bus, defaults: dict[str, str]) -> None:
        self._bus = bus
        self._defaults = defaults
        self._running: dict[str, tuple[_Request, asyncio.Task[None]]] = {}

    async def answer(self, request: ErrandRequested) -> BrokerRequestProgress:
        if request.bridge != self._bus.name:
            return BrokerRequestProgress()
        if request.id not in self._running:
            if request.resumed:
                return BrokerRequestProgress(
                    done=True, problem="the bridge was restarted; try again"
                )
            key = MessageQueueTrigger.key_for(request.namespace, request.trigger)
            trigger = await self._bus.resources.get(key, MessageQueueTrigger)
            if trigger is None:
                return BrokerRequestProgress(done=True, problem="the trigger is gone")
            running = _Request(request, await BrokerConfig.of(self._bus, trigger, self._defaults))
            task = asyncio.create_task(running.run(), name="bridge.request")
            task.add_done_callback(lambda _: self._running.pop(request.id))
            self._running[request.id] = (running, task)
        return self._running[request.id][0].progress(request.received)

    async def close(self) -> None:
        await stop_all([task for _, task in self._running.values()])


class _Request:
    def __init__(self, request: ErrandRequested, config: BrokerConfig) -> None:
        self._request = request
        self._config = config
        self._asked = time.monotonic()
        self._events: deque[BrokerEvent] = deque()
        self._received = 0
        self._taken = asyncio.Event()
        self._begun = self._done = False
        self._problem = ""

    async def run(self) -> None:
        await together(
            {
                "bridge.request.work": self._work(),
                "bridge.request.watch": self._await_idle_timeout(),
            }
        )

    def progress(self, received: int) -> BrokerRequestProgress:
        """An event is kept until it is known to have arrived."""
        self._asked = time.monotonic()
        while self._received < received and self._events:
            self._events.popleft()
            self._received += 1
        self._taken.set()
        page: list[BrokerEvent] = []
        size = 0
        for event in self._events:
            size += len(event.model_dump_json())
            if page and size > MAX_REQUEST_BYTES:
                break
            page.append(event)
        return BrokerRequestProgress(
            mine=True,
            begun=self._begun,
            events=tuple(page),
            done=self._done and len(page) == len(self._events),
            problem=self._problem,
        )

    async def _await_idle_timeout(self) -> None:
        while (left := self._asked + _IDLE_TIMEOUT - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left)

    async def _work(self) -> None:
        try:
            broker = await self._config.broker()
            if self._request.events is None:
                await self._read(broker)
            else:
                await self._publish(broker, self._request.events)
        except Exception as error:
            self._problem = self._config.explain(error).message
        self._done = True
        # Its outcome stays to be asked for.
        await asyncio.Event().wait()

    async def _publish(self, broker: Broker, events: tuple[BrokerEvent, ...]) -> None:
        envelopes = (Envelope(each.body, each.headers, each.id, each.key) for each in events)
        async with broker.sink(self._request.topic) as sink:
            await sink.send([to_message(each) for each in envelopes])

    async def _read(self, broker: Broker) -> None:
        request = self._request
        async with aclosing(broker.browse(request.topic, request.from_start)) as messages:
            async for message in messages:
                self._begun = True
                if message is None:
                    if not request.follow:
                        return
                    continue
                event = to_envelope(message)
                if len(event.body) > MAX_REQUEST_BYTES:
                    event.headers["X-Broker-Truncated-From"] = str(len(event.body))
                self._events.append(
                    BrokerEvent(
                        body=event.body[:MAX_REQUEST_BYTES],
                        headers=event.headers,
                        id=event.id,
                        key=event.key,
                    )
                )
                while len(self._events) >= _PAGE:
                    self._taken.clear()
                    await self._taken.wait()
