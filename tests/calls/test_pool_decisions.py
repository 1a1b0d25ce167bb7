"""Queueing, choosing an instance and scaling. Time is passed in, so nothing here waits for it."""

import asyncio
import socket
import tempfile
from contextlib import ExitStack
from time import monotonic

import pytest

from fissile.bus.events.instances import InstanceAbandoned, Tapped
from fissile.model.instances import Instance
from fissile.model.plans import NotReady, Revision, Target
from fissile.router.instances import failures
from fissile.router.instances.autoscaler import Autoscaler
from fissile.router.instances.balancer import Balancer
from fissile.router.instances.call import Call
from fissile.router.instances.call_queue import MOST_WAITING, CallQueue
from fissile.router.instances.executor_client import ExecutorClient, InstanceRequest
from fissile.router.instances.invoker import Invoker
from fissile.router.instances.pool import Pool, PoolServices
from fissile.router.instances.recorder import Recorder
from fissile.router.instances.service_time import ServiceTime
from fissile.router.instances.slot import Slot
from fissile.router.instances.upstream import Upstream
from tests.support.waiting import until

REVISION = Revision(id="r", namespace="default", name="f", specialization_timeout=120, timeout=60)
BLOCKED = failures.cannot_start("it is being built")
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


class Probe(Call):
    outcome = None

    def __init__(self, **attributes):
        self.head = b"GET / HTTP/1.1\r\n"
        for name, value in attributes.items():
            setattr(self, name, value)

    def on_head(self, status, reason, headers, length):
        pass

    def on_body(self, chunk):
        pass

    def on_end(self):
        self.outcome = self.status

    def on_failure(self, failure):
        self.outcome = failure


def revised(**fields):
    return REVISION.model_copy(update=fields)


def instance(name, address="127.0.0.1:1"):
    return Instance(
        id=name,
        namespace="default",
        environment="e",
        state="ready",
        address=address,
        announces=True,
    )


# Queueing


@pytest.mark.parametrize(
    ("blocked", "usable", "connected", "limit", "failure"),
    [
        (None, 0, True, 120, failures.NO_INSTANCE),
        (None, 0, False, 120, failures.NO_BUS),
        (None, 1, False, 120, failures.AT_CAPACITY),
        (BLOCKED, 0, True, 900, BLOCKED),
    ],
)
def test_how_long_a_call_waits_depends_on_why(blocked, usable, connected, limit, failure):
    revision = revised(obstacle=blocked and NotReady(message="building", passing=True))
    queue, early, late = CallQueue(), Probe(), Probe()
    assert queue.add(early, revision, blocked, now=1000) is None
    assert queue.add(late, revision, blocked, now=1005) is None
    assert queue.expire(revision, blocked, usable, connected, 1000 + limit) == []
    assert queue.expire(revision, blocked, usable, connected, 1001 + limit) == [(early, failure)]
    assert list(queue.calls) == [late]


def test_only_an_http_call_waits_for_a_build_and_it_fails_with_the_build():
    building = revised(obstacle=NotReady(message="building", passing=True))
    broken = revised(obstacle=NotReady(message="the build failed"))
    queue, call = CallQueue(), Probe()
    assert queue.add(Probe(from_lane=True), building, BLOCKED, now=1) is BLOCKED
    assert queue.add(Probe(), broken, BLOCKED, now=1) is BLOCKED
    assert queue.add(call, building, BLOCKED, now=1) is None
    assert queue.expire(broken, BLOCKED, 0, True, now=2) == [(call, BLOCKED)]


def test_a_full_queue_refuses_http_calls_and_takes_a_lanes():
    queue = CallQueue()
    outcomes = [queue.add(Probe(), REVISION, None, now=1) for _ in range(MOST_WAITING + 1)]
    assert outcomes == [None] * MOST_WAITING + [failures.AT_CAPACITY]
    assert queue.add(Probe(from_lane=True), REVISION, None, now=1) is None


def test_a_call_that_comes_back_goes_first_and_only_broken_connections_fail_it():
    queue, call = CallQueue(), Probe()
    queue.add(Probe(), REVISION, None, now=1)
    for now, broken in enumerate([False] * 50 + [True] * 10, start=2):
        assert queue.put_back(call, broken, now) is None
        assert queue.calls.popleft() is call
    assert call.waiting_since == 2
    assert queue.put_back(call, broken=True, now=99) is failures.UNREACHABLE


