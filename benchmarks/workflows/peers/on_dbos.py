"""DBOS is a library, so this process is its own client.

For each line of input, which is a number of seconds, it makes one run after another for that long,
and prints their times.
"""

import json
import sys
import time

from dbos import DBOS


@DBOS.step()
def add_one(number: int) -> int:
    return number + 1


@DBOS.workflow()
def steps(count: int) -> int:
    total = 0
    for _ in range(count):
        total = add_one(total)
    return total


def main(url: str, executor: str, count: str) -> None:
    # It opens no port, and reports nothing without a key for its Conductor.
    config = {"name": "bench", "system_database_url": url, "executor_id": executor}
    DBOS(config=config | {"enable_otlp": False, "log_level": "ERROR"})
    DBOS.launch()
    for line in sys.stdin:
        times, deadline = [], time.perf_counter() + float(line)
        while (began := time.perf_counter()) < deadline or not times:
            assert steps(int(count)) == int(count)
            times.append(time.perf_counter() - began)
        print(json.dumps(times), flush=True)
    DBOS.destroy()


main(*sys.argv[1:])
