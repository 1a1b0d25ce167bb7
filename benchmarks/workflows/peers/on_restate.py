"""A service, and not one of Restate's workflows, which also keep state and so cost more."""

import restate

service = restate.Service("bench")


# A plain function would go through a thread.
async def add_one(number: int) -> int:
    return number + 1


@service.handler()
async def steps(context: restate.Context, count: int) -> int:
    total = 0
    for _ in range(count):
        total = await context.run_typed("add", add_one, number=total)
    return total


app = restate.app([service])
