"""Each rule of each kind: the field that is blamed, and the meaning of what is accepted."""

import base64

import pytest

from fissile.model.errors import Invalid
from fissile.model.resources.kinds import parse_resource
from fissile.model.resources.languages import language_of_image
from tests.resources.documents import DIGEST, FUNCTION, document, parsed, refusal

URL = "https://example.test/a.zip"
EXECUTION = "InvokeStrategy.ExecutionStrategy"
WEIGHTS = {"type": "function-weights", "functionweights": {"a": 50, "b": 50}}
WINDOW = {"name": "day", "start": "@daily", "duration": "1h", "target": 0}


def strategy(executor, **fields):
    return {"InvokeStrategy": {"ExecutionStrategy": {"ExecutorType": executor, **fields}}}


def runtime(**fields):
    return {"runtime": {"image": "python-env", **fields}}


def secured(**context):
    return {"name": "a", "securityContext": context}


def git(url=URL, **fields):
    return {"source": {"type": "git", "url": url, **fields}}


def literal(size):
    return {"deployment": {"literal": base64.b64encode(bytes(size)).decode()}}


def in_async(**fields):
    return {"invocationMode": "async", **fields}


def windows(*items):
    return {"provisionedConcurrency": {"target": 1, "windows": list(items)}}


REFUSED = {
    "Environment": [
        ({"version": 4}, "version"),
        ({"poolsize": -1}, "poolsize"),
        ({"poolsize": True}, "poolsize"),
        ({"terminationGracePeriod": -1}, "terminationGracePeriod"),
        ({"allowedFunctionsPerContainer": "two"}, "allowedFunctionsPerContainer"),
        ({"resources": {"limits": {"memory": "1 gig"}}}, "resources.limits.memory"),
        ({"resources": {"limit": {"cpu": 1}}}, "resources.limit"),
        ({"runtime": {"container": {"name": "a"}}}, "runtime.image"),
        (runtime(container={"args": [float("nan")]}), "runtime.container.args[0]"),
        (runtime(language="cobol"), "runtime.language"),
        (runtime(podspec={"hostNetwork": True}), "runtime.podspec.hostNetwork"),
        (runtime(podspec={"hostPID": False, "HOSTPID": True}), "runtime.podspec.hostPID"),
        ({"builder": {"podspec": {"serviceAccount": "a"}}}, "builder.podspec.serviceAccount"),
        (
            runtime(container=secured(privileged=True)),
            "runtime.container.securityContext.privileged",
        ),
        (
            runtime(container=secured(capabilities={"add": ["NET_BIND_SERVICE", "SYS_ADMIN"]})),
            "runtime.container.securityContext.capabilities.add[1]",
        ),
        (
            runtime(podspec={"containers": [{"name": "other", "image": "python-env"}]}),
            "runtime.podspec.containers[0].name",
        ),
    ],
    "Package": [
        ({"environment": {"name": "a", "namespace": "other"}}, "environment.namespace"),
        ({"environment": {"name": ""}, "buildcmd": "make"}, "environment"),
        (literal(262_145), "deployment.literal"),
        ({"deployment": {"literal": "not base64"}}, "deployment.literal"),
        ({"deployment": {"literal": "aGk=", "url": URL}}, "deployment"),
        ({"deployment": {"url": "file:///a.zip"}}, "deployment.url"),
        ({"deployment": {"url": "archive://code"}}, "deployment.url"),
        ({"deployment": {"url": "fissile://archives/../a"}}, "deployment.url"),
        ({"source": {"url": URL, "checksum": {"sum": "ab"}}}, "source.checksum.sum"),
        (
            {"source": {"url": URL, "checksum": {"type": "md5", "sum": DIGEST}}},
            "source.checksum.type",
        ),
        ({"source": {"url": URL, "ref": "main"}}, "source.ref"),
        ({"source": {"oci": {"image": "a"}}}, "source.oci"),
        ({"deployment": {"oci": {"image": "a", "subPath": "/a"}}}, "deployment.oci.subPath"),
        (
            {"deployment": {"oci": {"image": "a@b", "digest": f"sha256:{DIGEST}"}}},
            "deployment.oci.digest",
        ),
        (git("--option"), "source.url"),
        (git("ext::helper"), "source.url"),
        (git(""), "source.url"),
        (git(ref="--option"), "source.ref"),
        (git(subpath="/a/../.."), "source.subpath"),
    ],
    "Function": [
        ({"environment": None}, "environment.name"),
        ({"package": {"functionName": "main"}}, "package.packageref.name"),
        (
            {"package": {"packageref": {"name": "a", "namespace": "b"}}},
            "package.packageref.namespace",
        ),
        ({"secrets": [{"name": "a", "namespace": "other"}]}, "secrets[0].namespace"),
        ({"secrets": [{"name": "a", "mountPath": "a/../.."}]}, "secrets[0].mountPath"),
        ({"secrets": [{"name": "a", "mountPath": "a\\b"}]}, "secrets[0].mountPath"),
        (
            {"configmaps": [{"name": "a", "mountPath": "x"}, {"name": "b", "mountPath": "./x/"}]},
            "configmaps[1].mountPath",
        ),
        ({"secrets": ["a", {"name": "b", "mountPath": "default/a"}]}, "secrets[1].mountPath"),
        ({"env": [{"name": "A"}, {"name": "A"}]}, "env[1].name"),
        ({"env": [{"name": "FISSION_URL"}]}, "env[0].name"),
        ({"env": [{"name": "FISSILE_TOKEN"}]}, "env[0].name"),
        ({"env": [{"name": "https_proxy"}]}, "env[0].name"),
        ({"env": [{"name": "A=B"}]}, "env[0].name"),
        (
            {"env": [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "a"}}}]},
            "env[0].valueFrom",
        ),
        ({"envFrom": [{"prefix": "A"}]}, "envFrom[0]"),
        (strategy("lambda"), f"{EXECUTION}.ExecutorType"),
        (strategy("newdeploy"), f"{EXECUTION}.MaxScale"),
        (strategy("newdeploy", MinScale=3, MaxScale=2), f"{EXECUTION}.MaxScale"),
        (strategy("poolmgr", TargetCPUPercent=101), f"{EXECUTION}.TargetCPUPercent"),
        (strategy("container", MaxScale=1), "podspec"),
        (strategy("container", MaxScale=1) | {"podspec": {"a": 1}, "state": {}}, "state"),
        (strategy("newdeploy", MaxScale=1) | windows(), "provisionedConcurrency"),
        (
            {"podspec": {"initContainers": [secured(allowPrivilegeEscalation=True)]}},
            "podspec.initContainers[0].securityContext.allowPrivilegeEscalation",
        ),
        (windows(WINDOW, WINDOW), "provisionedConcurrency.windows[1].name"),
        (windows(WINDOW | {"start": "noon"}), "provisionedConcurrency.windows[0].start"),
        (
            windows(*(WINDOW | {"name": f"w{n}"} for n in range(33))),
            "provisionedConcurrency.windows",
        ),
        (
            {"streaming": {"idleTimeoutSeconds": 9, "maxDurationSeconds": 8}},
            "streaming.maxDurationSeconds",
        ),
        ({"invocation": {"maxAge": "169h"}}, "invocation.maxAge"),
        ({"invocation": {"retry": {"maxAttempts": 0}}}, "invocation.retry.maxAttempts"),
        (
            {"invocation": {"onSuccess": {"function": "a", "topic": {"topic": "b"}}}},
            "invocation.onSuccess",
        ),
        (
            {"invocation": {"onFailure": {"topic": {"topic": "a..b"}}}},
            "invocation.onFailure.topic.topic",
        ),
        ({"versioning": {"retain": 0}}, "versioning.retain"),
        ({"tool": {}}, "tool.description"),
        ({"tool": {"description": "a", "inputSchema": {"a": 1}}}, "tool.inputSchema.type"),
        ({"publishes": ["ok", "a.>.b"]}, "publishes[1]"),
        ({"publishes": "orders"}, "publishes"),
    ],
    "HTTPTrigger": [
        *(
            ({"relativeurl": path}, "relativeurl")
            for path in ["", "/", "a", "/a/../b", "/readyz", "/fission-function/a", "/{a", "/{a:(}"]
        ),
        ({"prefix": "/auth/login"}, "prefix"),
        ({"methods": ["GET", "FETCH"]}, "methods[1]"),
        ({"host": "https://example.test"}, "host"),
        ({"functionref": {"name": "a", "alias": "b", "version": "c"}}, "functionref.version"),
        ({"functionref": WEIGHTS | {"alias": "live"}}, "functionref.alias"),
        ({"functionref": {"functionweights": {"a": 0}}}, "functionref.functionweights"),
        ({"functionref": {"functionweights": {"a": -1, "b": 2}}}, "functionref.functionweights.a"),
        ({"delay": "1s"}, "delay"),
        ({"deduplicate": {"header": "X-Id"}}, "deduplicate"),
        (in_async(delay="366d1s"), "delay"),
        (in_async(deduplicate={"window": "1h"}), "deduplicate"),
        (in_async(deduplicate={"header": "a", "field": "b"}), "deduplicate"),
        (in_async(deduplicate={"header": "X Id"}), "deduplicate.header"),
        (in_async(deduplicate={"field": "a..b"}), "deduplicate.field"),
        (in_async(deduplicate={"field": "a", "window": "8d"}), "deduplicate.window"),
        ({"corsConfig": {"allowOrigins": ["https://a.test/"]}}, "corsConfig.allowOrigins[0]"),
        (
            {"corsConfig": {"allowOrigins": ["*"], "allowCredentials": True}},
            "corsConfig.allowCredentials",
        ),
        ({"corsConfig": {"exposeHeaders": ["a\r\nb: c"]}}, "corsConfig.exposeHeaders[0]"),
        ({"routeConfig": {"provider": "gateway"}}, "routeConfig.gateway.parentRefs"),
    ],
    "TimeTrigger": [
        ({"cron": "* * *"}, "cron"),
        ({"timezone": "Mars/Olympus"}, "timezone"),
        ({"subpath": "/a b"}, "subpath"),
        ({"catchUp": "some"}, "catchUp"),
        ({"functionref": WEIGHTS}, "functionref.type"),
        ({"respTopic": "a.*"}, "respTopic"),
        ({"maxRetries": -1}, "maxRetries"),
        ({"maxAge": "0s"}, "maxAge"),
        ({"backoffBase": "2s", "backoffCap": "1s"}, "backoffCap"),
    ],
    "MessageQueueTrigger": [
        ({"topic": "a b"}, "topic"),
        ({"respTopic": "words.in"}, "respTopic"),
        ({"errorTopic": "words.in"}, "errorTopic"),
        ({"errorTopic": "errors.>"}, "errorTopic"),
        ({"messageQueueType": "Kaf ka"}, "messageQueueType"),
        ({"messageQueueType": "kafka", "mqtkind": "fission", "topic": "-a"}, "topic"),
        ({"contentType": "a\r\nb: c"}, "contentType"),
        ({"batchSize": 1001}, "batchSize"),
        ({"batchSize": 0}, "batchSize"),
        ({"maxConcurrency": 0}, "maxConcurrency"),
        *(({"rate": rate}, "rate") for rate in [0, "fast", float("inf"), True]),
        ({"filter": "total > 5"}, "filter"),
        ({"minReplicaCount": 3, "maxReplicaCount": 2}, "maxReplicaCount"),
        ({"podspec": {"volumes": [{"name": "a"}]}}, "podspec.volumes"),
        ({"podspec": {"containers": [{"image": "a"}]}}, "podspec.containers[0].image"),
    ],
    "KubernetesWatchTrigger": [({"namespace": "other"}, "namespace"), ({"type": "a/b"}, "type")],
    "CanaryConfig": [
        ({"weightincrement": 0}, "weightincrement"),
        ({"duration": "soon"}, "duration"),
        ({"newfunction": "old"}, "newfunction"),
    ],
    "FunctionVersion": [({"snapshot": FUNCTION | {"versioning": {}}}, "snapshot.versioning")],
    "FunctionAlias": [
        ({"packageDigest": f"sha256:{DIGEST}"}, ""),
        ({"version": ""}, ""),
        ({"weight": 0}, "weight"),
        ({"secondaryVersion": "other-v1"}, "secondaryVersion"),
    ],
}


