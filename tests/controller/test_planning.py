import pytest

from fissile.components.controller.planning.conditions import conditions_of
from fissile.components.controller.planning.routes import route_of
from fissile.model import plans
from fissile.model.resources.http_trigger import HTTPTrigger
from tests.controller.harness import (
    environment,
    function,
    manifest,
    package,
    route,
    secret,
    subscription,
    timer,
)
from tests.controller.world import World


def using_db(**spec):
    return function(**{"secrets": ["db"]} | spec)


def strategy(**fields):
    return {"InvokeStrategy": {"ExecutionStrategy": fields}}


@pytest.mark.parametrize(
    ("change", "rolls"),
    [
        (package(code=b"x = 2"), True),
        (secret(password="b"), True),
        (using_db(entrypoint="other"), True),
        (using_db(env=[{"name": "A", "value": "1"}]), True),
        (using_db(requestsPerPod=4), True),
        (environment(runtime={"image": "fission/python-env-3.12"}), True),
        (environment(poolsize=9), False),
        (using_db(functionTimeout=5, concurrency=3, idletimeout=1), False),
        (secret(password="a") | {"metadata": {"name": "db", "labels": {"a": "b"}}}, False),
        (secret("unrelated", password="b"), False),
    ],
)
def test_the_id_follows_what_instances_depend_on(change, rolls):
    world = World()
    before = world.revision.id
    assert world.apply(change).steps
    assert (world.revision.id != before) == rolls


def test_the_id_says_nothing_about_a_secret():
    world = World()
    before = world.revision
    stored = world.catalog.items["secrets.default.db"]
    world.catalog.set(stored.key, stored.model_copy(update={"data": {"password": "Yg=="}}))
    assert world.revision == before


def test_settings_reach_the_revision():
    world = World()
    assert world.revision.async_retry == plans.Retry(attempts=5, base=1, max_age=6 * 3600)
    world.apply(
        function(
            **strategy(ExecutorType="newdeploy", MinScale=2, MaxScale=4),
            envFrom=[{"prefix": "DB_", "secretRef": {"name": "db"}}],
            env=[{"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}],
            invocation={"onSuccess": {"topic": {"topic": "ok"}}, "onFailure": {"function": "f"}},
        )
    )
    found, db = world.revision, plans.Mount(kind="secret", name="db")
    assert (found.strategy, found.min_instances, found.max_instances) == ("newdeploy", 2, 4)
    assert found.variables == (
        plans.Variable(name="DB_", source=db),
        plans.Variable(name="P", source=db, key="password"),
    )
    assert (found.on_success.topic, found.on_failure.function, found.obstacle) == ("ok", "f", None)


@pytest.mark.parametrize(
    ("spec", "obstacle"),
    [
        ({"configmaps": ["flags"]}, "configmap 'flags' does not exist"),
        ({"envFrom": [{"secretRef": {"name": "no"}}]}, "secret 'no' does not exist"),
        ({"envFrom": [{"secretRef": {"name": "no", "optional": True}}]}, None),
        (
            {"env": [{"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": "pin"}}}]},
            "secret 'db' has no key 'pin'",
        ),
    ],
)
def test_what_is_missing_is_an_obstacle_and_a_warning(spec, obstacle):
    world = World()
    warnings = world.apply(function(**spec)).warnings
    if obstacle is None:
        assert (world.revision.obstacle, warnings) == (None, [])
    else:
        assert obstacle in world.revision.obstacle.message
        assert obstacle in warnings[0]
        assert not world.revision.obstacle.passing


def test_a_route_carries_weights_and_async_settings():
    world = World()
    weights = {"hello": 80, "next": 20}
    settings = {"invocationMode": "async", "delay": "1m", "deduplicate": {"header": "X-Id"}}
    world.apply(route(functionref={"functionweights": weights}, url="", prefix="/p", **settings))
    found = route_of(world.catalog.get(HTTPTrigger, "default", "hello"), world.catalog)
    assert (found.path, found.is_prefix, found.target.weights) == ("/p", True, weights)
    assert (found.asynchronous, found.delay) == (True, 60)
    assert found.deduplicate == plans.Deduplication(header="X-Id", window=86_400)


CONTAINER = strategy(ExecutorType="container", MaxScale=1)
POD = {"containers": [{"name": "app", "image": "app"}]}


@pytest.mark.parametrize(
    ("document", "named", "works"),
    [
        (function(state={"backend": "redis"}), "spec.state.backend", True),
        (function(provisionedConcurrency={"target": 1}, onceOnly=True), "with onceOnly", True),
        (function(resources={"limits": {"cpu": "1"}}), "spec.resources", True),
        (function(**strategy(TargetCPUPercent=50)), "TargetCPUPercent", True),
        (manifest("Function", "c", podspec=POD, **CONTAINER), "ExecutorType container", False),
        (environment(runtime={"image": "fission/jvm-env"}), "of an unknown language", False),
        (environment(imagepullsecret="s"), "spec.imagepullsecret", True),
        (package(deployment={"oci": {"image": "a"}}), "spec.deployment.oci", False),
        (route(createingress=True), "spec.createingress", True),
        (subscription(messageQueueType="gcp-pubsub"), "outside broker", False),
    ],
)
def test_what_is_not_honoured_is_named(document, named, works):
    world = World()
    verdict = world.apply(document)
    assert any(named in it and "not supported yet" in it for it in verdict.warnings)
    ready = conditions_of(verdict.writes[0].new, world.catalog, has_lanes=True)[-1]
    assert (ready.type, ready.status) == ("Ready", str(works))
    assert works or ready.reason == "NotSupported"


def test_plain_manifests_get_no_warning():
    variables = {"image": "fission/python-env", "container": {"env": [{"name": "A", "value": "1"}]}}
    documents = (environment(runtime=variables), function(), route(), timer(), subscription())
    assert World().apply(*documents).warnings == []
