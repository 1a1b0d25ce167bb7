"""What the CLI shows a person of failures and load."""

import re

import pytest

from fissile.cli.commands.top import _screen
from fissile.cli.dev.following import _source
from tests.cli.test_topics import on_terminal
from tests.support.waiting import eventually

WAITING = "key 'acme' waits for --rate-per-key, and so do the events of 12 other keys"


def row(name, **changes):
    figures = ("rate", "error_rate", "instances", "in_flight", "backlog", "dead_letters", "memory")
    idle = {"namespace": "default", "kind": "topic", "waiting": "", "name": name}
    return dict.fromkeys((*figures, "p50", "p99", "oldest_age"), 0) | idle | changes


def screen(functions, width, height):
    stats = {
        "time": 1,
        "window": 10,
        "functions": [row(f"billing-sync-to-crm-{number:02}") for number in range(functions)],
        "triggers": [
            row("idle"),
            row("doomed", dead_letters=3),
            row("billing-sync-to-crm", backlog=7, waiting=WAITING),
        ],
    }
    return _screen(stats, width, height)


@pytest.mark.parametrize("width", [80, 120, 200])
def test_top_fits_a_terminal_and_says_why_events_wait(width):
    lines = screen(30, width, 24)
    assert (len(lines), max(map(len, lines)) <= width) == (23, True)
    assert WAITING in " ".join(" ".join(lines).split())
    triggers = [line.split()[1] for line in lines if line.startswith("topic ")]
    assert triggers == ["billing-sync-to-crm", "doomed", "idle"]
    assert sum("DEAD" in line for line in lines) == 2
    shown = sum(line.startswith("billing-") for line in lines)
    assert f"and {30 - shown} more; --count 1 prints all" in lines


def test_top_leaves_nothing_out_where_it_has_room():
    lines = screen(2, 200, 24)
    assert len(lines) == 10
    assert (lines[2].split()[-1], lines[6].split()[-1]) == ("MEMORY", "WAITING")
    assert lines[7].endswith(WAITING)


def test_dev_gives_a_redriven_event_no_sequence():
    assert [_source({"topic": "orders", "sequence": it}) for it in (2, 0)] == ["orders:2", "orders"]


def test_dead_letters_say_what_was_raised(cli, cli_platform, namespace):
    cli.function("odd", "def main():\n    return {}['invoice']\n", "--async-retry-max-attempts 1")
    cli(f"mqt create odd --function odd --topic {namespace} --maxretries 0")
    cli(f"topic publish {namespace} --data x")
    call = cli("fn test odd --async").out.split()[-1]
    eventually(lambda: len(cli.json("fn dlq list")) == 2, timeout=60)
    eventually(lambda: "KeyError" in cli(f"trace {call} -n {namespace}").out, timeout=60)

    listed = on_terminal(cli_platform, "fn", "dlq", "list", "-n", namespace)
    assert re.search(r"RetriesExhausted \d+[sm] +KeyError: 'invoice'\n", listed), listed
    shown = on_terminal(cli_platform, "fn", "dlq", "show", call)
    assert re.search(r"(?s)Last log:\nTraceback.*KeyError: 'invoice'\n", shown), shown
    headings = cli("fn dlq list").out.splitlines()[0].split()
    assert headings == ["ID", "NAMESPACE", "FUNCTION", "REASON", "ATTEMPTS", "DIED"]
