import argparse
import itertools
import sys
import tempfile
from pathlib import Path

from benchmarks.chaos.faults import EVERYTHING, VICTIMS
from benchmarks.chaos.run import SABOTAGES, run_chaos


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos")
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--sagas", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--freezes", type=int, default=15)
    parser.add_argument("--crashes", type=int, default=0, help="kills of all processes at once")
    parser.add_argument("--timeout", type=int, default=3, help="of a call; raise it under load")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cluster", action="store_true", help="three nats-servers instead of one")
    parser.add_argument(
        "--sabotage", nargs="+", choices=SABOTAGES, default=(), help="break promises on purpose"
    )
    parser.add_argument("--keep", type=Path, help="run in this new folder, and leave it")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists, and an earlier run's journal would spoil the audit")

    with tempfile.TemporaryDirectory(prefix="fissile-chaos-") as scratch:
        report = run_chaos(
            options.keep or Path(scratch),
            events=options.events,
            sagas=options.sagas,
            kills=[
                *itertools.islice(itertools.cycle(VICTIMS), options.kills),
                *[EVERYTHING] * options.crashes,
            ],
            freezes=list(itertools.islice(itertools.cycle(VICTIMS), options.freezes)),
            seed=options.seed,
            timeout=options.timeout,
            clustered=options.cluster,
            sabotage=options.sabotage,
        )
    for done in (report.faults, report.operations, report.sagas):
        print(", ".join(f"{what}: {count}" for what, count in sorted(done.items())))
    print(f"{report.accepted} events accepted, {report.ticks} ticks, {report.dead} dead letters")
    print(f"{report.runs} runs, of which {report.repeats} were repeats")
    print(f"{report.counted} counted in state, {report.delayed} delayed, {report.parked} parked")
    print(f"{report.sagas.total()} sagas, with {report.steps} recorded steps")
    print(f"{report.steps_repeated} of those steps ran again")
    print("{} events and {} sagas had begun when the last fault was over".format(*report.begun))
    print("\n".join(report.broken) or "The promise held.")
    return 1 if report.broken else 0


sys.exit(main())
