"""The app that the benchmarks of workflows deploy."""

from fissile_sdk import App, Steps

app = App("bench")


def add_one(number: int) -> int:
    return number + 1


@app.function
def increment(number: int) -> int:
    return number + 1


@app.workflow
def steps(step: Steps, count: int) -> int:
    total = 0
    for _ in range(count):
        total = step.run("add", add_one, total)
    return total


@app.workflow
def calls(step: Steps, count: int) -> int:
    total = 0
    for _ in range(count):
        total = step.call("add", increment, total)
    return total


@app.workflow
def spread(step: Steps, count: int) -> int:
    results = step.map("add", increment, range(count), concurrency=256)
    return sum(result == item + 1 for item, result in enumerate(results))


@app.workflow
def waits(step: Steps, count: int) -> int:
    step.wait_for("go", timeout="30d")
    return count
