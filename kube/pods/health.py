"""What a pod's status says, in words for its function's owner."""

from dataclasses import dataclass
from datetime import datetime

from fissile.kube.kinds import Object
from fissile.kube.pods import images, labels
from fissile.model.instances import OUT_OF_MEMORY
from fissile.model.resources.pods import memory_limit

_PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}
_START_FAILURES = {
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
    "StartError",
}


@dataclass(frozen=True)
class StartFailure:
    """Why a pod does not start."""

    reason: str
    message: str


def condition(found: Object, name: str) -> Object:
    conditions = found.get("status", {}).get("conditions") or ()
    return next((each for each in conditions if each.get("type") == name), {})


def address(pod: Object, port: int) -> str:
    ip = pod["status"]["podIP"]
    return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"


def is_ready(pod: Object) -> bool:
    return condition(pod, "Ready").get("status") == "True" and "podIP" in pod["status"]


def has_started(pod: Object) -> bool:
    states = [status.get("state", {}) for status in _statuses(pod)]
    running = bool(states) and all("running" in state for state in states)
    return (running or restarts(pod) > 0) and "podIP" in pod["status"]


def is_terminating(found: Object) -> bool:
    return "deletionTimestamp" in found["metadata"]


def is_finished(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Failed", "Succeeded")


def restarts(pod: Object) -> int:
    return sum(status.get("restartCount", 0) for status in _statuses(pod))


def exit_cause(pod: Object, known_restarts: int) -> str:
    """Completes "The instance ...", if the pod has lost what was loaded into it."""
    restarted = restarts(pod) > known_restarts
    for status in _statuses(pod):
        if ended := status.get("state", {}).get("terminated"):
            return _describe_exit(pod, status, ended)
        crashing = status.get("state", {}).get("waiting", {}).get("reason") == "CrashLoopBackOff"
        if (restarted or crashing) and (ended := status.get("lastState", {}).get("terminated")):
            return _describe_exit(pod, status, ended)
    if is_finished(pod):
        return f"lost its pod: {pod['status'].get('message') or pod['status'].get('reason')}"
    return "was restarted" if restarted else ""


def memory_kills(pod: Object) -> dict[str, str]:
    """The exit causes of its containers that ran out of memory lately, by when they ended."""
    return {
        ended["finishedAt"]: _describe_exit(pod, status, ended)
        for status in _statuses(pod)
        for state in ("lastState", "state")
        if (ended := status.get(state, {}).get("terminated", {})).get("reason") == "OOMKilled"
        and ended.get("finishedAt")
    }


def lacks_program(pod: Object, path: str) -> bool:
    """Whether a container could not start for want of it. containerd and CRI-O both name it."""
    states = (status.get(it, {}) for status in _statuses(pod) for it in ("state", "lastState"))
    return any(
        detail.get("reason") in _START_FAILURES and path in detail.get("message", "")
        for state in states
        for detail in state.values()
    )


def start_failure(pod: Object, now: float, scheduling_patience: float) -> StartFailure | None:
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("reason") == "Unschedulable":
        since = scheduled.get("lastTransitionTime") or pod["metadata"]["creationTimestamp"]
        if now - datetime.fromisoformat(since).timestamp() >= scheduling_patience:
            return StartFailure(
                "Unschedulable",
                f"no node can take the pod: {scheduled.get('message', '').rstrip('. ')}; "
                "ask for less in resources or podspec, or add a node",
            )
    initial = pod.get("status", {}).get("initContainerStatuses") or []
    return next(filter(None, (_of_container(pod, each) for each in initial + _statuses(pod))), None)


def replica_failure(deployment: Object | None) -> StartFailure | None:
    """A quota or an admission rule keeps the Deployment from making pods."""
    failure = condition(deployment or {}, "ReplicaFailure")
    if failure.get("status") != "True":
        return None
    return StartFailure(
        "PodRefused", with_fix(f"Kubernetes refuses the pod: {failure.get('message')}")
    )


def with_fix(refusal: str) -> str:
    if 'PodSecurity "restricted' not in refusal or "runAsUser=0" not in refusal:
        return refusal
    return (
        f"{refusal}; to let it run as root, label its namespace "
        "pod-security.kubernetes.io/enforce=baseline, or else name a user in the environment's "
        "podspec.securityContext.runAsUser"
    )


def _of_container(pod: Object, status: Object) -> StartFailure | None:
    state, name = status.get("state", {}), status["name"]
    waiting = state.get("waiting", {})
    reason = waiting.get("reason")
    said = waiting.get("message") or reason
    if reason in _PULL_FAILURES:
        return StartFailure(
            "ImagePullFailed",
            f"cannot pull the image {status.get('image')!r}: {said}; "
            "check its name, and the image pull secret",
        )
    if reason in _START_FAILURES:
        return StartFailure("ContainerFailed", f"the container {name!r} cannot start: {said}")
    failed_again = state.get("terminated", {}).get("exitCode") and status.get("restartCount")
    if reason == "CrashLoopBackOff" or failed_again:
        ended = state.get("terminated") or status.get("lastState", {}).get("terminated")
        where = f"-n {pod['metadata']['namespace']} {pod['metadata']['name']} -c {name}"
        cause = _describe_exit(pod, status, ended) if ended else "keeps ending"
        advice = "" if OUT_OF_MEMORY in cause else start_advice(pod)
        return StartFailure(
            "ContainerFailed", f"the container {name!r} {cause}; see `kubectl logs {where}`{advice}"
        )
    return None


def start_advice(pod: Object) -> str:
    """For an image that exits as it starts, whose output we cannot see."""
    return "" if labels.label(pod, labels.EXECUTOR) == "container" else images.root_advice(pod)


def _describe_exit(pod: Object, status: Object, terminated: Object) -> str:
    if terminated.get("reason") == "StartError":
        return f"could not be run ({terminated.get('message')})"
    if terminated.get("reason") != "OOMKilled":
        return f"exited with status {terminated.get('exitCode')}"
    containers = pod["spec"]["containers"]
    own = next(each for each in containers if each["name"] == status["name"])
    limit = memory_limit(own.get("resources"))
    if not limit:
        return f"ran {OUT_OF_MEMORY} (it has no limit, and its node ran out; raise --minmemory)"
    size = f"{limit / 2**20:g} MiB"
    if own is containers[0] and labels.label(pod, labels.ROLE) != "builder":
        return f"ran {OUT_OF_MEMORY} (its limit is {size}; raise --maxmemory)"
    return f"ran {OUT_OF_MEMORY} (container {own['name']!r} has {size}; raise that in the podspec)"


def _statuses(pod: Object) -> list[Object]:
    return list(pod.get("status", {}).get("containerStatuses") or ())
