"""Hello-world as a task that stores its result. Run by itself, it sends that many messages."""

import os
import sys

from celery import Celery

app = Celery(broker=f"{os.environ['REDIS']}/0", backend=f"{os.environ['REDIS']}/1")
# Like Fissile, it acknowledges a message only after the work.
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=64)


@app.task(name="hello")
def hello(body: str) -> str:
    return "Hello, world!\n"


if __name__ == "__main__":
    for _ in range(int(sys.argv[1])):
        hello.delay("x" * 128)