@pytest.mark.parametrize(
    ("kind", "spec", "blamed"), [(kind, *case) for kind in REFUSED for case in REFUSED[kind]]
)
def test_a_broken_rule_blames_its_field(kind, spec, blamed):
    assert list(refusal(document(kind, **spec))) == [f"spec.{blamed}".rstrip(".")]


def test_the_names_of_versions_and_aliases_stay_apart():
    assert refusal(document("FunctionVersion", sequence=2)) == {
        "metadata.name": "must be 'hello-v2'"
    }
    assert list(refusal(document("FunctionAlias", functionName="hello"))) == ["metadata.name"]


@pytest.mark.parametrize(
    ("kind", "spec", "warning"),
    [
        ("Environment", {"version": 2, "poolsize": 5}, "poolsize needs version 3"),
        ("Environment", runtime(container={"a": 1}, podspec={"containers": [{"a": 2}]}), "wins"),
        ("HTTPTrigger", {"methods": []}, "matches no request"),
        ("HTTPTrigger", {"prefix": "/p"}, "relativeurl is ignored"),
        ("MessageQueueTrigger", {"topic": "a.>", "respTopic": "a.out"}, "feeds itself"),
        ("MessageQueueTrigger", {"batchWindow": "1s"}, "no effect"),
    ],
)
def test_a_setting_that_misleads_is_warned_about(kind, spec, warning):
    [given] = parse_resource(document(kind, **spec))[1]
    assert warning in given


