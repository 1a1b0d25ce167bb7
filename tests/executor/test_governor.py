"""The governor's decisions, with made-up usage and time."""

from types import SimpleNamespace

import pytest

from fissile.executor.governor import Governor
from fissile.executor.meter import Node, ProcessMeter, Reading
from fissile.executor.scaling.resources import Allowance
from fissile.service import machine
from fissile.service.usage import Usage


class Stub(SimpleNamespace):
    __hash__ = object.__hash__


def fleet_of(count, fleet=None):
    fleet = fleet or Stub(revision=Stub(id="1"), shrunk=[])
    fleet.shrink = lambda count, _: fleet.shrunk.append(count)
    fleet.lifecycles = fleet.active = [
        Stub(id=str(number), stage="ready", since=0, record=Stub(start_seconds=0))
        for number in range(count)
    ]
    return fleet


def test_a_function_that_waits_and_then_computes_passes_for_a_sleeper_only_once(monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)
    used = Usage()
    governor = Governor(ProcessMeter(lambda _: used))

    def room_while_asleep(fleet, now):
        governor.room(fleet_of(2, fleet), now)
        return governor.room(fleet, now + 0.02)

    fleet = fleet_of(2)
    assert room_while_asleep(fleet, 0) == 30
    fleet_of(16, fleet)
    for now in (1, 2, 3):
        used = Usage(cpu=now / 8, queued=now * 7 / 8, runnable=True)
        governor.trim(fleet, now)
    assert fleet.shrunk == [13]
    used = Usage()
    assert room_while_asleep(fleet, 100) == 1
    fleet.revision = Stub(id="2")
    assert room_while_asleep(fleet, 200) == 30


GIB = 1 << 30


class Pods:
    """Pods that compute all the time, in turn on nodes of two cores. Reports come late."""

    def __init__(self, nodes="a", size=0, available=8 * GIB, **allowance):
        self.names, self.size, self.allowance = nodes, size, Allowance(**allowance)
        self.node = Node(2, machine.Memory(10 * GIB, available))
        self.silent = False

    def read(self, workload, now):
        usage = Usage(cpu=now - 0.1, runnable=True, memory=self.size)
        node = self.names[int(workload) % len(self.names)]
        return None if self.silent else Reading(now - 0.1, usage, node, self.allowance)

    def nodes(self, workloads, now):
        return dict.fromkeys(self.names, self.node)


def settle(governor, now=10):
    """How many pods a function with an endless backlog comes to, up to 64."""
    fleet = fleet_of(1)
    for step in range(8):
        governor.room(fleet, now + step)
        room = governor.room(fleet, now + step + 0.2)
        if room:
            fleet_of(min(len(fleet.active) + room, 64), fleet)
    return fleet


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        (Pods(), 3),
        (Pods("abcd"), 12),
        # A token request is no reason to crowd the node.
        (Pods(cores=0.01), 3),
        # Four fit the node, so two wait for a node autoscaler.
        (Pods(cores=0.5), 6),
        (Pods(cores=1), 64),
        (Pods(cores=0.25, most_cores=0.25), 64),
        (Pods(cores=1, size=GIB, available=GIB), 1),
        (Pods(cores=1, size=GIB, available=GIB, memory=GIB), 64),
    ],
)
def test_pods_get_what_they_request_and_share_the_rest_of_their_nodes(pods, expected):
    governor = Governor(pods)
    fleet = settle(governor)
    assert len(fleet.active) == expected
    for now in (18, 19, 20):
        governor.trim(fleet, now)
    assert fleet.shrunk == []


@pytest.mark.parametrize(("node", "expected"), [("a", 0), ("b", 2)])
def test_only_a_function_on_the_same_node_takes_a_share(node, expected):
    pods = Pods("a")
    governor = Governor(pods)
    hog = settle(governor)
    pods.names, other = node, fleet_of(1)
    governor.room(other, 18)
    assert governor.room(other, 18.2) == expected
    assert len(hog.active) == 3


def test_a_pod_that_does_not_report_speaks_for_no_others():
    pods = Pods(cores=1)
    pods.silent = True
    assert len(settle(Governor(pods)).active) == 2
