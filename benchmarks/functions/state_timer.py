import statistics
import time

from fissile_sdk import state
from flask import request

OPERATIONS = {
    "get": state.get,
    "add": state.add,
    "set": lambda key: state.set(key, 1),
    "update": lambda key: state.update(key, lambda old: old + 1, 0),
}


def main():
    """The p50 of an operation in milliseconds, over keys that exist."""
    operation, times = OPERATIONS[request.get_data(as_text=True)], []
    for number in range(100):
        state.add(f"key/{number}")
    for number in range(1000):
        started = time.perf_counter()
        operation(f"key/{number % 100}")
        times.append(time.perf_counter() - started)
    return str(1000 * statistics.median(times))
