"""The columns of each kind's list. Fission's come first and in its order, as scripts cut them."""

from collections.abc import Callable
from typing import Any

from fissile.cli.output import Columns, age, moment
from fissile.client.documents import Json, condition, dig
from fissile.model import defaults
from fissile.model.kinds import KIND_TABLE

EXECUTION = "spec.InvokeStrategy.ExecutionStrategy"


def _or(path: str, default: Any) -> Callable[[Json], Any]:
    return lambda resource: dig(resource, path, default)


def names_in(path: str) -> Callable[[Json], str]:
    return lambda resource: ",".join(one["name"] for one in dig(resource, path, ()))


def functions_of(trigger: Json) -> list[str]:
    if dig(trigger, "spec.functionref.type") == "workflow":
        return []
    weights = dig(trigger, "spec.functionref.functionweights")
    return list(weights) if weights else [dig(trigger, "spec.functionref.name")]


def methods_of(route: Json) -> list[str]:
    methods = [*dig(route, "spec.methods", ()), dig(route, "spec.method")]
    return list(dict.fromkeys(filter(None, methods)))


def keys_of(configuration: Json) -> list[str]:
    return sorted([*configuration.get("data", ()), *configuration.get("binaryData", ())])


def _exposure(route: Json) -> Json:
    return dict(dig(route, "spec.routeConfig") or dig(route, "spec.ingressconfig", {}))


def pinned(trigger: Json) -> str:
    reference = dig(trigger, "spec.functionref", {})
    if reference.get("type") == "workflow":
        return f"workflow/{reference['name']}"
    return ":".join(filter(None, map(reference.get, ("name", "alias", "version"))))


def targets(route: Json) -> str:
    weights = dig(route, "spec.functionref.functionweights", {})
    shares = " ".join(f"{name}:{weight}" for name, weight in weights.items())
    return shares or pinned(route)


def _pairs(path: str) -> Callable[[Json], str]:
    return lambda resource: ", ".join(f"{k}: {v}" for k, v in dig(resource, path, {}).items())


def _last_update(package: Json) -> str:
    when = dig(package, "status.lastUpdateTimestamp")
    return moment(when).strftime("%d %b %y %H:%M UTC") if when else ""


def queue_type(trigger: Json) -> str:
    unnamed = "kafka" if dig(trigger, "spec.metadata") else "nats"
    return str(dig(trigger, "spec.messageQueueType", unnamed))


_NAME: Columns = {"NAME": "metadata.name"}
_NAMESPACE: Columns = {"NAMESPACE": "metadata.namespace"}
_READY: Columns = {"READY": lambda resource: condition(resource, "Ready").get("status", "Unknown")}
_FUNCTION: Columns = {"FUNCTION_NAME": pinned}
_LIMITS: Columns = {
    "MINCPU": _or("spec.resources.requests.cpu", 0),
    "MAXCPU": _or("spec.resources.limits.cpu", 0),
    "MINMEMORY": _or("spec.resources.requests.memory", 0),
    "MAXMEMORY": _or("spec.resources.limits.memory", 0),
}
_CONFIGURATION: Columns = {**_NAME, "KEYS": lambda one: ",".join(keys_of(one)), **_NAMESPACE}

AGE: Columns = {"AGE": lambda resource: age(dig(resource, "metadata.creationTimestamp"))}
ACTIVITY: Columns = {
    "BACKLOG": "status.activity.backlog",
    "IN_FLIGHT": "status.activity.in_flight",
    "FAILURES": "status.activity.failures",
    "DEAD_LETTERS": "status.activity.dead_letters",
    "WAITING": "status.activity.waiting",
}
PODS: Columns = {
    "NAME": "id",
    "NAMESPACE": "namespace",
    "READY": lambda pod: "1/1" if pod["state"] in ("generic", "ready") else "0/1",
    "STATUS": lambda pod: {"starting": "Pending", "draining": "Terminating"}.get(
        pod["state"], "Running"
    ),
    # An instance on this machine has a socket in place of an address.
    "IP": lambda pod: (
        "<none>" if pod["address"][:5] in ("", "unix:") else pod["address"].rpartition(":")[0]
    ),
    "EXECUTORTYPE": lambda pod: pod.get("executorType") or "poolmgr",
    "MANAGED": lambda pod: pod["state"] == "generic",
}


def memory(row: Json) -> str:
    return f"{row['memory'] / 2**20:.0f}Mi" if row.get("memory") else "-"


def pod_column(instances: list[Json]) -> Columns:
    """The memory in use, and on Kubernetes the name that kubectl knows."""
    columns: Columns = {"MEMORY": memory, "POD": "pod"}
    return {
        title: column
        for title, column in columns.items()
        if any(instance.get(title.lower()) for instance in instances)
    }


