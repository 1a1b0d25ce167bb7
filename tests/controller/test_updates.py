"""`next_plan` decides, from resources and ready instances alone, when a function switches."""

from datetime import UTC, datetime

import pytest

from fissile.components.controller.admission.changes import Write
from fissile.components.controller.admission.drafting import admit
from fissile.components.controller.catalog import Catalog
from fissile.components.controller.planning import updates
from fissile.components.controller.planning.revisions import revision_of
from fissile.model.plans import Revision
from fissile.model.resources.configuration import Secret
from fissile.model.resources.function import Function
from fissile.model.resources.kinds import KINDS
from tests.controller.harness import environment, function, literal, package, secret

BUILDER = {"builder": {"image": "fission/python-builder"}}
READS_KEY = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "url"}}}]


class World:
    def __init__(self):
        self.catalog, self.plan = Catalog(), None
        self.write(environment(**BUILDER), secret(url="1"), package(), function(env=READS_KEY))
        self.first = self.step(self.plan.id)

    @property
    def function(self):
        return self.catalog.get(Function, "default", "hello")

    @property
    def desired(self):
        return revision_of(self.function, self.catalog)

    def write(self, *documents):
        kinds = {kind.__name__: kind for kind in KINDS}
        writes = [Write(kinds[it["kind"]], "default", it, "apply") for it in documents]
        for change in admit(self.catalog, writes, [], datetime.now(UTC))[0].steps:
            self.catalog.set(change.subject.key, change.new)
        return self.step()

    def step(self, *ready):
        """Checks that a controller which knows only the stored plan has nothing to change."""
        self.plan = updates.next_plan(self.function, self.desired, self.plan, self.catalog, ready)
        stored = Revision.model_validate_json(self.plan.model_dump_json(exclude_none=True))
        for seen in (ready, ()):
            again = updates.next_plan(self.function, self.desired, stored, self.catalog, seen)
            assert again == stored
        return self.plan

    def fail(self, detail="Traceback"):
        self.plan = updates.after_failed_load(self.plan, self.plan.update.revision.id, "no", detail)
        return self.step()


@pytest.fixture
def world():
    return World()


def test_it_switches_when_the_new_revision_is_ready_and_not_before(world):
    waiting = world.write(package(code=b"new"))
    assert (waiting.id, waiting.update.reason) == (world.first.id, "Loading")
    assert world.step(world.first.id) == waiting
    switched = world.step(waiting.update.target)
    assert (switched.id, switched.update, switched.loaded) == (world.desired.id, None, True)


def test_a_revert_to_the_serving_code_needs_no_load(world):
    world.write(package(code=b"broken"))
    assert world.fail().update.reason == "LoadFailed"
    assert world.write(package()) == world.first


def test_a_late_word_of_an_earlier_update_does_not_decide_a_later_one(world):
    earlier = world.write(package(code=b"one")).update.target
    later = world.write(package(code=b"two"))
    assert updates.after_failed_load(later, earlier, "no", "") == later == world.step(earlier)


def test_asking_again_makes_a_new_attempt(world):
    world.write(package(code=b"broken"))
    world.plan = updates.asked_again(world.fail(), False)
    update = world.step().update
    assert (update.reason, update.loading, update.attempt, update.detail) == (
        "Loading",
        True,
        1,
        "",
    )


def test_no_check_holds_for_its_own_change_only(world):
    assert world.write(package(source=literal(b"one"))).update.reason == "Building"
    world.plan = updates.asked_again(world.plan, True)
    assert world.step().update.unchecked
    assert world.write(package(code=b"broken")).id == world.first.id
    world.plan = updates.asked_again(world.fail(), True)
    assert world.step().id == world.desired.id


def test_a_secret_that_loses_a_key_leaves_the_function_serving(world):
    plan = world.write(secret(other="1"))
    assert (plan.id, plan.obstacle, plan.update.reason) == (world.first.id, None, "KeyNotFound")
    assert not plan.update.own_change


@pytest.mark.parametrize("waiting", [False, True])
def test_deleting_a_secret_stops_the_function(world, waiting):
    if waiting:
        world.write(function(env=READS_KEY, entrypoint="main.missing"))
        world.fail()
    world.catalog.set(Secret.key_for("default", "db"), None)
    assert "does not exist" in world.step().obstacle.message


def test_a_secret_reaches_the_serving_code_while_a_broken_update_waits(world):
    world.write(package(code=b"broken"))
    world.fail()
    world.write(secret(url="2"))
    refreshed = world.fail().update.revision
    plan = world.step(refreshed.id)
    assert (plan.id, plan.code) == (refreshed.id, world.first.code)
    assert (plan.configuration, plan.update.reason) == (world.desired.configuration, "LoadFailed")


def test_a_function_made_again_under_its_name_inherits_nothing(world):
    world.write(package(code=b"broken"))
    world.catalog.set(world.function.key, None)
    assert world.write(function()) == world.desired


def test_a_plan_too_large_for_the_bus_loses_its_traceback_and_then_says_so(world):
    world.write(function(env=[{"name": "A", "value": "x" * 20_000}]))
    failed = world.fail("y" * 16_000)
    assert updates.fitted(failed, 50_000) == failed
    shorter = updates.fitted(failed, 30_000).update
    assert (shorter.detail, shorter.message, shorter.revision) == ("", "no", world.desired)
    world.plan = shortest = updates.fitted(failed, 10_000)
    assert (shortest.id, shortest.update.loading) == (world.first.id, False)
    assert "max_payload" in shortest.update.message
    assert updates.fitted(world.step(), 10_000) == shortest
