"""`fissile watch`"""

from fissile.cli.call import Call
from fissile.cli.columns import ACTIVITY
from fissile.cli.flags import META, NAME, SWITCH, Flag, Value, for_update, one_of
from fissile.cli.flow import per_key_flags
from fissile.cli.output import Columns, is_for_a_person
from fissile.cli.resources import LISTING, MADE_UP_NAME, SPEC, ResourceGroup
from fissile.cli.triggers import DELIVERY, FUNCTION, add_pausing, await_start, with_activity
from fissile.client.documents import Json, dig

group = ResourceGroup(
    "watch",
    "KubernetesWatchTrigger",
    "trigger",
    "Run a function when an object in Kubernetes changes.",
    example="watch create --name pods --function notify --type pod --selector app=shop",
)

_EVENT_TYPE = one_of("added", "modified", "deleted")


def _event_types(text: str) -> list[str]:
    return [_EVENT_TYPE.parse(part.strip()).upper() for part in text.split(",") if text]


_SETTINGS = (
    FUNCTION,
    Flag(
        "--type",
        "The kind, by any name that kubectl takes for it.",
        Value("KIND"),
        "spec.type",
        default="pod",
    ),
    Flag("--selector -l", "Only objects with these labels.", Value("SELECTOR"), "spec.selector"),
    Flag(
        "--field-selector",
        "Only objects with these fields, as in status.phase=Failed.",
        Value("SELECTOR"),
        "spec.fieldSelector",
    ),
    Flag("--all-namespaces -A", "Watch every namespace.", SWITCH, "spec.allNamespaces"),
    Flag(
        "--events",
        "Any of added,modified,deleted: all unless given, and modified with --changed.",
        Value("TYPES", _event_types),
        "spec.events",
    ),
    Flag(
        "--changed",
        "A modification fires only if it changes this field, as in status.phase.",
        Value("FIELD"),
        "spec.changed",
    ),
    Flag(
        "--start",
        "now leaves out the objects that already exist: earliest unless given.",
        one_of("now", "earliest"),
        "spec.start",
    ),
    Flag("--filter", "Only events that match run the function.", Value("FILTER"), "spec.filter"),
    *per_key_flags(),
    *DELIVERY,
    *META,
)
_OLD_NAMESPACE = Flag(
    "--ns", "", hidden=True, ignored="a watch follows its trigger's namespace; give --namespace"
)


def _labels(trigger: Json) -> str:
    pairs = (f"{key}={value}" for key, value in dig(trigger, "spec.labelselector", {}).items())
    return ",".join(filter(None, (*pairs, dig(trigger, "spec.selector", ""))))


_PLAIN: Columns = {"LABELS": _labels}
_WIDE: Columns = {**_PLAIN, "FIELDS": "spec.fieldSelector", "CHANGED": "spec.changed", **ACTIVITY}


@group.action("create", MADE_UP_NAME, *_SETTINGS, _OLD_NAMESPACE, *SPEC, example=group.example)
def create(call: Call) -> None:
    """Create a watch, and wait until it follows the cluster."""
    if name := group.create(call):
        await_start(call, group, name, "Subscribed")


@group.action(
    "update", NAME, *for_update(_SETTINGS), example="watch update --name pods --events deleted"
)
def update(call: Call) -> None:
    """Change what the flags name, and nothing else."""
    group.update(call, call.fields())


@group.action("list ls", *LISTING, example="watch list -o wide")
def list_all(call: Call) -> None:
    """List watches. -o wide adds their backlog, failures, and why they wait."""
    watches = group.listed(call)
    if call["output"] or is_for_a_person(call["output"]):
        group.print_list(call, with_activity(call, "watch", watches), _WIDE)
    else:
        group.print_list(call, watches, _PLAIN)


add_pausing(group, "watch", "pods")
group.add_get("pods")
group.add_delete("pods")
group.add_wait("pods")