# Choosing an instance


def balancer_of(names, slots=1, cores=2):
    balancer = Balancer(cores)
    pool = Pool(PoolServices(None, Recorder(None, {}), None, ExecutorClient(None), cores), REVISION)
    for name in names:
        upstream = Upstream(instance(name), REVISION)
        balancer.add(upstream, [Slot(pool, upstream, index) for index in range(slots)], True)
    return balancer


def place(balancer, now=0, depth=0, revision=REVISION, **attributes):
    """The instance that gets a call."""
    call = Probe(**attributes)
    if slot := balancer.choose(call, revision, depth, now):
        if not slot.calls:
            slot.since, slot.running, slot.accepts_more = now, True, True
        slot.calls.append(call)
        return slot.upstream.instance.id
    return None


@pytest.mark.parametrize(("min_instances", "order"), [(0, "cccc"), (3, "abca")])
def test_spare_instances_fall_idle_unless_they_must_stay(min_instances, order):
    balancer, used = balancer_of("abc"), ""
    for _ in order:
        slot = balancer.choose(Probe(), revised(min_instances=min_instances), 0, now=0)
        used += slot.upstream.instance.id
        assert balancer.release(slot)
    assert used == order


def test_every_instance_gets_a_call_before_any_gets_a_second():
    balancer = balancer_of("ab", slots=2)
    assert [place(balancer) for _ in range(5)] == ["b", "a", "b", "a", None]


def test_a_short_pipeline_beats_waking_an_instance_and_a_full_one_takes_no_more():
    balancer = balancer_of("ab")
    assert [place(balancer, depth=10) for _ in range(3)] == ["b", "b", "a"]
    assert None not in [place(balancer, depth=10) for _ in range(17)]
    assert place(balancer, depth=10) is None
    assert ([len(slot.calls) for slot in balancer.busy], balancer.unstarted()) == ([10, 10], 18)


def test_a_call_that_came_back_twice_takes_an_idle_instance_if_there_is_one():
    balancer = balancer_of("ab")
    places = [place(balancer, depth=50, requeues=times) for times in (0, 1, 2, 2)]
    assert places == ["b", "b", "a", "a"]


def test_nothing_is_pipelined_behind_a_call_that_has_run_for_long():
    balancer = balancer_of("a")
    assert [place(balancer, now, depth=10) for now in (5, 5.024, 5.026)] == ["a", "a", None]


@pytest.mark.parametrize(
    "attributes",
    [{"streams_body": True}, {"is_head": True}, {"long_lived": True}, {"body": bytes(17 << 10)}],
    ids=lambda attributes: next(iter(attributes)),
)
def test_calls_that_are_never_pipelined(attributes):
    balancer = balancer_of("a")
    assert [place(balancer, depth=10), place(balancer, depth=10, **attributes)] == ["a", None]


def test_a_retired_instance_gets_no_more_calls_or_websockets():
    balancer = balancer_of("abc")
    assert place(balancer) == "c"
    balancer.retire(balancer.upstreams["a"])
    balancer.retire(balancer.upstreams["c"])
    assert balancer.oldest().instance.id == "b"
    assert not balancer.release(next(iter(balancer.busy)))
    assert [place(balancer), place(balancer)] == ["b", None]


# Scaling


def test_instances_are_added_as_a_new_functions_first_call_runs_on():
    balancer = balancer_of("a")
    autoscaler = Autoscaler(balancer, ServiceTime(), cores=2)
    place(balancer, now=7)
    wanted = [autoscaler.wanted(REVISION, 20, now) for now in (7.02, 7.03, 7.06, 8)]
    assert wanted == [0, 5, 9, 21]
    assert autoscaler.wanted(revised(max_instances=3), 20, now=8) == 3
    assert autoscaler.wanted(revised(obstacle=NotReady(message="no")), 20, now=8) == 0


def test_an_abandoned_instance_counts_until_its_call_has_left():
    balancer, revision = balancer_of("a"), revised(once_only=True)
    autoscaler, upstream = Autoscaler(balancer, ServiceTime(), cores=2), balancer.upstreams["a"]
    place(balancer)
    upstream.abandoned = "used"
    balancer.retire(upstream)
    assert autoscaler.wanted(revision, 2, now=0) == 3
    upstream.slots[0].calls.clear()
    assert autoscaler.wanted(revision, 2, now=0) == 2


