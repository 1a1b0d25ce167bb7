"""How far real functions scale. The rates are in benchmarks/scaling.py."""

import json

from fissile.service.machine import usable_cores
from tests.support.waiting import eventually

BURN = """
until = time.process_time() + 0.15
while time.process_time() < until:
    pass
return str(os.getpid())
"""
TURN = """
note("began")
wait_for("compute")
while not is_open("stop"):
    pass
return "done"
"""


def test_a_backlog_that_needs_processors_gets_few_instances(flow):
    flow.function(BURN).trigger()
    flow.publish_lines(range(12 * usable_cores()))
    assert len(set(flow.data(12 * usable_cores()))) <= 2 * usable_cores()


def test_instances_that_turn_from_sleeping_to_computing_are_cut_back(flow):
    def ready():
        pods = json.loads(flow.api("GET", f"/v2/functions/{flow.name}/pods"))
        return sum(pod["state"] == "ready" for pod in pods)

    count = min(4 * usable_cores(), 64)
    flow.function(TURN).trigger().publish_lines(range(count))
    flow.journal(count)
    try:
        (flow.folder / "compute").touch()
        eventually(lambda: 0 < ready() <= 2.5 * usable_cores())
    finally:
        (flow.folder / "stop").touch()
    assert flow.data(count) == ["done"] * count
