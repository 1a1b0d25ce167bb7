"""`fissile top`"""

import shutil
import sys
import textwrap
import time
from contextlib import suppress
from itertools import accumulate, count

from fissile.cli import terminal
from fissile.cli.call import Call
from fissile.cli.columns import memory
from fissile.cli.flags import POSITIVE, SECONDS, Flag, one_of
from fissile.cli.groups import command
from fissile.cli.output import cell, timestamp, to_json
from fissile.cli.timing import duration
from fissile.client.documents import Json
from fissile.client.telemetry import Telemetry
from fissile.model.defaults import LONGEST_METRICS_WINDOW
from fissile.model.errors import Invalid, Unavailable
from fissile.model.resources.durations import format_duration

_CLEAR = "\x1b[H\x1b[J"
_LOAD = ("CALLS/S", "ERRORS/S", "P50", "P99")
_BOUNDLESS = sys.maxsize, sys.maxsize
# What a narrow terminal does without, in this order.
_MINOR = ("P50", "MEMORY", "RUNNING", "P99")


@command(
    "top",
    Flag("--interval", "The time between updates.", SECONDS, default="1s"),
    Flag(
        "--window",
        f"What rates and latency cover, up to {format_duration(LONGEST_METRICS_WINDOW)}.",
        SECONDS,
        default="10s",
    ),
    Flag("--count", "Stop after this many updates; into a pipe, after the first.", POSITIVE),
    Flag("--output -o", "The form; json is one object for each update.", one_of("json")),
    example="top --window 30s",
)
def top(call: Call) -> None:
    """Show each function's and trigger's rate, latency, errors, instances and backlog, live."""
    if call["interval"] < 0.1:
        raise Invalid("--interval must be at least 100ms")
    if call["window"] > 60:
        raise Invalid("--window must be at most 1m; Prometheus keeps a longer history")
    # Ctrl-C is the usual way out.
    with suppress(KeyboardInterrupt):
        _watch(call)


def _watch(call: Call) -> None:
    telemetry = Telemetry(call.client.transport)
    # A single update is printed whole, below what the terminal holds.
    on_screen = sys.stdout.isatty() and not call["output"] and call["count"] != 1
    updates = call["count"] or (None if on_screen else 1)
    for update in range(updates) if updates else count():
        time.sleep(call["interval"] if update else 0)
        size = shutil.get_terminal_size() if on_screen else _BOUNDLESS
        try:
            stats = telemetry.stats(call.chosen_namespace or None, call["window"])
            lines = [to_json(stats)] if call["output"] else _screen(stats, *size)
        except Unavailable as error:
            if not (on_screen and update):
                raise
            lines = [cell(error)]
        if on_screen:
            lines = [line[: size[0]] for line in lines[: size[1] - 1]]
            sys.stdout.write(_CLEAR)
        terminal.say("\n".join(lines))


def _screen(stats: Json, width: int, height: int) -> list[str]:
    functions = [
        (
            _name(it),
            *_load(it),
            it["instances"],
            it["in_flight"],
            it["backlog"],
            it["dead_letters"],
            memory(it),
        )
        for it in _busiest_first(stats["functions"])
    ]
    triggers = [
        (
            f"{it['kind']} {_name(it)}",
            *_load(it),
            it["backlog"],
            duration(it["oldest_age"] or None),
            it["dead_letters"],
            it["waiting"],
        )
        for it in _busiest_first(stats["triggers"])
        if it["kind"] != "http" and not _is_unused_queue(it)
    ]
    above = _table(
        [("FUNCTION", *_LOAD, "INSTANCES", "RUNNING", "BACKLOG", "DEAD", "MEMORY"), *functions],
        width,
    )
    heading = ("TRIGGER", *_LOAD, "BACKLOG", "OLDEST", "DEAD", "WAITING")
    below = _table([heading, *triggers], width) if triggers else []
    # The time, two empty lines and the cursor take the rest. Neither table pushes the other out.
    room = height - 4
    upper = _within(above, max(room // 2, room - sum(map(len, below))))
    lower = _within(below, room - len(upper))
    lines = [f"{timestamp(stats['time'])}, over the last {stats['window']:g}s", "", *upper]
    return [*lines, "", *lower] if lower else lines


def _is_unused_queue(row: Json) -> bool:
    """A function's queue of async calls is no trigger of the user's, and outlasts the function."""
    return row["kind"] == "async" and not (row["rate"] or row["backlog"] or row["dead_letters"])


def _busiest_first(rows: list[Json]) -> list[Json]:
    return sorted(rows, key=lambda it: (-round(it["rate"]), -it["backlog"], -it["dead_letters"]))


def _name(row: Json) -> str:
    return f"{row['namespace']}/{row['name']}".removeprefix("default/")


def _load(row: Json) -> tuple[str, ...]:
    rates = (f"{row[key]:.{2 if 0 < row[key] < 1 else 1}f}" for key in ("rate", "error_rate"))
    return *rates, duration(row["p50"]), duration(row["p99"])


def _table(rows: list[tuple[object, ...]], width: int) -> list[list[str]]:
    """Each row's lines. If WAITING does not fit beside the figures, it goes below them."""
    columns = {it[0]: it for it in zip(*(map(cell, row) for row in rows), strict=True)}
    notes = [""] * len(rows)

    def lines() -> list[str]:
        widths = [max(map(len, column)) for column in columns.values()]
        cells = zip(*columns.values(), strict=True)
        return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]

    if "WAITING" in columns and max(map(len, lines())) > width:
        notes = ["", *columns.pop("WAITING")[1:]]
    for title in _MINOR:
        if max(map(len, lines())) > width:
            columns.pop(title, None)
    return [
        [line, *textwrap.wrap(note, max(width, 20), initial_indent="  ", subsequent_indent="  ")]
        for line, note in zip(lines(), notes, strict=True)
    ]


def _within(table: list[list[str]], height: int) -> list[str]:
    """The heading and the first rows, and how many are left out."""
    shown = len(table)
    if sum(map(len, table)) > height:
        shown = max(1, sum(used < height for used in accumulate(map(len, table))))
    lines = [line for row in table[:shown] for line in row]
    rest = len(table) - shown
    return [*lines, f"and {rest} more; --count 1 prints all"] if rest > 0 else lines
