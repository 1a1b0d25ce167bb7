"""Waits for the end of a chaos run's work, and reads what it left."""

import asyncio
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path

from benchmarks.chaos.audit import Note, Observed
from benchmarks.chaos.publishers import Accepted
from benchmarks.chaos.saga_audit import Saga
from fissile.bus import layout
from fissile.bus.bus import Bus, BusSettings
from fissile.bus.subjects import count_messages
from fissile.model.errors import NotFound, Unavailable
from fissile.model.run_state import Run
from fissile.model.runs import ENTRIES, RunStarted, StepFailed, StepSucceeded
from fissile.service.tasks import persist
from fissile.storage.envelope_store import EnvelopeStore
from fissile.storage.lanes.calls import DELAYED_CALL, Calls
from fissile.storage.lanes.consumers import Lanes
from fissile.storage.lanes.dead_letters import DeadLetters, Selection
from fissile.storage.schedule import Schedule
from fissile.storage.state.entries import Entries
from fissile.storage.topics import DELAYED_EVENT, topic_stream, topic_subject


async def observe(url: str, accepted: Accepted, folder: Path) -> Observed:
    async with Bus.connect(BusSettings(nats_url=url)) as bus:
        await _wait_for_quiet(bus, time.time())
        return await persist(lambda: _read_everything(bus, accepted, folder), 120)


async def _wait_for_quiet(bus: Bus, since: float) -> None:
    """Until every event is settled, every run has ended, and the ticks have caught up."""
    lanes, schedule = Lanes(bus), Schedule(bus)

    async def outstanding() -> dict[str, int]:
        # In the order in which work moves, so that none slips between two counts.
        found = {kind: await schedule.count(kind) for kind in (DELAYED_EVENT, DELAYED_CALL)}
        for lane in await lanes.of_trigger("*", "*", "*"):
            if lane.kind != "timer":
                found[lane.key] = (await lanes.progress(lane)).backlog
        found["commands"] = (await bus.jetstream.stream(layout.INBOX))["state"]["messages"]
        found["runs"] = await count_messages(
            bus.jetstream, layout.RUNS, "fissile.runs.*.*.Running.>"
        )
        newest = {"last_by_subj": topic_subject("ticks.out")}
        tick = await EnvelopeStore(bus).fetch(topic_stream("ticks.out"), newest)
        found["ticks"] = not tick or datetime.fromisoformat(tick.data.decode()).timestamp() < since
        return {key: count for key, count in found.items() if count}

    least, progressed = float("inf"), time.monotonic()
    while left := await persist(outstanding, 120):
        if sum(left.values()) < least:
            least, progressed = sum(left.values()), time.monotonic()
        if time.monotonic() - progressed > 90:
            raise Unavailable(f"delivery has stopped, with {left} outstanding")
        await asyncio.sleep(0.5)


async def _read_everything(bus: Bus, accepted: Accepted, folder: Path) -> Observed:
    results: dict[str, str | None] = {}
    calls = Calls(bus)
    for call in accepted.calls.values():
        try:
            result, body = await calls.result(call)
        except NotFound:
            continue
        results[call] = body.decode().rstrip() if result.state == "succeeded" else None
    parking = await bus.jetstream.streams("fissile.parked.>")
    plain = bus.reader.scan(topic_stream("plain.in"), topic_subject("plain.in"))
    return Observed(
        plain=await _read_topic(bus, "plain.out"),
        ordered=await _read_topic(bus, "ordered.out"),
        ticks=await _read_topic(bus, "ticks.out"),
        dead=[(await each.payload()).decode() async for each in DeadLetters(bus).find(Selection())],
        results=results,
        batched=await _read_topic(bus, "batched.out"),
        replayed=await _read_topic(bus, "replayed.out"),
        journal=[Note(*words[:4], float(words[4])) for words in _lines(folder / "journal")],
        counters=await _read_state(bus, "chaos"),
        parked=sum(it["state"]["last_seq"] for it in parking),
        arrived={event.data.decode(): event.time async for event in plain},
        sagas=await _read_sagas(bus, folder / "saga-journal") if accepted.orders else {},
    )


async def _read_topic(bus: Bus, topic: str) -> list[str]:
    stored = bus.reader.scan(topic_stream(topic), topic_subject(topic))
    envelopes = EnvelopeStore(bus)
    events = [envelopes.unpack(event) async for event in stored]
    # A huge answer is its event, padded with spaces.
    return [(await envelopes.body(event)).decode().rstrip() for event in events]


async def _read_state(bus: Bus, keyspace: str) -> dict[str, int]:
    entries = Entries(bus, "default", keyspace)
    return {
        bytes.fromhex(it.subject[len(entries.prefix) : -1].replace(".", "")).decode(): int(it.data)
        async for it in bus.reader.scan(entries.stream, f"{entries.prefix}>")
        if it.data
    }


async def _read_sagas(bus: Bus, journal: Path) -> dict[str, Saga]:
    sagas: defaultdict[str, Saga] = defaultdict(Saga)
    runs: dict[str, Run] = {}
    async for stored in bus.reader.scan(layout.JOURNALS, "fissile.journals.>"):
        for entry in ENTRIES.validate_json(stored.data):
            if isinstance(entry, RunStarted):
                run = runs[stored.subject] = Run.begin(entry)
            else:
                run = runs[stored.subject]
                run.apply(entry)
            saga = sagas[run.started.key]
            saga.phase = run.phase
            is_final = isinstance(entry, StepFailed) and entry.pause is None
            if is_final or isinstance(entry, StepSucceeded):
                saga.recorded.append((entry.step, stored.time))
    for order, balance in (await _read_state(bus, "sagas")).items():
        sagas[order].balance = balance
    for order, step, what, at in _lines(journal):
        if what == "starts":
            sagas[order].started.append((step, float(at)))
        else:
            sagas[order].done.add(step)
    return dict(sagas)


def _lines(journal: Path) -> list[list[str]]:
    return [line.split() for line in journal.read_text().split("\n")[:-1]]
