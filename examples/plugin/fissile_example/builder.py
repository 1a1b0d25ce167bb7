"""A builder: the built-in one, which fails a result of more than EXAMPLE_BUDGET bytes."""

import os
from pathlib import Path

from fissile.plugins import BuildLog, Order, Runner, TooLarge


class WithinBudget:
    def __init__(self, built_in: Runner) -> None:
        self._built_in = built_in
        self._budget = int(os.environ.get("EXAMPLE_BUDGET", 10 << 20))
        # With another budget, no earlier result is reused.
        self.identity = f"{built_in.identity} budget {self._budget}"

    async def run(self, order: Order, build_log: BuildLog) -> Path:
        result = await self._built_in.run(order, build_log)
        size = result.stat().st_size
        if size > self._budget:
            raise TooLarge(f"{size} bytes are over the budget of {self._budget}; ship less")
        build_log.say(f"{size} bytes are within the budget")
        return result
