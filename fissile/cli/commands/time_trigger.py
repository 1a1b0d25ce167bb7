"""`fissile tt`"""

from dataclasses import replace

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.columns import ACTIVITY
from fissile.cli.flags import (
    META,
    METHOD,
    NAME,
    OUTPUT,
    URL_PATH,
    Flag,
    Value,
    for_update,
    one_of,
    whole_number,
)
from fissile.cli.output import Columns, is_for_a_person, print_document
from fissile.cli.resources import LISTING, MADE_UP_NAME, SPEC, ResourceGroup
from fissile.cli.triggers import DELIVERY, FUNCTION, add_pausing, with_activity
from fissile.client.documents import Json
from fissile.model.errors import Invalid

group = ResourceGroup(
    "timetrigger",
    "TimeTrigger",
    "trigger",
    "Run a function on a schedule.",
    example="tt create --name nightly --function report --cron '0 2 * * *' --timezone Europe/Oslo",
)

_SCHEDULE = (
    Flag(
        "--cron",
        "Five fields, six with seconds first, @daily or the like, or @every DURATION.",
        Value("SCHEDULE"),
        "spec.cron",
        required=True,
    ),
    Flag("--timezone", "The schedule's zone, such as Europe/Oslo.", Value("ZONE"), "spec.timezone"),
)
_SETTINGS = (
    FUNCTION,
    *_SCHEDULE,
    Flag(
        "--method",
        "The call's method: POST unless given.",
        Value("METHOD", lambda text: text and METHOD.parse(text)),
        "spec.method",
    ),
    Flag("--subpath", "The call's path.", URL_PATH, "spec.subpath"),
    Flag(
        "--catch-up",
        "Which ticks missed in downtime still run: latest unless given.",
        one_of("none", "latest", "all"),
        "spec.catchUp",
    ),
    Flag(
        "--overlap",
        "What a tick does while the last one runs: queue unless given.",
        one_of("queue", "skip", "allow"),
        "spec.overlap",
    ),
    *DELIVERY,
    *META,
)
_WIDE: Columns = {"TIMEZONE": "spec.timezone", "NAMESPACE": "metadata.namespace", **ACTIVITY}


def _print_times(schedule: Json) -> None:
    terminal.say(f"Current Server Time: \t{schedule['now']}")
    for number, time in enumerate(schedule["times"], 1):
        terminal.say(f"Next {number} invocation: \t{time}")


@group.action("create", MADE_UP_NAME, *_SETTINGS, *SPEC, example=group.example)
def create(call: Call) -> None:
    """Create a timer."""
    if name := group.create(call):
        _print_times(call.client.schedule(timer=name))


@group.action(
    "update", NAME, *for_update(_SETTINGS), example="tt update --name nightly --cron @hourly"
)
def update(call: Call) -> None:
    """Change what the flags name, and nothing else."""
    group.update(call, call.fields())
    if call.given("cron", "timezone"):
        _print_times(call.client.schedule(timer=call["name"]))


@group.action("list ls", *LISTING, example="tt list -o wide")
def list_all(call: Call) -> None:
    """List timers. -o wide adds their backlog and failures."""
    timers = group.listed(call)
    if call["output"] or is_for_a_person(call["output"]):
        group.print_list(call, with_activity(call, "timer", timers), _WIDE)
    else:
        group.print_list(call, timers)


@group.action(
    "showschedule show",
    replace(NAME, help="A timer that exists, in place of --cron.", required=False),
    *for_update(_SCHEDULE),
    Flag("--round", "How many times to show.", whole_number(1, 1000), default=1),
    OUTPUT,
    example="tt showschedule --cron '30 9 * * mon-fri' --round 5",
)
def showschedule(call: Call) -> None:
    """Show a schedule's next times."""
    call.at_most_one("name", "cron")
    call.at_most_one("name", "timezone")
    if not (call["name"] or call["cron"]):
        raise Invalid("need --cron or --name argument")
    schedule = call.client.schedule(
        cron=call["cron"], timezone=call["timezone"], timer=call["name"], count=call["round"]
    )
    if not print_document(call["output"], schedule):
        _print_times(schedule)


@group.action("run", NAME, example="tt run nightly")
def run(call: Call) -> None:
    """Fire a timer now, apart from its schedule."""
    call.client.run_timer(call["name"])
    terminal.say(f"trigger '{call['name']}' fired")


add_pausing(group, "tt", "nightly")
group.add_get("nightly")
group.add_delete("nightly")
group.add_wait("nightly")