COLUMNS: dict[str, Columns] = {
    "Secret": _CONFIGURATION,
    "ConfigMap": _CONFIGURATION,
    "Environment": {
        **_NAME,
        "IMAGE": "spec.runtime.image",
        "BUILDER_IMAGE": "spec.builder.image",
        "POOLSIZE": _or("spec.poolsize", 0),
        **_LIMITS,
        "EXTNET": _or("spec.allowAccessToExternalNetwork", False),
        "GRACETIME": "spec.terminationGracePeriod",
        **_NAMESPACE,
    },
    "Package": {
        **_NAME,
        "BUILD_STATUS": "status.buildstatus",
        "ENV": "spec.environment.name",
        "LASTUPDATEDAT": _last_update,
        **_READY,
        **_NAMESPACE,
    },
    "Function": {
        **_NAME,
        "ENV": "spec.environment.name",
        "EXECUTORTYPE": f"{EXECUTION}.ExecutorType",
        "MINSCALE": _or(f"{EXECUTION}.MinScale", 0),
        "MAXSCALE": _or(f"{EXECUTION}.MaxScale", 0),
        **_LIMITS,
        "SECRETS": names_in("spec.secrets"),
        "CONFIGMAPS": names_in("spec.configmaps"),
        **_READY,
        **_NAMESPACE,
    },
    "FunctionAlias": {
        **_NAME,
        "FUNCTION": "spec.functionName",
        "VERSION": "spec.version",
        "PACKAGE-DIGEST": "spec.packageDigest",
        "WEIGHT": "spec.weight",
        "SECONDARY-VERSION": "spec.secondaryVersion",
        "RESOLVED-VERSION": "status.resolvedVersion",
    },
    "Workflow": {
        **_NAME,
        "STARTAT": _or("spec.startAt", "-"),
        "STATES": lambda workflow: len(dig(workflow, "spec.states", ())),
        "FUNCTION": _or("spec.function.name", "-"),
        **_READY,
        **_NAMESPACE,
    },
    "HTTPTrigger": {
        **_NAME,
        "METHOD": lambda route: f"[{' '.join(methods_of(route))}]",
        "URL": "spec.relativeurl",
        "FUNCTION(s)": targets,
        "INGRESS": lambda route: (
            dig(route, "spec.routeConfig.provider") or dig(route, "spec.createingress", False)
        ),
        "HOST": lambda route: (
            dig(route, "spec.host")
            or ",".join(_exposure(route).get("hostnames", ()))
            or _exposure(route).get("host", "*")
        ),
        "PATH": lambda route: (
            _exposure(route).get("path")
            or dig(route, "spec.prefix")
            or dig(route, "spec.relativeurl")
        ),
        "TLS": lambda route: _exposure(route).get("tls"),
        "ANNOTATIONS": lambda route: _pairs("annotations")(_exposure(route)),
        **_READY,
        **_NAMESPACE,
    },
    "KubernetesWatchTrigger": {
        **_NAME,
        **_NAMESPACE,
        "OBJTYPE": "spec.type",
        "LABELS": _pairs("spec.labelselector"),
        **_FUNCTION,
        **_READY,
    },
    "TimeTrigger": {
        **_NAME,
        "CRON": "spec.cron",
        **_FUNCTION,
        "METHOD": "spec.method",
        "SUBPATH": "spec.subpath",
        **_READY,
    },
    "MessageQueueTrigger": {
        **_NAME,
        **_FUNCTION,
        "MESSAGE_QUEUE_TYPE": queue_type,
        "TOPIC": "spec.topic",
        "RESPONSE_TOPIC": "spec.respTopic",
        "ERROR_TOPIC": "spec.errorTopic",
        "MAX_RETRIES": _or("spec.maxRetries", defaults.ATTEMPTS - 1),
        "PUB_MSG_CONTENT_TYPE": "spec.contentType",
        **_READY,
        **_NAMESPACE,
    },
    "CanaryConfig": {
        **_NAME,
        "TRIGGER": "spec.trigger",
        "FUNCTION-N": "spec.newfunction",
        "FUNCTION-N-1": "spec.oldfunction",
        "WEIGHT-INCREMENT": "spec.weightincrement",
        "INTERVAL": "spec.duration",
        "FAILURE-THRESHOLD": "spec.failurethreshold",
        "FAILURE-TYPE": "spec.failureType",
        "STATUS": "status.status",
        **_READY,
    },
}


def columns_of(kind: str) -> Columns:
    """A kind with no columns here gets those that kubectl shows."""
    shown = {title.upper(): path[1:] for title, path in KIND_TABLE[kind].columns.items()}
    return COLUMNS.get(kind) or {
        "NAME": "metadata.name",
        **shown,
        "NAMESPACE": "metadata.namespace",
    }
