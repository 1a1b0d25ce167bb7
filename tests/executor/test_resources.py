"""How many instances help, as pure decisions."""

import pytest

from fissile.executor.scaling import resources
from fissile.executor.scaling.resources import Footprint, demand_between, excess, room
from fissile.service import machine
from fissile.service.usage import Usage

MIB = 1 << 20
GIB = 1 << 30


@pytest.mark.parametrize(
    ("after", "demand"),
    [
        (Usage(cpu=1), 1),
        (Usage(cpu=0.1, queued=0.9), 1),
        (Usage(cpu=0.3), 0.3),
        # A sleeper that a busy machine keeps waiting.
        (Usage(cpu=0.001, queued=0.8), 0),
        (Usage(cpu=0.01, queued=0.5), 0),
        # One of hundreds that compute.
        (Usage(cpu=0.005, queued=0.995), 1),
        # Eight threads that share one lock, and two that do not.
        (Usage(cpu=0.6, queued=7), 1),
        (Usage(cpu=2), 2),
    ],
)
def test_demand_is_the_time_that_an_instance_runs_or_would(after, demand):
    assert demand_between(Usage(), after, 1) == pytest.approx(demand)


def test_a_poller_that_is_twice_seen_runnable_is_still_a_sleeper():
    after = Usage(cpu=0.01, queued=0.3, runnable=True)
    assert demand_between(Usage(runnable=True), after, 2) == 0


def test_an_instance_under_a_cpu_quota_demands_all_the_time_that_it_is_runnable():
    assert demand_between(Usage(runnable=True), Usage(cpu=0.2, runnable=True), 1) == 1


@pytest.mark.parametrize(
    ("footprint", "spare", "expected"),
    [
        (Footprint(unmeasured=1), GIB, 3),
        (Footprint([1]), GIB, 5),
        (Footprint([1] * 6), GIB, 0),
        (Footprint([1, 1], starting=4), GIB, 0),
        # Those that have had no call yet do not pass for sleepers.
        (Footprint([1, 0, 0, 0]), GIB, 5),
        (Footprint([0] * 4), GIB, 60),
        (Footprint([0.25] * 8), GIB, 16),
        (Footprint([0] * 8, starting=1, load_cpu=2), GIB, 3),
        (Footprint([0] * 8, size=300 * MIB), GIB, 3),
        (Footprint([0], size=300 * MIB), -GIB, 0),
    ],
)
def test_instances_are_added_while_processors_and_memory_last(footprint, spare, expected):
    assert room(footprint, 4, spare) == expected


def test_a_function_always_has_room_for_its_first_instance():
    assert room(Footprint(size=GIB), 0.1, -GIB) == 1


def test_memory_that_new_instances_have_yet_to_take_is_not_spare():
    assert resources.spare_memory(10 * GIB, 4 * GIB, [Footprint(growth=GIB)] * 2) == GIB


def test_busy_functions_share_the_cores_and_sleepers_take_none():
    assert resources.share_of_cores(8, [Footprint([0.001] * 64)]) == 8
    assert resources.share_of_cores(8, [Footprint([1])]) == 7
    assert resources.share_of_cores(8, [Footprint([1] * 12)] * 3) == 2


@pytest.mark.parametrize(
    ("footprint", "available", "expected"),
    [
        (Footprint([1] * 4), 5 * GIB, 0),
        (Footprint([1] * 64), 5 * GIB, 61),
        (Footprint([0.01] * 64), 5 * GIB, 0),
        (Footprint([0] * 9, size=300 * MIB), 200 * MIB, 3),
        (Footprint([0] * 9, size=20 * MIB), 200 * MIB, 0),
        (Footprint([0], size=9 * GIB), 0, 0),
    ],
)
def test_instances_that_do_harm_are_ended(footprint, available, expected):
    assert excess(footprint, 2, 10 * GIB, available) == expected


def test_the_limits_of_a_cgroup_and_of_those_above_it_count(tmp_path):
    (own := tmp_path / "own").mkdir()
    for folder, cpu, most in ((tmp_path, "50000", 512 * MIB), (own, "max", "max")):
        (folder / "cgroup.controllers").write_text("cpu memory\n")
        (folder / "cpu.max").write_text(f"{cpu} 100000\n")
        (folder / "memory.max").write_text(f"{most}\n")
        (folder / "memory.stat").write_text(f"anon {400 * MIB}\nfile {90 * MIB}\nshmem {MIB}\n")
    assert machine.usable_cores(own) == 1
    assert machine.memory(own) == (512 * MIB, 111 * MIB)
