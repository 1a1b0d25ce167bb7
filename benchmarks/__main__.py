import argparse
import importlib
import os
import platform
import sys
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
    for part in parts:
        for figure in importlib.import_module(f"benchmarks.{part}").measure():
            print(figure, flush=True)
            figures.append(figure)
    if arguments.chart:
        arguments.chart.write_text(chart.draw(figures))
    return 0 if all(figure.met for figure in figures) else 1


sys.exit(main())
