"""Which event of which key starts when: the queue's decisions, on a clock of the test's own."""

import heapq
import itertools
import json
import random
from collections import defaultdict
from types import SimpleNamespace

import pytest

from fissile.model.envelope import Envelope
from fissile.model.errors import Invalid
from fissile.model.plans import Flow
from fissile.model.resources.filters import parse_key
from fissile.model.resources.message_queue_trigger import MessageQueueTriggerSpec
from fissile.router.dispatch import key_status, low_rates, queues
from fissile.router.dispatch.delivery import MAIN, NO_ATTEMPTS, Delivery
from fissile.router.dispatch.lines import LineOf
from fissile.router.dispatch.queues import ByKey
from fissile.storage.lanes.calls import async_lane


def lane_with(**fields):
    return async_lane("default", "f").model_copy(update=fields)


def delivery(sequence, key, parked=0, **facts):
    envelope = Envelope(key=key, **facts)
    return Delivery((MAIN, sequence), "", envelope, "", 0, 0, NO_ATTEMPTS, False, parked=parked)


class Simulation:
    """Events arrive, wait for an instance, run, fail, and are parked and read back, by chance."""

    def __init__(self, seed, lane):
        self.chance = random.Random(seed)
        self.now = 100.0
        self.queue = ByKey(lane, lambda: self.now, lambda evicted: None)
        self.ordered = lane.ordered
        self.agenda, self.numbers = [], itertools.count(1)
        # By key: the parked events' sequences in their stream, and in their source.
        self.parked = defaultdict(dict)
        self.sent, self.starts, self.done = defaultdict(list), defaultdict(list), defaultdict(list)
        self.running, self.most_running = defaultdict(int), defaultdict(int)

    def later(self, longest, action, *arguments):
        at = self.now + self.chance.uniform(0, longest)
        heapq.heappush(self.agenda, (at, next(self.numbers), action, arguments))

    def run(self, count):
        for _ in range(count):
            self.later(10, self.arrive)
        for _ in range(count // 10):
            self.later(15, self.park)
        while self.agenda or self.queue.next_due() is not None:
            due = self.queue.next_due()
            if self.agenda and (due is None or self.agenda[0][0] <= self.now + due):
                self.now, _, action, arguments = heapq.heappop(self.agenda)
                action(*arguments)
            else:
                self.now += due + 1e-9
            self.advance()
        return self

    def advance(self):
        queue = self.queue
        queue.wake_due()
        while queue.ready:
            event = queue.take()
            event.line.reserved_until = self.now + 1
            self.later(self.chance.choice([0, 0, 1.5]), self.send, event)
        while queue.to_load:
            line = queue.to_load.popitem(last=False)[0]
            line.busy = True
            self.later(0.05, self.load, line)

    def arrive(self):
        key, sequence = self.chance.choice("aaaaabbcd"), next(self.numbers)
        self.sent[key].append(sequence)
        self.queue.add(delivery(sequence, key))

    def send(self, event):
        if not self.queue.may_send(event):
            self.queue.requeue(event)
            return
        key = event.envelope.key
        self.queue.sent(event)
        self.starts[key].append(self.now)
        self.running[key] += 1
        self.most_running[key] = max(self.most_running[key], self.running[key])
        self.later(0.6, self.end, event)

    def end(self, event):
        key = event.envelope.key
        self.running[key] -= 1
        if self.chance.random() < 0.15:
            self.queue.requeue(event, self.chance.uniform(0.1, 3))
        else:
            self.done[key].append(event.position[1])
            self.parked[key].pop(event.parked, None)
            self.queue.done(event.line, event)

    def park(self):
        for line in [it for it in self.queue.lines.values() if not it.busy]:
            cursor, stored = line.cursors.get(MAIN), self.parked[line.key]
            last = max([*stored.values(), cursor.read_to[1] if cursor else 0])
            events = [it for at, it in sorted(line.waiting) if not it.parked and at[1] > last]
            if events:
                line.busy = True
                self.queue.note_parked(line.key, MAIN)
                # A write that fails leaves its event in memory, between parked ones.
                self.later(
                    0.2, self.stored, line, [it for it in events if self.chance.random() < 0.9]
                )

    def stored(self, line, events):
        self.parked[line.key].update({next(self.numbers): it.position[1] for it in events})
        self.queue.remove(line, events)
        line.busy = False
        self.queue.review(line)

    def load(self, line):
        cursor, wanted = line.cursors[MAIN], self.chance.randint(1, 5)
        found = [it for it in self.parked[line.key].items() if it[0] >= cursor.start][:wanted]
        for sequence, origin in found:
            self.queue.add_parked(line, delivery(origin, line.key, parked=sequence))
            cursor.start, cursor.read_to = sequence + 1, (MAIN, origin)
        cursor.has_more = len(found) == wanted
        line.busy = False
        self.queue.review(line)


@pytest.mark.parametrize(
    ("ordered", "rate", "concurrency"),
    [(True, None, None), (True, 5, None), (False, None, 3), (False, 20, 2), (False, 0.5, None)],
)
def test_every_event_runs_once_within_its_keys_limits_and_nothing_stays(ordered, rate, concurrency):
    lane = lane_with(ordered=ordered, flow=Flow(rate=rate, concurrency=concurrency))
    for seed in range(20):
        run = Simulation(seed, lane).run(150)
        for key, sent in run.sent.items():
            assert (run.done[key] if ordered else sorted(run.done[key])) == sent, seed
            gaps = [after - before for before, after in itertools.pairwise(run.starts[key])]
            assert not rate or min(gaps) > 1 / rate - 0.0101, seed
        if most := 1 if ordered else concurrency:
            assert max(run.most_running.values()) == most, seed
        assert (run.queue.lines, run.queue.loaded) == ({}, 0), seed


def test_keys_take_turns():
    queue = ByKey(lane_with(flow=Flow(concurrency=100)), lambda: 0, None)
    for sequence, key in enumerate("aaaabbc"):
        queue.add(delivery(sequence, key))
    assert "".join(queue.take().envelope.key for _ in range(7)) == "abcabaa"


@pytest.mark.parametrize("rate", [10, 1 / 3600])
def test_keys_that_have_run_are_forgotten(rate, monkeypatch):
    monkeypatch.setattr(queues, "_MOST_CACHED", 100)
    now = 0
    queue = ByKey(lane_with(flow=Flow(rate=rate)), lambda: now, None)
    for number in range(3000):
        now = 1 + number / 1000
        queue.wake_due()
        queue.add(delivery(number, str(number)))
        queue.sent(event := queue.take())
        queue.done(event.line, event)
        assert max(len(queue.lines), len(queue._timers)) <= 101


def test_a_router_that_takes_over_waits_out_a_high_rate():
    now = 50
    queue = ByKey(lane_with(flow=Flow(rate=2)), lambda: now, None)
    now = 60
    queue.take_over()
    queue.add(delivery(1, "a"))
    assert (len(queue.ready), queue.next_due()) == (0, 0.5)


def test_a_key_whose_start_is_reserved_goes_first():
    queue = ByKey(lane_with(flow=Flow(rate=0.1)), lambda: 5, None)
    for sequence, key in enumerate("abc"):
        queue.add(delivery(sequence, key))
    event = queue.take()
    event.line.is_unused = True
    queue.requeue(event)
    assert queue.take() is event


def test_a_key_with_a_rate_has_a_reason_also_while_its_next_event_is_read_or_sent():
    queue = ByKey(lane_with(flow=Flow(rate=5)), lambda: -1, None)
    queue.note_parked("a", MAIN)
    line = queue.lines["a"]
    assert key_status._cause(line, now=9) == "for --rate-per-key"
    for sequence in (1, 2):
        queue.add_parked(line, delivery(sequence, "a", parked=sequence))
    line.cursors[MAIN].read_to, line.next_start = (MAIN, 2), 0
    queue.review(line)
    queue.take()
    assert key_status._cause(line, now=9) == "for --rate-per-key"


async def test_a_start_can_be_reserved_on_a_bus_that_takes_longer_than_the_slack(monkeypatch):
    now, notes = 100.0, []

    async def get(key, kind):
        return None

    async def put(key, note):
        nonlocal now
        now += 3
        notes.append(note.latest)

    monkeypatch.setattr(low_rates, "time", SimpleNamespace(time=lambda: now, monotonic=lambda: now))
    line = LineOf("a", interval=60)
    bus = SimpleNamespace(claims=SimpleNamespace(get=get, put=put))
    await low_rates.reserve_start(bus, lane_with(), line)
    assert now < line.reserved_until <= notes[-1]


def test_a_routes_keys_have_the_routes_limits():
    lane = lane_with(flow=Flow(concurrency=1), route_flows={"bulk": Flow(concurrency=2)})
    queue = ByKey(lane, lambda: 0, None)
    for sequence, route in enumerate(["", "", "bulk", "bulk", "bulk"]):
        queue.add(delivery(sequence, "a", route=route))
    assert [queue.take().position[1] for _ in range(3)] == [0, 2, 3]
    assert not queue.ready


@pytest.mark.parametrize(
    ("body", "key"),
    [
        (b'{"id": "ann"}', "ann"),
        (b'\xef\xbb\xbf{"id": "zo\xc3\xab"}', "zoë"),
        (b'{"id": 7}', "7"),
        (b'{"id": 123456789012345678901234567891}', "123456789012345678901234567891"),
        (b'{"id": {"b": 1, "a": true}}', '{"a": true, "b": 1}'),
        (b'{"id": null}', ""),
        (b"not json", ""),
    ],
)
def test_a_key_is_the_value_as_text(body, key):
    assert parse_key("data.id").find({}, body) == key


def test_keys_that_no_header_could_hold_stay_apart():
    values = ["a b", "a\nb", "a\rb", " a b", "x" * 300, "x" * 301]
    keys = {parse_key("data.id").find({}, json.dumps({"id": it}).encode()) for it in values}
    assert len(keys) == len(values)
    assert all(key.isprintable() and key == key.strip() and len(key) <= 256 for key in keys)


def test_any_text_is_a_key_path_or_is_refused():
    chance = random.Random(1)
    parts = ["data", "headers", ".", "[", "]", '"', "0", "-1", "a", " ", "==", "\\", "é", "("]
    accepted = 0
    for _ in range(3000):
        try:
            path = parse_key("".join(chance.choices(parts, k=chance.randint(1, 5))))
        except Invalid:
            continue
        accepted += isinstance(path.find({"a": "1"}, b'{"a": [1.5]}'), str)
    assert accepted > 20


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"key": "user"}, "such as data.user"),
        ({"ratePerKey": "1/169h"}, "at least one a week"),
        ({"debounce": "169h"}, "debounce"),
        ({"ordered": True, "concurrencyPerKey": 2}, "one event at a time"),
    ],
)
def test_settings_that_cannot_hold_are_refused(fields, cause):
    spec = {"topic": "t", "functionref": {"type": "name", "name": "f"}}
    MessageQueueTriggerSpec.model_validate(spec | {"ratePerKey": "1/168h", "debounce": "168h"})
    with pytest.raises(ValueError, match=cause):
        MessageQueueTriggerSpec.model_validate(spec | fields)


@pytest.mark.parametrize(("trail", "length"), [(None, 8), (["a"] * 7, 8), (["pager"], 2)])
def test_a_chain_counts_from_the_last_function_with_a_limit_of_its_own(trail, length):
    event, lane = delivery(1, "", depth=7, trail=trail), lane_with()
    assert len(event.trail(lane)) == length
    assert event.past_limit(lane) == length - 1 - 32
    assert (len(event.trail(lane_with(max_depth=7))), event.is_looping(lane_with(max_depth=7))) == (
        1,
        True,
    )
