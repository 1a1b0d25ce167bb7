"""The manifests that the Kubernetes back end builds."""

import pytest

from fissile.executor.backends.kubernetes.objects import DesiredState, group_of
from fissile.kube.pods.manifests import PodSpecs, fetcher_token
from fissile.kube.pods.settings import PodSettings
from fissile.model.errors import Invalid
from fissile.model.plans import Revision
from fissile.model.resources.environment import Environment
from fissile.model.resources.function import Function
from fissile.model.signer import Signer

SEAL = Signer(b"key")
SETTINGS = PodSettings(
    fetcher_image="ours/fissile",
    runtime_images={"python": "ours/python"},
    builder_images={"python": "ours/builder"},
    pull_secrets=["platform"],
)
SPECS = PodSpecs(SETTINGS, SEAL)


def environment(name="my_env", **spec):
    spec = {"runtime": {"image": "other/env"}} | spec
    return Environment.model_validate({"metadata": {"name": name}, "spec": spec})


def function(executor="newdeploy", execution=None, **spec):
    execution = {"ExecutorType": executor, "MaxScale": 5, **(execution or {})}
    spec |= {"InvokeStrategy": {"ExecutionStrategy": execution}, "environment": {"name": "my_env"}}
    spec |= {"package": {"packageref": {"name": "p"}}}
    return Function.model_validate({"metadata": {"name": "my_fn"}, "spec": spec})


def desired(function):
    strategy = function.spec.executor_type
    revision = Revision(
        id="r", namespace="default", name="my_fn", strategy=strategy, max_instances=5
    )
    return DesiredState.of(
        SPECS, group_of(revision.namespace, revision.name), revision, function, environment()
    )


def pool_pod(**spec):
    return SPECS.runtime(environment(**spec), "pool", "single")


@pytest.mark.parametrize(
    ("named", "run"),
    [
        ("", "ours/python"),
        ("fission/python-env", "ours/python"),
        ("ghcr.io/fission/python-env:latest", "ours/python"),
        ("fission/python-env:1.2", "fission/python-env:1.2"),
        ("fission/python-env-3.9", "fission/python-env-3.9"),
        ("me/python-env", "me/python-env"),
    ],
)
def test_our_image_stands_in_only_for_fissions_latest(named, run):
    pod = pool_pod(runtime={"image": named, "language": "python"})
    assert pod["containers"][0]["image"] == run


def test_the_default_namespace_has_pod_namespaces_and_an_unserved_one_has_none():
    namespaces = [SETTINGS.pod_namespace(role, "default") for role in ("function", "builder")]
    assert namespaces == ["fission-function", "fission-builder"]
    with pytest.raises(Invalid, match="add it to the chart's namespaces"):
        SETTINGS.pod_namespace("function", "team")


def test_a_language_without_an_image_names_the_flag():
    with pytest.raises(Invalid, match=r"no builder image for go.*--builder"):
        SPECS.builder(environment(runtime={"language": "go"}), "group")


def test_the_podspec_wins_over_the_container_and_the_function_over_both():
    mine = environment(
        imagepullsecret="registry",
        resources={"requests": {"cpu": "1", "memory": "1Gi"}},
        runtime={
            "image": "other/env",
            "container": {"name": "", "env": [{"name": "A", "value": "1"}, {"name": "B"}]},
            "podspec": {
                "containers": [
                    {"name": "my_env", "env": [{"name": "A", "value": "2"}], "resources": {}},
                    {"name": "proxy", "image": "proxy"},
                ],
                "volumes": [{"name": "cache", "emptyDir": {}}],
                "nodeSelector": {"disk": "ssd"},
                "securityContext": {"runAsUser": 7},
            },
        },
    )
    own = function(resources={"requests": {"cpu": "2"}}, podspec={"nodeSelector": {"gpu": "yes"}})
    pod = SPECS.runtime(mine, "group", "replica", own)
    main = pod["containers"][0]
    assert [container["name"] for container in pod["containers"]] == ["my-env", "fetcher", "proxy"]
    assert main["env"][-2:] == [{"name": "A", "value": "2"}, {"name": "B"}]
    assert main["resources"] == {"requests": {"cpu": "2", "memory": "1Gi"}}
    assert pod["nodeSelector"] == {"disk": "ssd", "gpu": "yes"}
    assert pod["volumes"][3:] == [{"name": "cache", "emptyDir": {}}]
    assert pod["imagePullSecrets"] == [{"name": "platform"}, {"name": "registry"}]
    assert pod["securityContext"] == SETTINGS.security_context | {"runAsUser": 7}


def test_a_pod_holds_no_credential_and_its_fetcher_cannot_be_replaced():
    fetcher = {"name": "fetcher", "image": "mine", "resources": {"limits": {"cpu": "1"}}}
    podspec = {"automountServiceAccountToken": True, "containers": [fetcher]}
    pod = pool_pod(runtime={"image": "other/env", "podspec": podspec})
    assert pod["automountServiceAccountToken"] is False
    assert fetcher_token(SEAL, "fission-function", "pool") not in str(pod)
    assert pod["containers"][1]["image"] == "ours/fissile"
    assert pod["containers"][1]["resources"]["limits"] == {"cpu": "1"}


