"""Hello-world as an actor that stores its result. Run by itself, it sends that many messages."""

import os
import sys

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import Retries
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

results = Results(backend=RedisBackend(url=f"{os.environ['REDIS']}/1"))
dramatiq.set_broker(RedisBroker(url=f"{os.environ['REDIS']}/0", middleware=[Retries(), results]))


@dramatiq.actor(store_results=True)
def hello(body: str) -> str:
    return "Hello, world!\n"


if __name__ == "__main__":
    for _ in range(int(sys.argv[1])):
        hello.send("x" * 128)
