"""Which child run belongs to a step. Pure.

A child is named after the place in the journal of the entry that started it. After a redrive, a
step that had not succeeded goes on with its child, or the child's finished steps would run again.
"""

from fissile.model.runs import StepScheduled

_ByStep = dict[str, tuple[int, StepScheduled]]


class Children:
    def __init__(self) -> None:
        # Those that have not succeeded, since the last redrive and before it.
        self._current: _ByStep = {}
        self._earlier: _ByStep = {}

    def scheduled(self, index: int, entry: StepScheduled) -> int:
        """Returns the place that names the step's child."""
        origin, earlier = self._earlier.pop(entry.step, (index, entry))
        if (earlier.target, earlier.data) != (entry.target, entry.data):
            origin = index
        self._current[entry.step] = (origin, entry)
        return origin

    def succeeded(self, step: str) -> None:
        self._current.pop(step, None)

    def redriven(self) -> None:
        self._earlier |= self._current
        self._current = {}