@pytest.mark.parametrize(
    ("podspec", "cause"),
    [
        ({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}, "hostPath"),
        (
            {"volumes": [{"name": "v", "projected": {"sources": [{"serviceAccountToken": {}}]}}]},
            "service account token",
        ),
        ({"containers": [{"name": "c", "ports": [{"hostPort": 80}]}]}, "hostPort"),
    ],
)
def test_what_reaches_outside_the_pod_is_refused(podspec, cause):
    with pytest.raises(Invalid, match=cause):
        pool_pod(runtime={"image": "other/env", "podspec": podspec})
    with pytest.raises(Invalid, match=cause):
        SPECS.builder(environment(builder={"image": "b", "podspec": podspec}), "group")


@pytest.mark.parametrize(
    ("part", "image", "as_root"),
    [
        ("runtime", "ghcr.io/fission/dotnet8-env", True),
        ("runtime", "mirror.example/ghcr/fission/binary-env:1.32.2", True),
        ("runtime", "fission/jvm-env", False),
        ("runtime", "me/dotnet8-env", False),
        ("builder", "ghcr.io/fission/go-builder-1.26", True),
        ("builder", "fission/rust-builder@sha256:00", True),
        ("builder", "fission/python-builder", False),
    ],
)
def test_only_fissions_images_that_need_root_get_it_and_the_environment_may_refuse(
    part, image, as_root
):
    def context(**more):
        parts = {"runtime": {"language": "python"}} | {part: {"image": image, **more}}
        own = environment(**parts)
        pod = SPECS.builder(own, "") if part == "builder" else SPECS.runtime(own, "", "single")
        return pod["securityContext"]

    assert (context()["runAsUser"], context()["runAsNonRoot"]) == (
        (0, False) if as_root else (10001, True)
    )
    assert context(container={"securityContext": {"runAsNonRoot": True}})["runAsUser"] == 10001
    assert context(podspec={"securityContext": {"runAsUser": 7}})["runAsNonRoot"] is True


def test_a_builder_runs_fissions_program_unless_it_has_its_own():
    def command(known=(), **builder):
        pod = SPECS.builder(environment(builder={"image": "b"} | builder), "", known)
        return pod["containers"][0].get("command")

    assert command() == ["/builder", "/packages"]
    assert command(container={"command": ["serve"]}) == ["serve"]
    assert command(known={"b"}) is command(image="ours/builder") is None
    own = command(image="ours/builder", container={"command": ["serve"]})
    assert own == ["/usr/bin/tini", "-s", "--", "serve"]


@pytest.mark.parametrize(
    ("image", "hook"),
    [
        ("other/env", {"httpGet": {"path": "/drained", "port": 8000}}),
        ("fission/python-env", {"sleep": {"seconds": 3}}),
    ],
)
def test_a_replica_that_may_not_finish_its_calls_gets_sigterm_late(image, hook):
    pod = SPECS.runtime(environment(runtime={"image": image}), "group", "replica", function())
    assert pod["containers"][0]["lifecycle"]["preStop"] == hook
    assert pod["terminationGracePeriodSeconds"] == 93


def test_a_container_function_is_its_podspec():
    probe = {"httpGet": {"path": "/up", "port": 80}}
    own = {"name": "my_fn", "image": "web", "ports": [{"containerPort": 80}]}
    containers = [{"name": "helper", "image": "helper"}, own | {"readinessProbe": probe}]
    made = desired(function("container", podspec={"containers": containers}))
    main, helper, _ = made.deployment(["A"], 1)["spec"]["template"]["spec"]["containers"]
    assert (main["image"], main["readinessProbe"], helper["image"]) == ("web", probe, "helper")
    assert main["env"][0]["valueFrom"] == {"secretKeyRef": {"name": made.name, "key": "A"}}
    assert made.service()["spec"]["ports"][0]["targetPort"] == 80
    with pytest.raises(Invalid, match="no container with an image"):
        desired(function("container", podspec={"containers": [{"name": "my_fn"}]}))


def test_the_autoscaler_has_the_functions_metrics_and_the_floor():
    memory = {"type": "Resource", "resource": {"name": "memory"}}
    behavior = {"scaleDown": {"stabilizationWindowSeconds": 5}}
    execution = {"hpaMetrics": [memory], "hpaBehavior": behavior, "TargetCPUPercent": 50}
    spec = desired(function(execution=execution)).autoscaler(3)["spec"]
    assert (spec["minReplicas"], spec["maxReplicas"], spec["behavior"]) == (3, 5, behavior)
    assert [metric["resource"]["name"] for metric in spec["metrics"]] == ["memory", "cpu"]
    assert desired(function()).autoscaler(0)["spec"]["minReplicas"] == 1
