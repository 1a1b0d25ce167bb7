"""Pod statuses that a real kubelet gives and the test node does not."""

import pytest

from fissile.kube.pods import health


def pod(**container):
    status = {"containerStatuses": [{"name": "python", "image": "img", **container}]}
    spec = {"containers": [{"name": "python"}]}
    return {"metadata": {"namespace": "ns", "name": "pod"}, "spec": spec, "status": status}


def test_a_restart_counts_only_if_it_is_new():
    killed = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
    restarted = pod(restartCount=1, state={"running": {}}, lastState=killed)
    assert health.exit_cause(restarted, 0).startswith("ran out of memory")
    assert health.exit_cause(restarted, 1) == ""


def test_a_sidecar_that_ran_out_of_memory_is_named():
    killed = {"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": "then"}}
    found = pod(name="fetcher", state=killed)
    found["spec"]["containers"] += [
        {"name": "fetcher", "resources": {"limits": {"memory": "32Mi"}}}
    ]
    assert "container 'fetcher' has 32 MiB" in health.memory_kills(found)["then"]


@pytest.mark.parametrize(
    ("status", "lacks"),
    [
        ({"lastState": {"terminated": {"reason": "StartError", "message": 'exec: "/builder"'}}}, 1),
        ({"state": {"waiting": {"reason": "CreateContainerError", "message": "`/builder`"}}}, 1),
        ({"state": {"waiting": {"reason": "ErrImagePull", "message": "other/builder"}}}, 0),
    ],
)
def test_a_missing_program_is_told_from_a_missing_image(status, lacks):
    assert health.lacks_program(pod(**status), "/builder") == lacks


def test_an_evicted_pod_is_dead():
    evicted = {"status": {"phase": "Failed", "reason": "Evicted", "message": "low on disk"}}
    assert health.exit_cause(evicted, 0) == "lost its pod: low on disk"


@pytest.mark.parametrize(
    ("waiting", "reason"),
    [
        ("ContainerCreating", None),
        ("ImagePullBackOff", "ImagePullFailed"),
        ("InvalidImageName", "ImagePullFailed"),
        ("CreateContainerConfigError", "ContainerFailed"),
        ("CrashLoopBackOff", "ContainerFailed"),
    ],
)
def test_why_a_container_waits(waiting, reason):
    failure = health.start_failure(pod(state={"waiting": {"reason": waiting}}), 0, 0)
    assert (failure and failure.reason) == reason


def test_a_pod_may_wait_a_while_for_a_node():
    unschedulable = {"type": "PodScheduled", "reason": "Unschedulable", "message": "0/1 nodes."}
    unschedulable["lastTransitionTime"] = "1970-01-01T00:01:00Z"
    waiting = {"status": {"conditions": [unschedulable]}}
    assert health.start_failure(waiting, 62, 3) is None
    assert "0/1 nodes; ask for less" in health.start_failure(waiting, 63, 3).message
