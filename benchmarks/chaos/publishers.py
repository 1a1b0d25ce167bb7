"""Careful publishers: each repeats an event, under the same id, until it is accepted."""

import asyncio
import json
import math
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
import nats
import nats.errors

from benchmarks.chaos.saga_audit import FATES
from fissile.model.runs import run_name
from fissile.testing import Platform

# By the start of a series' name: its topic, how many such series there are, and their share.
_SERIES = {
    "plain": ("plain", 16, 0.3),
    "key": ("ordered", 16, 0.3),
    "batch": ("batched", 4, 0.15),
    "again": ("replayed", 1, 0.05),
    "call": ("", 8, 0.1),
    "later": ("plain", 8, 0.1),
}
_USUAL = {"quick": 0.86, "slow": 0.1, "flaky": 0.02, "bad": 0.01}
# The hot key's events come in bursts, each longer than what a router holds before it parks.
_BURST = 1250
_EVENTS_PER_BURST = 12_500
_LONGEST_DELAY = 3.0
_CUSTOMERS = 25
_LONGEST_OUTAGE = 180
_SUCCESS = range(200, 300)


@dataclass
class Accepted:
    """The publishers' own record. An event's text is `<series>/<number>/<behaviour>`."""

    plain: list[str] = field(default_factory=list)
    ordered: list[str] = field(default_factory=list)
    batched: list[str] = field(default_factory=list)
    replayed: list[str] = field(default_factory=list)
    # Each async call's id, by its event.
    calls: dict[str, str] = field(default_factory=dict)
    # For those that were delayed: the earliest time at which they may run.
    due: dict[str, float] = field(default_factory=dict)
    # Each starts a saga.
    orders: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, (self.plain, self.ordered, self.batched, self.replayed, self.calls)))


class Publishers:
    """`progress` says what share of the events may have gone out, so that they meet every fault."""

    def __init__(
        self, platform: Platform, events: int, sagas: int, seed: int, progress: Callable[[], float]
    ) -> None:
        self.accepted = Accepted()
        self._platform = platform
        self._events = events
        self._sagas = sagas
        self._seed = seed
        self._progress = progress

    def sent(self) -> float:
        """The share of the events, or of the orders if that is less."""
        orders = len(self.accepted.orders) / self._sagas if self._sagas else 1
        return min(len(self.accepted) / self._events, orders)

    async def run(self, nats_url: str) -> None:
        client = await nats.connect(
            nats_url.split(","),
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.1,
            ping_interval=2,
            error_cb=_ignore,
        )
        self._context = client.jetstream(timeout=2)
        bursts = math.ceil(self._events / _EVENTS_PER_BURST) if self._events > _BURST else 0
        others = self._events - bursts * _BURST
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(10)) as self._http:
            await asyncio.gather(
                self._send_bursts(bursts),
                *(
                    self._send_series(f"{name}{number}", topic, round(others * share / count))
                    for name, (topic, count, share) in _SERIES.items()
                    for number in range(count)
                ),
                *map(self._place_orders, range(_CUSTOMERS)),
            )
        await client.close()

    async def _reach(self, progress: float) -> None:
        while progress > self._progress():  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    async def _send_series(self, series: str, topic: str, count: int) -> None:
        chance = random.Random(f"{self._seed} {series}")
        for number in range(count):
            await self._reach(number / count)
            weights = self._behaviours(topic, number / count)
            [behaviour] = chance.choices(list(weights), list(weights.values()))
            is_delayed = series.startswith("later") or (not topic and number % 4 == 0)
            delay = round(chance.uniform(0.1, _LONGEST_DELAY), 3) if is_delayed else 0
            await self._send(series, topic, f"{series}/{number}/{behaviour}", delay)

    async def _send_bursts(self, bursts: int) -> None:
        """The first event of each hangs, so that the others pile up behind it."""
        for number in range(bursts * _BURST):
            burst, place = divmod(number, _BURST)
            await self._reach(burst / bursts)
            behaviour = "hang" if place == 0 else "flaky" if place % 100 == 0 else "quick"
            await self._send("keyhot", "ordered", f"keyhot/{number}/{behaviour}")

    async def _place_orders(self, customer: int) -> None:
        chance = random.Random(f"{self._seed} customer {customer}")
        for number in range(customer, self._sagas, _CUSTOMERS):
            await self._reach(number / self._sagas)
            # Half are simply approved.
            fate = list(FATES)[max(number % 10 - 4, 0)]
            order = f"order/{number}/{fate}"
            await self._publish("sagas", json.dumps({"id": order}), {"Nats-Msg-Id": order})
            self.accepted.orders.append(order)
            run = f"runs/{run_name('sagas-fulfil', order)}"
            await asyncio.sleep(chance.uniform(0, 0.6))
            if fate != "cancelled":
                signal = {"signal": "approved", "id": order}
                await self._ask(f"{run}/signal", signal, json.dumps(fate != "declined"))
            if fate in ("cancelled", "raced"):
                await self._ask(f"{run}/cancel", {}, "")

    def _behaviours(self, topic: str, progress: float) -> dict[str, float]:
        """The costly ones are rare, and those that take long end before the faults do."""
        costly = ["burn", "huge"]
        if progress < 0.7:
            costly += ["hang", "raise", "crash"] if topic else ["hang"]
        if topic == "batched" and progress < 0.7 and self._events >= 10_000:
            costly.append("stuck")
        return _USUAL | dict.fromkeys(costly, min(0.004, 100 / self._events))

    async def _send(self, series: str, topic: str, event: str, delay: float = 0) -> None:
        if delay:
            self.accepted.due[event] = time.time() + delay
        if not topic:
            headers = {"X-Fission-Dedup-Key": event}
            headers |= {"X-Fissile-Delay": f"{delay}s"} if delay else {}
            answer = await self._post(f"{self._platform.router}/chaos", {}, event, headers, {202})
            self.accepted.calls[event] = json.loads(answer)["invocationId"]
            return
        if delay:
            await self._ask(f"topics/{topic}.in/events", {"id": event, "delay": f"{delay}s"}, event)
        else:
            await self._publish(topic, event, {"Nats-Msg-Id": event, "Fissile-Key": series})
        getattr(self.accepted, topic).append(event)

    async def _publish(self, topic: str, body: str, headers: dict[str, str]) -> None:
        while True:
            with suppress(nats.errors.Error, OSError):
                await self._context.publish(f"topics.{topic}.in", body.encode(), headers=headers)
                return
            await asyncio.sleep(0.1)

    async def _ask(self, path: str, query: dict[str, str], body: str) -> None:
        login = {"Authorization": f"Bearer {self._platform.token}"}
        # A run that has ended refuses signals and cancellations with 409.
        await self._post(f"{self._platform.api}/v2/{path}", query, body, login, {*_SUCCESS, 409})

    async def _post(
        self, url: str, query: dict[str, str], body: str, headers: dict[str, str], final: set[int]
    ) -> bytes:
        deadline, problem = time.monotonic() + _LONGEST_OUTAGE, ""
        while time.monotonic() < deadline:
            try:
                async with self._http.post(url, params=query, data=body, headers=headers) as answer:
                    if answer.status in final:
                        return await answer.read()
                    problem = await answer.text()
            except (aiohttp.ClientError, TimeoutError) as error:
                problem = repr(error)
            await asyncio.sleep(0.1)
        raise TimeoutError(f"{url} keeps failing: {problem}")


async def _ignore(error: Exception) -> None:
    pass