class Sent(list):
    """Stands in for the bus, whose queue would keep only the latest request."""

    name = "router"
    emit = list.append


def test_a_request_is_sent_when_it_changes_and_renewed_before_it_lapses():
    request = InstanceRequest(sent := Sent())
    steps = [(1, 2), (1.01, 2), (1.02, 4), (1.11, 3), (1.13, 1), (5, 1), (30, 1), (32, 1), (33, 0)]
    for now, wanted in [*steps, (34, 0), (99, 0)]:
        request.want(REVISION, wanted, now)
    assert [event.wanted for event in sent] == [2, 4, 1, 1, 0]


def test_a_lost_instance_makes_the_same_request_a_new_one():
    request = InstanceRequest(sent := Sent())
    request.want(REVISION, 1, 1)
    request.instance_lost()
    for now in (1.01, 1.02):
        request.want(REVISION, 1, now)
    request.withdraw()
    request.withdraw()
    assert [event.wanted for event in sent] == [1, 1, 0]


def test_an_abandoned_instance_is_reported_once():
    executor, upstream = ExecutorClient(sent := Sent()), Upstream(instance("a"), REVISION)
    upstream.abandoned = "timeout"
    for _ in range(2):
        executor.call_left(upstream)
        executor.report()
    assert [type(event) for event in sent] == [InstanceAbandoned, Tapped, Tapped]


# A call's and a connection's states, against an instance that the test plays


@pytest.fixture
async def served(bus):
    """A pool, and a function that gives it an instance and returns that one's socket."""
    pool = Invoker(bus, {REVISION.key: REVISION}).resolve(Target(namespace="default", name="f"))
    with ExitStack() as stack:
        path = stack.enter_context(tempfile.TemporaryDirectory()) + "/a"
        listener = stack.enter_context(socket.create_server(path, family=socket.AF_UNIX))
        listener.setblocking(False)

        async def start_instance():
            pool.add(instance("a", f"unix:{path}"))
            peer, _ = await asyncio.get_running_loop().sock_accept(listener)
            stack.enter_context(peer)
            await asyncio.get_running_loop().sock_recv(peer, 4096)
            return peer

        yield pool, start_instance
        for upstream in pool.upstreams.values():
            pool.retire(upstream)
            upstream.slots[0].close()


async def test_the_states_of_a_call_and_of_its_connection(served):
    pool, start_instance = served
    call, impatient = Probe(requeues=6), Probe()
    pool.submit(call)
    pool.submit(impatient)
    pool.withdraw(impatient)
    assert (call.state, impatient.state, list(pool.waiting)) == ("waiting", "withdrawn", [call])
    peer = await start_instance()
    connection = call.transport._connection
    assert (call.state, connection.state) == ("sent", "ready")
    peer.send(OK[:-1])
    await until(lambda: connection.state == "answering")
    peer.send(OK[-1:])
    await until(lambda: call.state == "ended")
    assert (call.outcome, impatient.outcome, connection.state) == (200, None, "ready")
    peer.close()
    await until(lambda: connection.state == "closed")


async def test_a_call_that_does_not_start_by_its_deadline_waits_again(served):
    pool, start_instance = served
    pool.submit(call := Probe(requeues=9))
    before = monotonic()
    await start_instance()
    # One second, doubled for each earlier try up to a limit.
    assert before + 64 <= call.start_by <= monotonic() + 64
    slot = call.transport
    slot.check_deadlines(call.start_by - 0.01, routers=1)
    assert call.state == "sent"
    slot.check_deadlines(call.start_by + 0.01, routers=1)
    assert (call.state, call.outcome, list(slot.calls)) == ("waiting", None, [None])


async def test_a_call_that_outruns_its_timeout_fails_and_its_instance_is_abandoned(served):
    pool, start_instance = served
    pool.submit(call := Probe(requeues=6))
    peer = await start_instance()
    peer.send(b"HTTP/1.1 102 Processing\r\n\r\n")
    slot = call.transport
    await until(lambda: slot.running)
    slot.check_deadlines(slot.since + 59.9, routers=3)
    assert call.state == "sent"
    slot.check_deadlines(slot.since + 60.1, routers=3)
    assert (call.state, call.outcome.status, slot.upstream.abandoned) == ("ended", 504, "timeout")
