"""`fissile mqt`"""

from collections.abc import Sequence

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.columns import ACTIVITY
from fissile.cli.flags import (
    COUNT,
    DURATION,
    EDIT,
    META,
    NAME,
    OPTIONAL_NAME,
    OUTPUT,
    POSITIVE,
    SEQUENCE,
    SWITCH,
    TOPIC,
    Flag,
    Value,
    edits,
    for_update,
    one_of,
)
from fissile.cli.flow import RATE, limit_flag, per_key_flags
from fissile.cli.output import Columns
from fissile.cli.resources import LISTING, MADE_UP_NAME, SPEC, ResourceGroup
from fissile.cli.triggers import DELIVERY, FUNCTION, add_pausing, await_start, with_activity
from fissile.client.documents import Json, condition
from fissile.model.errors import Invalid

group = ResourceGroup(
    "mqtrigger",
    "MessageQueueTrigger",
    "trigger",
    "Run a function for each event on a topic.",
    example="mqt create --name shout --function shout --topic words.in --resptopic words.out",
)

_CONTROLS = (
    Flag("--ordered", "Run one event at a time for each key, in order.", SWITCH, "spec.ordered"),
    limit_flag("--max-concurrency", "Most calls at once.", "spec.maxConcurrency"),
    Flag("--rate", "The rate limit, such as 10/s or 600/m. 0 is no limit.", RATE, "spec.rate"),
    *per_key_flags(),
    Flag("--batch-size", "Most events in one call.", POSITIVE, "spec.batchSize"),
    Flag("--batch-window", "How long a batch waits to fill.", DURATION, "spec.batchWindow"),
    Flag(
        "--filter",
        "Run only for events whose headers or JSON fields match.",
        Value("EXPRESSION"),
        "spec.filter",
    ),
)
_BROKER = (
    Flag(
        "--mqtype",
        "kafka, rabbitmq, redis, redis-streams, mqtt, nats-jetstream, azure-servicebus or "
        "azure-storage-queue. Built in unless given.",
        Value("TYPE"),
        "spec.messageQueueType",
    ),
    Flag(
        "--metadata", "A setting of the broker.", EDIT, "spec.metadata", convert=edits, repeat=True
    ),
    Flag("--secret", "The secret with the broker's credentials.", OPTIONAL_NAME, "spec.secret"),
    Flag("--mqtkind", "", field="spec.mqtkind", hidden=True),
    Flag("--pollinginterval", "", COUNT, "spec.pollingInterval", hidden=True),
    Flag("--cooldownperiod", "", COUNT, "spec.cooldownPeriod", hidden=True),
    Flag("--minreplicacount", "", COUNT, "spec.minReplicaCount", hidden=True),
    Flag("--maxreplicacount", "", COUNT, "spec.maxReplicaCount", hidden=True),
)
_SETTINGS = (
    FUNCTION,
    Flag(
        "--topic",
        "The topic. * stands for one part of a name, and > for the rest.",
        TOPIC,
        "spec.topic",
        required=True,
    ),
    *DELIVERY,
    Flag(
        "--contenttype -c",
        "For events that have none: application/json unless given.",
        Value("TYPE"),
        "spec.contentType",
    ),
    Flag(
        "--start",
        "Where in a topic a new trigger begins: now unless given.",
        one_of("now", "earliest"),
        "spec.start",
    ),
    *_CONTROLS,
    *_BROKER,
    *META,
)


@group.action("create", MADE_UP_NAME, *_SETTINGS, *SPEC, example=group.example)
def create(call: Call) -> None:
    """Create a trigger. An event published from now on is delivered."""
    if call["topic"] == call["resptopic"]:
        raise Invalid("listen topic should not equal to response topic")
    name = group.create(call)
    # At a broker, "from now on" begins when the bridge has subscribed.
    if name and condition(call.client.get(group.kind, name), "BrokerReady"):
        await_start(call, group, name, "BindingReady", "BrokerReady")


@group.action(
    "update",
    NAME,
    *for_update(_SETTINGS),
    Flag("--force", "Even if it drops pending events.", SWITCH),
    example="mqt update --name shout --rate 10/s",
)
def update(call: Call) -> None:
    """Change what the flags name, and nothing else."""
    group.update(call, call.fields(), "message queue trigger", force=call["force"])


@group.action("list ls", *LISTING, example="mqt list")
def list_all(call: Call) -> None:
    """List triggers, with their backlog, their failures and why they wait."""
    triggers = with_activity(call, "topic", group.listed(call))
    group.print_list(call, triggers, _activity_columns(triggers))
    _warn_of_drops(call, triggers)


@group.action("get", NAME, OUTPUT, example="mqt get --name shout -o yaml")
def get(call: Call) -> None:
    """Show a trigger."""
    [trigger] = with_activity(call, "topic", [call.client.get(group.kind, call["name"])])
    group.print_one(call, trigger, _activity_columns([trigger]))
    _warn_of_drops(call, [trigger])


def _warn_of_drops(call: Call, triggers: Sequence[Json]) -> None:
    for trigger in triggers:
        if dropped := condition(trigger, "NothingDropped"):
            call.warn(f"trigger '{trigger['metadata']['name']}' lost records. {dropped['message']}")


def _activity_columns(triggers: Sequence[Json]) -> Columns:
    if all(trigger["status"]["activity"].get("unsent") is None for trigger in triggers):
        return ACTIVITY
    return {"LAG": "status.activity.lag", "UNSENT": "status.activity.unsent", **ACTIVITY}


@group.action(
    "replay",
    NAME,
    Flag("--since", "An RFC 3339 time, or a duration before now.", Value("TIME")),
    Flag("--from-sequence", "The first event's sequence.", SEQUENCE),
    example="mqt replay --name shout --since 2h",
)
def replay(call: Call) -> None:
    """Deliver a topic's past events again."""
    call.at_most_one("since", "from-sequence")
    if not (start := call["since"] or call["from-sequence"]):
        raise Invalid("need --since or --from-sequence argument")
    starts = call.client.replay(call["name"], start)
    for topic, sequence in starts.items():
        terminal.say(f"trigger '{call['name']}' replays {topic} from sequence {sequence}")
    if not starts:
        terminal.say(f"trigger '{call['name']}' has no topic to replay")


add_pausing(group, "mqt", "shout")
group.add_delete("shout")
group.add_wait("shout")
