"""A tree of path segments, which narrows all routes down to the few that may fit a path."""

import re
from collections.abc import Iterator
from typing import Generic, TypeVar
from urllib.parse import unquote

T = TypeVar("T")

# From such a variable on, segments cannot be counted: its regex may span slashes.
_REGEX_VARIABLE = re.compile(r"\{[^{}:]*:")
# The branch for a segment that holds a variable. No template has this as plain text.
_ANY = "{}"
# Buckets for templates that end at a node, and for those that go on. No segment holds a slash.
_ENDS = "/ends"
_GOES_ON = "/goes on"


class PathIndex(Generic[T]):
    """One node of the tree. It may offer a template that does not fit, and never misses one."""

    __slots__ = ("_branches", "_buckets")

    def __init__(self) -> None:
        self._branches: dict[str, PathIndex[T]] = {}
        self._buckets: dict[str, set[T]] = {}

    def __bool__(self) -> bool:
        return bool(self._branches or self._buckets)

    def add(self, template: str, is_prefix: bool, item: T) -> None:
        steps, bucket = _place(template, is_prefix)
        node = self
        for step in steps:
            node = node._branches.setdefault(step, PathIndex())
        node._buckets.setdefault(bucket, set()).add(item)

    def remove(self, template: str, is_prefix: bool, item: T) -> None:
        steps, bucket = _place(template, is_prefix)
        trail = [self]
        for step in steps:
            trail.append(trail[-1]._branches[step])
        buckets = trail[-1]._buckets
        buckets[bucket].remove(item)
        if not buckets[bucket]:
            del buckets[bucket]
        while steps and not trail.pop():
            del trail[-1]._branches[steps.pop()]

    def candidates(self, raw_path: str) -> Iterator[T]:
        segments = raw_path.split("/")[1:]
        if "%" in raw_path or not raw_path.isascii():
            segments = [unquote(segment.encode(errors="surrogateescape")) for segment in segments]
        pending = [(self, 0)]
        while pending:
            node, depth = pending.pop()
            if buckets := node._buckets:
                for bucket in {_GOES_ON, *(segments[depth:] or (_ENDS,))}:
                    yield from buckets.get(bucket, ())
            if depth < len(segments):
                for step in {segments[depth], _ANY}:
                    if (branch := node._branches.get(step)) is not None:
                        pending.append((branch, depth + 1))


def _place(template: str, is_prefix: bool) -> tuple[list[str], str]:
    """The branches that lead to a template's node, and its bucket there."""
    if variable := _REGEX_VARIABLE.search(template):
        segments = template[: variable.start()].split("/")[1:-1]
        # A plain segment after the last variable must be somewhere in the rest of the path.
        plain = [segment for segment in template.rpartition("}")[2].split("/")[1:] if segment]
        bucket = plain[-1] if plain else _GOES_ON
    else:
        segments = (template.removesuffix("/") if is_prefix else template).split("/")[1:]
        bucket = _GOES_ON if is_prefix else _ENDS
    return [_ANY if "{" in segment else segment for segment in segments], bucket
