"""Gives a call's changes of state the ids that a repeat of the call gives them too.

An id is made of the event or named scope, the key, the kind of change, and how many of that kind
the key has had in this call. So a repeat that takes another path gets its new changes applied.
"""

import heapq
from dataclasses import dataclass, field

# The scope, which of its entries in this call, the key, and the kind of change.
Series = tuple[str, bytes, str, str]


@dataclass(slots=True)
class ChangeCounts:
    _taken: dict[Series, int] = field(default_factory=dict)
    # Numbers of changes that failed, which the next one takes.
    _returned: dict[Series, list[int]] = field(default_factory=dict)
    # The keys that were read, and not changed since.
    read: set[str] = field(default_factory=set)

    def take(self, series: Series) -> int:
        if self._returned and (returned := self._returned.get(series)):
            return heapq.heappop(returned)
        self._taken[series] = number = self._taken.get(series, 0) + 1
        return number

    def give_back(self, series: Series, number: int) -> None:
        heapq.heappush(self._returned.setdefault(series, []), number)
