"""The installed chart's probes, network policies and pod security."""

import http.client
from contextlib import closing
from functools import partial

import pytest

from tests.kubernetes.installed.support import component, names
from tests.support.kubernetes.installation import is_ready
from tests.support.kubernetes.policies import Policies
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(400)


def test_the_liveness_probe_replaces_a_frozen_component(fissile, node):
    """On a copy of the timer's pod, with a probe that gives up sooner."""
    workloads = fissile.cluster.get("--namespace=fission", "deployments,daemonsets")["items"]
    pods = {it["metadata"]["name"]: it["spec"]["template"]["spec"] for it in workloads}
    spec = pods["timer"]
    probe = spec["containers"][0]["livenessProbe"]
    assert all(it["containers"][0]["livenessProbe"] == probe for it in pods.values())
    probe |= {"periodSeconds": 1, "timeoutSeconds": 2, "failureThreshold": 2}
    metadata = {"name": "frozen", "namespace": "fission"}
    fissile.cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    def serves_after(restarts):
        pod = fissile.cluster.get("--namespace=fission", "pod/frozen")
        return is_ready(pod) and pod["status"]["containerStatuses"][0]["restartCount"] == restarts

    eventually(lambda: serves_after(0), 90)
    node.freeze("frozen")
    eventually(lambda: serves_after(1), 90)
    fissile.cluster.kubectl("delete", "--namespace=fission", "pod/frozen")


def test_a_pod_that_cannot_reach_the_api_server_is_not_ready_and_check_says_why(fissile, node):
    """On copies of the pods, which look for the API server on a closed port of their own."""
    workloads = fissile.cluster.get("--namespace=fission", "deployments,daemonsets")["items"]
    specs = {it["metadata"]["name"]: it["spec"]["template"]["spec"] for it in workloads}
    copies = {f"cut-off-{it}": specs[it] for it in ("controller", "executor", "builder", "logger")}
    for name, spec in copies.items():
        spec["containers"][0]["env"].append(
            {"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"}
        )
        metadata = {"name": name, "namespace": "fission"}
        fissile.cluster.apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        )
    cause = "Kubernetes at https://127.0.0.1:443 did not answer"
    try:
        eventually(lambda: "controller: " + cause in fissile.cli("check", check=False).stdout, 90)
        checked = fissile.cli("check", check=False)
        assert checked.returncode
        assert "controller is running fine" not in checked.stdout
        for name, spec in copies.items():
            log = partial(node.logs, "fission", name, tail=1 << 20)
            eventually(lambda log=log: f"not ready: {cause}" in log(), 90)
            address = fissile.cluster.get("--namespace=fission", f"pod/{name}")["status"]["podIP"]
            with closing(http.client.HTTPConnection(address, 8081)) as probe:
                probe.request("GET", spec["containers"][0]["readinessProbe"]["httpGet"]["path"])
                assert probe.getresponse().status == 503
    finally:
        fissile.cluster.kubectl("delete", "--namespace=fission", "--grace-period=1", "pod", *copies)
    eventually(lambda: fissile.cli("status", check=False).returncode == 0, 90)


def test_the_network_policies_allow_what_is_used_and_little_else(fissile):
    """Judged on the live pods' labels, since the test node does not enforce them."""
    policies = Policies(fissile.cluster)
    components = "controller", "router", "executor", "builder", "nats", "janitor"
    pods = {name: component(fissile, name)[0] for name in components}
    pods["function"] = fissile.pods("fission-function")[0]
    pods["build"] = fissile.pods("fission-builder")[0]

    def sources(target, port):
        return {name for name, pod in pods.items() if policies.allow(pod, pods[target], port)}

    assert sources("router", 8888) == sources("nats", 4222) == set(pods)
    assert sources("router", 8889) == {"function", "controller"}
    assert sources("router", 8890) == sources("executor", 8002) == {"function"}
    assert sources("function", 8888) == sources("function", 8000) == {"router", "executor"}
    assert sources("build", 8000) == {"builder"}
    assert sources("nats", 6222) == {"nats"}
    assert sources("nats", 8223) == {"janitor"}
    assert sources("nats", 8222) == sources("builder", 8081) == set()


def test_only_the_logger_falls_short_of_the_restricted_standard(fissile):
    standard = "pod-security.kubernetes.io/enforce=restricted"
    trial = "label", "--dry-run=server", "namespace/fission", standard
    warnings = fissile.cluster.kubectl(*trial, check=False).stderr.splitlines()
    (logger,) = names(component(fissile, "logger"))
    assert [warning.split(": ")[1] for warning in warnings[1:]] == [logger]


def test_an_image_that_needs_root_in_a_restricted_namespace_is_told_the_label(fissile):
    fissile.cli("env", "create", "rooted", "--image=fission/dotnet8-env", "--poolsize=1")
    path = '{.status.conditions[?(@.type=="Ready")].message}'
    status = "get", "environments.fission.io/rooted", f"--output=jsonpath={path}"
    eventually(lambda: "enforce=baseline" in fissile.cluster.kubectl(*status))
    fissile.cli("env", "delete", "rooted")
