"""The columns of each kind's list on a terminal: what a person looks for, most wanted first."""

from collections import defaultdict
from collections.abc import Sequence

from fissile.cli.call import Call
from fissile.cli.columns import AGE, columns_of, functions_of, methods_of, queue_type, targets
from fissile.cli.output import Columns
from fissile.client.documents import Json, condition, dig
from fissile.model.kinds import KIND_TABLE


def _status(resource: Json) -> str:
    if dig(resource, "spec.paused"):
        return "Paused"
    for name in ("Ready", "UpToDate"):
        if (found := condition(resource, name)) and found["status"] != "True":
            return str(found["reason"])
    return "Stalled" if dig(resource, "status.activity.stalled") else "Ready"


def _address(route: Json) -> str:
    prefix = dig(route, "spec.prefix")
    return (
        f"{dig(route, 'spec.host', '')}{f'{prefix}*' if prefix else route['spec']['relativeurl']}"
    )


def _source(trigger: Json) -> str:
    is_outside = dig(trigger, "status.activity.unsent") is not None
    return f"{queue_type(trigger)}:" * is_outside + str(trigger["spec"]["topic"])


def _versions(alias: Json) -> str:
    spec = alias["spec"]
    first = dig(alias, "status.resolvedVersion") or spec.get("version", "")
    if (weight := spec.get("weight")) is None:
        return str(first)
    return f"{first}:{weight} {spec['secondaryVersion']}:{100 - weight}"


_DELIVERY: Columns = {
    "FUNCTION": targets,
    "STATUS": _status,
    "BACKLOG": "status.activity.backlog",
    "LAG": "status.activity.lag",
    "DEAD": "status.activity.dead_letters",
    "WAITING": lambda it: "" if it["spec"].get("paused") else dig(it, "status.activity.waiting"),
}
_BRIEF: dict[str, Columns] = {
    "Environment": {
        "LANGUAGE": "spec.runtime.language",
        "IMAGE": "spec.runtime.image",
        "POOLSIZE": lambda it: dig(it, "spec.poolsize", 0),
        "STATUS": _status,
        **AGE,
    },
    "Package": {"BUILD": "status.buildstatus", "ENV": "spec.environment.name", **AGE},
    "Function": {
        "ENV": lambda it: dig(it, "spec.environment.name") or "container",
        "STATUS": _status,
        "INSTANCES": "status.instances",
    },
    "FunctionAlias": {"FUNCTION": "spec.functionName", "VERSION": _versions, "STATUS": _status},
    "HTTPTrigger": {
        "METHOD": lambda it: ",".join(methods_of(it)),
        "URL": _address,
        "FUNCTION": targets,
        "STATUS": _status,
        "MODE": "spec.invocationMode",
    },
    "MessageQueueTrigger": {"TOPIC": _source, **_DELIVERY},
    "TimeTrigger": {"CRON": "spec.cron", "TIMEZONE": "spec.timezone", **_DELIVERY},
    "KubernetesWatchTrigger": {"OBJTYPE": "spec.type", **_DELIVERY},
    "CanaryConfig": {
        "TRIGGER": "spec.trigger",
        "NEW": "spec.newfunction",
        "OLD": "spec.oldfunction",
        "STATUS": "status.status",
        "WEIGHT": lambda it: dig(it, "status.weight", 0),
        "MESSAGE": "status.message",
    },
}


def brief_columns(call: Call, kind: str, resources: Sequence[Json]) -> Columns:
    columns = {"NAME": "metadata.name", **(_BRIEF.get(kind) or columns_of(kind))}
    if kind == "Function" and resources:
        columns |= {**_triggers_column(call), **AGE}
    columns.pop("NAMESPACE", None)
    return {"NAMESPACE": "metadata.namespace", **columns} if call["all-namespaces"] else columns


def _triggers_column(call: Call) -> Columns:
    sources: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for kind in ("HTTPTrigger", *(kind for kind, info in KIND_TABLE.items() if info.lanes)):
        for trigger in call.client.all(kind, all_namespaces=call["all-namespaces"]):
            spec = trigger["spec"]
            source = spec.get("topic") or spec.get("cron") or spec.get("type") or _address(trigger)
            for name in functions_of(trigger):
                sources[trigger["metadata"]["namespace"], name].append(source)
    return {
        "TRIGGERS": lambda it: ", ".join(
            sources[it["metadata"]["namespace"], it["metadata"]["name"]]
        )
    }
