"""The labels and annotations on what runs functions and builds."""

from typing import Literal

from fissile.kube.kinds import Object

Role = Literal["function", "builder"]
State = Literal["warm", "claimed", "replica"]

MANAGED_BY = "app.kubernetes.io/managed-by"
ROLE = "fissile.io/role"
STATE = "fissile.io/state"
# The name of the Deployment that made the pod, or would have.
GROUP = "fissile.io/group"
TEMPLATE = "fissile.io/template"
REVISION = "fissile.io/revision"
VERSION = "fissile.io/version"
CLAIM = "fissile.io/claim"

# Fission's, for its users' selectors.
ENVIRONMENT = "environmentName"
ENVIRONMENT_NAMESPACE = "environmentNamespace"
FUNCTION = "functionName"
FUNCTION_NAMESPACE = "functionNamespace"
FUNCTION_UID = "functionUid"
EXECUTOR = "executorType"
# Whether a Deployment keeps the pod.
MANAGED = "managed"
BUILDER_ENVIRONMENT = "envName"
BUILDER_ENVIRONMENT_NAMESPACE = "envNamespace"

# An annotation: how often the pod's containers had restarted when it was claimed.
RESTARTS = "fissile.io/restarts"


def full_name(found: Object) -> str:
    return f"{found['metadata']['namespace']}/{found['metadata']['name']}"


def label(found: Object, name: str) -> str:
    return str((found["metadata"].get("labels") or {}).get(name, ""))


def annotation(found: Object, name: str) -> str:
    return str((found["metadata"].get("annotations") or {}).get(name, ""))


def of_group(role: Role, state: State, group: str) -> dict[str, str]:
    managed = str(state != "claimed").lower()
    return {MANAGED_BY: "fissile", ROLE: role, STATE: state, GROUP: group, MANAGED: managed}
