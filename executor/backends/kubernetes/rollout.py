"""Brings a function's objects in Kubernetes to their desired state."""

from contextlib import suppress

from fissile.bus.kv import Bucket
from fissile.executor.specialization import gather_variables
from fissile.kube.informer import key_of
from fissile.kube.kinds import AUTOSCALERS, DEPLOYMENTS, PODS, SECRETS, SERVICES, Object
from fissile.kube.pods import labels, manifests
from fissile.kube.pods.cache import PodCache
from fissile.kube.pods.labels import label
from fissile.model.errors import Invalid, NotFound
from fissile.model.plans import Variable

from .objects import DesiredState

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


async def roll_out(
    cache: PodCache, resources: Bucket, pod_namespace: str, desired: DesiredState
) -> Object:
    """Returns the Deployment. Its template label is written last, and says that the rest is."""
    found = cache.get(DEPLOYMENTS, pod_namespace, desired.name)
    if found and label(found, labels.TEMPLATE) == desired.fingerprint:
        return found
    revision = desired.revision
    if revision.strategy == "container":
        # Fission gives a container its secrets and configmaps as variables.
        wholes = tuple(Variable(name="", source=mount) for mount in revision.mounts)
        revision = revision.model_copy(update={"variables": wholes + revision.variables})
    variables = await gather_variables(resources, revision)
    body = desired.deployment(sorted(variables), replicas=0)
    if found is None:
        # It comes first, to own the others.
        unfinished = body["metadata"] | {
            "labels": body["metadata"]["labels"] | {labels.TEMPLATE: ""}
        }
        found = await cache.put(DEPLOYMENTS, pod_namespace, body | {"metadata": unfinished})
    await cache.put(SECRETS, pod_namespace, desired.secret(variables), "data", owner=found)
    await cache.put(SERVICES, pod_namespace, desired.service(), "spec/ports", owner=found)
    body["spec"]["strategy"] = manifests.rolling(label(found, labels.REVISION) == revision.id)
    return await cache.put(DEPLOYMENTS, pod_namespace, body, "spec/template", "spec/strategy")


async def set_floor(cache: PodCache, deployment: Object, desired: DesiredState, floor: int) -> None:
    pod_namespace, name = key_of(deployment)
    wanted, found = desired.autoscaler(floor), cache.get(AUTOSCALERS, pod_namespace, name)
    if found is None or label(found, labels.TEMPLATE) != label(wanted, labels.TEMPLATE):
        await cache.put(AUTOSCALERS, pod_namespace, wanted, "spec", owner=deployment)


async def set_replicas(
    cache: PodCache, deployment: Object, replicas: int, idlest: list[Object]
) -> None:
    """`idlest` has the pods that are to go first."""
    before = deployment["spec"]["replicas"]
    if replicas == before:
        return
    for pod in idlest[: max(before - replicas, 0)] if replicas else ():
        with suppress(NotFound):
            cheap = {"metadata": {"annotations": {_DELETION_COST: "-1"}}}
            await cache.kube.patch(PODS, *key_of(pod), cheap)
    steps = [
        {"op": "test", "path": "/spec/replicas", "value": before},
        {"op": "replace", "path": "/spec/replicas", "value": replicas},
    ]
    # If the autoscaler was quicker, the next reconcile starts from its number.
    with suppress(Invalid, NotFound):
        written = await cache.kube.patch(DEPLOYMENTS, *key_of(deployment), steps)
        await cache.catch_up(DEPLOYMENTS, written)
