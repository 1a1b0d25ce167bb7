import argparse
import importlib
import os
import platform
import sys
import time
import traceback
from pathlib import Path

from benchmarks import chart
from benchmarks.rig import Figure
from fissile.supervisor.nats_program import dotted, find

PARTS = (
    "cold",
    "sharing",
    "warm",
    "express",
    "mix",
    "apps",
    "scaling",
    "topics",
    "task_queues",
    "checks",
    "state",
    "flow",
    "graphs",
    "workflows.steps",
    "workflows.maps",
    "workflows.waiting",
    "workflows.peers",
    "logs",
    "idle",
    "telemetry",
    "kafka",
    "brokers",
    "watches",
    "packages",
    "specs",
    "edit",
    "console",
    "deploys",
    "dependencies",
    "languages",
    "kubernetes",
    "delays",
    "growth.functions",
    "growth.waking",
    "growth.triggers",
    "growth.backlog",
    "growth.keys",
    "growth.routers",
    "growth.overload",
    "growth.answers",
    "growth.soak",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default all")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios as SVG")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part named {unknown.pop()!r}")

    print(
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, nats-server {dotted(find().version)}\n"
    )
    print(f"{'Measure':58}{'Median':>10}  {'Range':22}Target")
    figures: list[Figure] = []
    failed, started = [], time.monotonic()
    for part in parts:
        print(f"\n{part}, at minute {(time.monotonic() - started) / 60:.0f}", flush=True)
        try:
            for figure in importlib.import_module(f"benchmarks.{part}").measure():
                print(figure, flush=True)
                figures.append(figure)
        # One part must not cost the rest of an hour's run.
        except (Exception, SystemExit):
            traceback.print_exc()
            failed.append(part)
    if arguments.chart:
        arguments.chart.write_text(chart.draw(figures))
    missed = sum(not figure.met for figure in figures)
    print(f"\nTargets missed: {missed}. Parts that failed: {', '.join(failed) or 'none'}.")
    return 1 if missed or failed else 0


sys.exit(main())