@pytest.mark.parametrize(
    ("kind", "change"), [("Environment", {"version": 2}), ("FunctionVersion", {"functionUID": "b"})]
)
def test_what_is_immutable_cannot_change(kind, change):
    parsed(kind).check_update(parsed(kind))
    with pytest.raises(Invalid, match="cannot change"):
        parsed(kind, **change).check_update(parsed(kind))


@pytest.mark.parametrize(
    ("image", "language"),
    [
        ("fission/python-env", "python"),
        ("example.test:5000/go/python-env-3.9:node", "python"),
        ("python3-postgres", "python"),
        ("fission/python-fastapi-env:latest", "python-fastapi"),
        (f"fission/node-env-22@sha256:{DIGEST}", "node"),
        ("nodejs-nextjs-env", "node"),
        ("fission/go-env-1.26", "go"),
        ("binary-buster-env", "binary"),
        ("wasm-env", "wasm"),
        ("python/mongo-env", None),
        ("fission/jvm-env", None),
        ("", None),
    ],
)
def test_the_language_of_an_image(image, language):
    assert language_of_image(image) == language


def test_an_environment_s_language_and_pool():
    assert parsed("Environment").spec.language == "python"
    assert parsed("Environment", **runtime(language="go")).spec.language == "go"
    assert parsed("Environment", poolsize=7).spec.effective_pool_size == 7
    assert parsed("Environment", poolsize=7, version=1).spec.effective_pool_size == 3


