"""The decisions behind releases, with no bus."""

from datetime import UTC, datetime

import pytest

from fissile.components.controller.admission.changes import Refusal
from fissile.components.controller.planning import provisioning, versions
from fissile.components.controller.planning.canaries import fails
from fissile.components.controller.planning.revisions import revision_of
from fissile.model.resources.canary import CanaryConfigSpec
from fissile.model.resources.function import Function
from fissile.model.resources.versions import FunctionAlias
from tests.controller.harness import environment, function, manifest, route, subscription
from tests.controller.world import World

NIGHT = {"name": "night", "start": "0 22 * * *", "duration": "8h", "target": 0}
SALE = {"name": "sale", "start": "CRON_TZ=Asia/Tokyo 0 8 * * *", "duration": "1h", "target": 9}


def digest(number):
    return f"sha256:{number:064x}"


def version(number):
    return manifest(
        "FunctionVersion",
        f"hello-v{number}",
        functionName="hello",
        functionUID="uid",
        functionGeneration=1,
        sequence=number,
        snapshot=function()["spec"],
        packageDigest=digest(number),
        publishedAt="2026-01-01T00:00:00Z",
        envObservedGeneration=1,
    )


def alias(**spec):
    return manifest("FunctionAlias", "live", functionName="hello", **spec)


def at(day, hour):
    return datetime(2026, 3, day, hour, tzinfo=UTC)


@pytest.mark.parametrize(
    ("now", "target", "until"),
    [
        (at(1, 12), 2, at(1, 22)),
        (at(1, 22), 0, at(1, 23)),
        (at(1, 23), 9, at(2, 0)),
        (at(2, 0), 0, at(2, 6)),
        (at(2, 6), 2, at(2, 22)),
    ],
)
def test_the_highest_open_window_sets_the_target(now, target, until):
    provision = {"target": 2, "windows": [NIGHT, SALE]}
    found, _ = Function.parse(function(provisionedConcurrency=provision))
    assert provisioning.asked_target(found, now) == target
    assert provisioning.next_change(found, now) == until


def test_a_target_above_the_cap_is_clamped_and_says_so():
    found, _ = Function.parse(function(provisionedConcurrency={"target": 5}, concurrency=3))
    status = provisioning.with_provision_status(found, 3, at(1, 0)).status
    assert (status.provisioned_target, status.provisioned_spec_target) == (3, 5)
    assert status.condition("Provisioned").reason == "ProvisionedClamped"


@pytest.mark.parametrize(("failures", "rolls_back"), [(100, False), (109, False), (110, True)])
def test_the_failure_percentage_is_truncated(failures, rolls_back):
    spec = CanaryConfigSpec(trigger="t", new_function="a", old_function="b", failure_threshold=10)
    assert fails(spec, 1000, failures) is rolls_back


def test_an_alias_serves_its_last_version_until_its_digest_is_published():
    world = World()

    def state():
        found = world.catalog.get(FunctionAlias, "default", "live")
        world.catalog.set(found.key, versions.with_resolution(found, world.catalog, at(1, 0)))
        resolved, drift, _ = versions.alias_conditions(found, world.catalog)
        return versions.alias_of(found, world.catalog).weights, resolved.reason, drift.status

    world.apply(version(1), alias(packageDigest=digest(1)))
    assert state() == ({"hello-v1": 100}, "Resolved", "False")
    world.apply(alias(packageDigest=digest(2)))
    assert state() == ({"hello-v1": 100}, "DigestUnmatched", "False")
    world.apply(version(2), environment(poolsize=1))
    assert state() == ({"hello-v2": 100}, "Resolved", "True")


def test_an_async_outcome_can_go_to_an_alias():
    world = World()
    to = {"function": {"name": "hello", "alias": "live"}}
    verdict = world.apply(function("first", "hello", invocation={"onSuccess": to}))
    assert any("has no alias 'live'" in warning for warning in verdict.warnings)
    assert revision_of(verdict.writes[0].new, world.catalog).on_success.alias == "live"


ALIASED = route(functionref={"name": "hello", "alias": "live"})
OWNED = {"metadata": {"name": "live", "annotations": {"fission-uid": "1"}}}


@pytest.mark.parametrize(
    ("documents", "kind", "said"),
    [
        ([], "HTTPTrigger", "'hello' does not exist"),
        ([route()], "HTTPTrigger", "--function hello --function-alias canary-1"),
        ([subscription("hello")], "MessageQueueTrigger", "--function-alias"),
        ([ALIASED], "HTTPTrigger", "has no alias 'live'"),
        ([ALIASED, alias(version="hello-v2")], "HTTPTrigger", "not at the old version"),
        ([ALIASED, alias(packageDigest=digest(1))], "HTTPTrigger", "follows a digest"),
        ([ALIASED, alias(version="hello-v1") | OWNED], "HTTPTrigger", "belongs to a spec folder"),
    ],
)
def test_a_canary_that_could_not_run_is_refused(documents, kind, said):
    world = World()
    world.apply(version(1), version(2), *documents)
    ends = {"oldfunction": "hello-v1", "newfunction": "hello-v2"}
    with pytest.raises(Refusal, match=said):
        world.apply(manifest("CanaryConfig", "next", trigger="hello", triggerKind=kind, **ends))
