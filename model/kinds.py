"""The table of kinds. The API, the CRDs, the barrier, specs and the CLI all derive from it.

It imports no model, so that the CLI starts without pydantic. `resources/kinds.py` loads them.
"""

from collections.abc import Mapping
from typing import NamedTuple

FISSION_API = "fission.io/v1"


class KindInfo(NamedTuple):
    # The module in `model/resources` that has a class of the kind's name.
    module: str
    # Its collection in the API.
    path: str
    api_version: str = FISSION_API
    # The CLI's group for it. With one, `fissile check` reports those that are not ready.
    command: str = ""
    # The roles of the components that act on it. A write waits for those that own the resource.
    roles: tuple[str, ...] = ()
    # The kinds of lane in which its events can wait.
    lanes: tuple[str, ...] = ()
    # The condition that its component reports, and the reason when that is true.
    binding: tuple[str, str] | None = None
    # For kubectl: other names, and the JSON path of each column.
    short_names: tuple[str, ...] = ()
    columns: Mapping[str, str] = {}


_FUNCTION = {"Function": ".spec.functionref.name"}

# Each kind refers only to those before it, so this is the order in which to apply them.
KIND_TABLE: dict[str, KindInfo] = {
    "Secret": KindInfo("configuration", "/v2/secrets", api_version="v1"),
    "ConfigMap": KindInfo("configuration", "/v2/configmaps", api_version="v1"),
    "Environment": KindInfo(
        "environment",
        "/v2/environments",
        command="env",
        columns={"Image": ".spec.runtime.image", "Pool": ".spec.poolsize"},
    ),
    "Package": KindInfo(
        "package",
        "/v2/packages",
        command="pkg",
        short_names=("pkg",),
        columns={"Environment": ".spec.environment.name", "Build": ".status.buildstatus"},
    ),
    "Function": KindInfo(
        "function",
        "/v2/functions",
        command="fn",
        short_names=("fn",),
        columns={
            "Environment": ".spec.environment.name",
            "Executor": ".spec.InvokeStrategy.ExecutionStrategy.ExecutorType",
            "Instances": ".status.instances",
        },
    ),
    "FunctionVersion": KindInfo(
        "versions",
        "/v2/functionversions",
        short_names=("fnver",),
        columns={"Function": ".spec.functionName", "Sequence": ".spec.sequence"},
    ),
    "FunctionAlias": KindInfo(
        "versions",
        "/v2/functionaliases",
        command="alias",
        short_names=("fnalias",),
        columns={"Function": ".spec.functionName", "Version": ".status.resolvedVersion"},
    ),
    "TopicSchema": KindInfo("topic_schema", "/v2/topicschemas", columns={"Topic": ".spec.topic"}),
    "Workflow": KindInfo(
        "workflow",
        "/v2/workflows",
        command="workflow",
        short_names=("wf",),
        columns={"StartAt": ".spec.startAt", "Function": ".spec.function.name"},
    ),
    "HTTPTrigger": KindInfo(
        "http_trigger",
        "/v2/triggers/http",
        command="route",
        columns={"URL": ".spec.relativeurl", "Prefix": ".spec.prefix", **_FUNCTION},
    ),
    "KubernetesWatchTrigger": KindInfo(
        "watch_trigger",
        "/v2/watches",
        command="watch",
        roles=("kubewatcher",),
        lanes=("watch",),
        binding=("Subscribed", "Subscribed"),
        columns={"Type": ".spec.type", **_FUNCTION},
    ),
    "TimeTrigger": KindInfo(
        "time_trigger",
        "/v2/triggers/time",
        command="tt",
        roles=("timer",),
        lanes=("timer",),
        binding=("Scheduled", "CronRegistered"),
        columns={"Cron": ".spec.cron", **_FUNCTION},
    ),
    "MessageQueueTrigger": KindInfo(
        "message_queue_trigger",
        "/v2/triggers/messagequeue",
        command="mqt",
        roles=("topic", "bridge"),
        lanes=("topic", "broker"),
        binding=("BindingReady", "Subscribed"),
        columns={"Topic": ".spec.topic", **_FUNCTION},
    ),
    "CanaryConfig": KindInfo(
        "canary",
        "/v2/canaryconfigs",
        columns={"Trigger": ".spec.trigger", "Status": ".status.status"},
    ),
    "WorkflowRun": KindInfo(
        "workflow_run",
        "/v2/workflowruns",
        short_names=("wfr",),
        columns={"Workflow": ".spec.workflowRef", "Phase": ".status.phase"},
    ),
}

COLLECTIONS = {kind: info.path for kind, info in KIND_TABLE.items()}
