"""What the tests of the installed chart share."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

KINDS = [
    f"{plural}.fission.io"
    for plural in ("httptriggers", "messagequeuetriggers", "functions", "packages", "environments")
]


def names(objects):
    return {one["metadata"]["name"] for one in objects}


def component(fissile, name):
    return fissile.pods("fission", f"app.kubernetes.io/component={name}")


def logged(fissile, name, *flags):
    command = "fn", "logs", name, "--recordcount=5000", "--output=json", *flags
    return [json.loads(line) for line in fissile.cli(*command, check=False).stdout.splitlines()]


@contextmanager
def repeating(*actions):
    """Runs each action again and again in a thread of its own. A failure ends the test."""
    done = threading.Event()

    def repeat(action):
        while not done.wait(0.02):
            action()

    with ThreadPoolExecutor(len(actions)) as threads:
        running = [threads.submit(repeat, action) for action in actions]
        try:
            yield
        finally:
            done.set()
        for one in running:
            one.result()
