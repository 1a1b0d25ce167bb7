"""How demand and the autoscaler share a Deployment's scale."""

from fissile.executor.backends.kubernetes.autoscaling import Demand, Scale
from fissile.model.plans import Revision


def revision(least=0):
    limits = {"min_instances": least, "max_instances": 10, "idle_timeout": 60}
    return Revision(id="r", namespace="default", name="f", **limits)


def asked(wanted):
    demand = Demand()
    demand.ask(wanted, 0)
    return demand


def test_demand_raises_the_floor_up_to_the_maximum():
    assert Demand().scale(revision(), 0, [], False, 0) == Scale(0, 0)
    assert Demand().scale(revision(2), 0, [], False, 0) == Scale(2, 2)
    assert asked(4).scale(revision(), 0, [], False, 1) == Scale(4, 4)
    assert asked(40).scale(revision(), 0, [], True, 1) == Scale(10, 10)


def test_without_metrics_idle_replicas_go():
    demand = asked(4)
    assert demand.scale(revision(), 4, [0, 0, 0, 50], False, 59) == Scale(4, 4)
    assert demand.scale(revision(), 4, [0, 0, 60, 60], False, 61) == Scale(2, 2)
    assert demand.scale(revision(), 2, [60, 60], False, 121) == Scale(0, 0)


def test_a_small_demand_does_not_keep_an_old_large_one_alive():
    demand = asked(8)
    demand.ask(2, 50)
    assert demand.scale(revision(), 8, [0] * 8, False, 61) == Scale(2, 2)


def test_what_the_autoscaler_added_is_left_to_it_until_all_is_idle():
    demand = asked(2)
    assert demand.scale(revision(), 6, [1] * 6, True, 2) == Scale(2, 6)
    assert demand.scale(revision(), 6, [1] * 5 + [70], True, 71) == Scale(1, 6)
    assert demand.scale(revision(1), 6, [70] * 6, True, 200) == Scale(1, 6)
    assert demand.scale(revision(), 6, [70] * 6, True, 200) == Scale(0, 0)
