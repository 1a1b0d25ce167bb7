"""Holds what came out against the publishers' record and the function's own. Pure."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from benchmarks.chaos.publishers import Accepted
from benchmarks.chaos.saga_audit import Outage, Saga, audit_sagas


class Note(NamedTuple):
    """A line of the function's journal."""

    run: str
    event: str
    attempt: str
    # starts, runs, fails, ends, or KEY=SUM after adding 1.
    what: str
    time: float = 0


@dataclass
class Observed:
    # Each in the order stored.
    plain: list[str]
    ordered: list[str]
    ticks: list[str]
    dead: list[str]
    # The body of each async call's result, by the call's id; None if it failed.
    results: dict[str, str | None]
    batched: list[str] = field(default_factory=list)
    replayed: list[str] = field(default_factory=list)
    journal: list[Note] = field(default_factory=list)
    # The function's state.
    counters: dict[str, int] = field(default_factory=dict)
    parked: int = 0
    # When each plain event reached its topic.
    arrived: dict[str, float] = field(default_factory=dict)
    sagas: dict[str, Saga] = field(default_factory=dict)
    outages: list[Outage] = field(default_factory=list)

    @property
    def runs(self) -> list[tuple[str, str]]:
        return [(note.event, note.attempt) for note in self.journal if note.what == "starts"]

    @property
    def repeats(self) -> int:
        """Runs beyond those that the function's own failures called for. Replays count."""
        return len(self.runs) - len(set(self.runs))


def audit(accepted: Accepted, observed: Observed) -> list[str]:
    """Every way in which the promise was broken."""
    sent = Counter([*accepted.plain, *accepted.ordered, *accepted.batched, *accepted.calls])
    sent.update(accepted.replayed)
    answered = [body for body in observed.results.values() if body is not None]
    outcomes = Counter([*observed.plain, *observed.ordered, *answered, *observed.dead])
    outcomes.update([*observed.batched, *observed.replayed])
    # A replay gives an event another outcome, on purpose.
    once = sent.keys() - accepted.replayed
    failed = {note.event for note in observed.journal if note.what == "fails"}
    mixed_up = [
        e for e, call in accepted.calls.items() if observed.results.get(call) not in (e, None)
    ]
    seen = [*observed.arrived.items(), *((note.event, note.time) for note in observed.journal)]
    findings = {
        "lost": list(sent - outcomes),
        "more than one outcome": [event for event in once if outcomes[event] > 1],
        "never sent": [event for event in outcomes if event not in sent],
        "another call's result": mixed_up,
        "good events dead": [event for event in observed.dead if event not in failed],
        "calls of one key overlap": _overlaps(observed.journal),
        "responses out of order": _out_of_order(observed.ordered),
        "first runs out of order": _out_of_order(
            list(dict.fromkeys(event for event, _ in observed.runs if event.startswith("key")))
        ),
        "ticks missed or repeated": [
            f"{earlier} then {later}"
            for earlier, later in pairwise(observed.ticks)
            if (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()
            != 1
        ],
        "delayed events early": sorted({it for it, at in seen if at < accepted.due.get(it, 0)}),
        "counted wrongly": _miscounts(observed, len(accepted)),
        **audit_sagas(accepted.orders, observed.sagas, observed.outages),
    }
    return [
        f"{what}: {len(found)}, such as {found[:3]}" for what, found in findings.items() if found
    ]


def _miscounts(observed: Observed, events: int) -> list[str]:
    """Each key's events must have got the sums from 1 up to its value, one each."""
    sums: defaultdict[str, set[tuple[int, str]]] = defaultdict(set)
    for note in observed.journal:
        key, _, value = note.what.partition("=")
        if value:
            sums[key].add((int(value), note.event))
    total = sum(observed.counters.values())
    found = [] if total == events else [f"{total} for {events} events"]
    for key, given in sums.items():
        value, adders = observed.counters.get(key, 0), {event for _, event in given}
        if len(adders) != value or sorted(it for it, _ in given) != list(range(1, value + 1)):
            found.append(f"{key} is {value}, after {len(given)} sums for {len(adders)} events")
    return found


def _overlaps(journal: list[Note]) -> list[str]:
    """Runs that wrote a line after a later run of their key had started."""
    latest: dict[str, Note] = {}
    found = {}
    for note in journal:
        key = note.event.partition("/")[0]
        if note.what == "starts":
            latest[key] = note
        elif key.startswith("key") and latest[key].run != note.run:
            found[note.run] = f"{note.event} beside {latest[key].event}"
    return list(found.values())


def _out_of_order(events: list[str]) -> list[str]:
    latest: dict[str, int] = {}
    late = []
    for event in events:
        key, number, _ = event.split("/")
        if int(number) < latest.get(key, -1):
            late.append(event)
        latest[key] = max(latest.get(key, -1), int(number))
    return late