def test_archives():
    full = parsed("Package", **literal(262_144)).spec
    assert full.deployment.literal_bytes == bytes(262_144)
    stored = parsed("Package", source={"url": f"fissile://archives/{DIGEST}"}).spec
    assert stored.source.stored_digest == DIGEST
    in_specs = document("Package", source={"url": "archive://My code"})
    assert parse_resource(in_specs, in_specs=True)[0].spec.source.url == "archive://My code"


def test_a_function_s_defaults():
    spec = parsed("Function").spec
    assert (spec.executor_type, spec.execution.specialization_timeout) == ("poolmgr", 120)
    assert (spec.function_timeout, spec.idle_timeout) == (60, 120)
    assert (spec.concurrency, spec.requests_per_pod) == (500, 1)
    assert (spec.invocation.retry.max_attempts, spec.invocation.max_age_seconds) == (5, 6 * 3600)


def test_a_container_function_needs_no_environment_or_package():
    empty = {"name": "", "namespace": ""}
    spec = parsed(
        "Function",
        environment=empty,
        package={"packageref": empty},
        podspec={"containers": [{"name": "a", "image": "b"}]},
        **strategy("container", MaxScale=1),
    ).spec
    assert (spec.environment.name, spec.package.package_ref.name) == ("", "")


def test_what_a_function_reads_and_may_publish():
    spec = parsed(
        "Function",
        secrets=["files"],
        env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": "one", "key": "k"}}}],
        envFrom=[{"secretRef": {"name": "whole"}}, {"configMapRef": {"name": "flags"}}],
        publishes=["orders.*"],
    ).spec
    assert (spec.secret_names, spec.config_map_names) == ({"files", "one", "whole"}, {"flags"})
    assert [spec.may_publish(topic) for topic in ("orders.new", "orders")] == [True, False]


def test_a_route_s_methods_include_the_older_field():
    spec = parsed("HTTPTrigger", methods=["get", "PUT"], method="GET").spec
    assert spec.all_methods == ("GET", "PUT")
    assert parsed("HTTPTrigger", methods=None, method="POST").spec.all_methods == ("POST",)


@pytest.mark.parametrize("kind", ["MessageQueueTrigger", "TimeTrigger", "KubernetesWatchTrigger"])
def test_attempts_and_backoff(kind):
    assert [parsed(kind, maxRetries=count).spec.attempts for count in (None, 0, 2)] == [5, 1, 3]
    assert parsed(kind, backoffCap="10ms").spec.backoff_base_seconds == 0.01
    assert parsed(kind, backoffBase="1h").spec.backoff_cap_seconds == 3600


@pytest.mark.parametrize(
    ("spec", "broker"),
    [
        ({}, None),
        ({"mqtkind": "keda"}, None),
        ({"messageQueueType": "nats-streaming", "metadata": {"a": "b"}}, None),
        ({"messageQueueType": "statestore", "topic": "a.*.>"}, None),
        ({"metadata": {"bootstrapServers": "a"}}, "kafka"),
        ({"messageQueueType": "redis", "topic": "any: text"}, "redis"),
    ],
)
def test_which_triggers_use_built_in_topics(spec, broker):
    trigger = parsed("MessageQueueTrigger", **spec).spec
    assert (trigger.built_in, trigger.broker) == (broker is None, broker)


@pytest.mark.parametrize("rate", [10, 10.0, "10", "10/s", "600/m", "36000/h", "50/5s"])
def test_a_rate_is_kept_in_events_a_second(rate):
    assert parsed("MessageQueueTrigger", rate=rate).spec.rate == 10
