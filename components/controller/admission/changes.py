"""What a request asks for, and what that would do to one resource."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from fissile.model.errors import Conflict, FissileError
from fissile.model.resources.base import Resource

Mode = Literal["apply", "create", "replace", "patch"]
Result = Literal["created", "updated", "unchanged", "deleted", "absent"]


@dataclass(frozen=True)
class Write:
    kind: type[Resource]
    # For a document that names no namespace.
    namespace: str
    document: dict[str, Any]
    mode: Mode = "apply"
    # What the user calls a single file of code.
    filename: str = ""
    # Even if it drops pending events.
    force: bool = False


@dataclass(frozen=True)
class Deletion:
    kind: type[Resource]
    namespace: str
    name: str
    force: bool = False


@dataclass
class Change:
    """None stands for absent."""

    old: Resource | None
    new: Resource | None
    # The index of the write that asked for it, or that led to it.
    item: int | None = None
    filename: str = ""
    force: bool = False

    @property
    def subject(self) -> Resource:
        subject = self.new or self.old
        assert subject is not None
        return subject

    @property
    def result(self) -> Result:
        if self.new is None:
            return "deleted" if self.old else "absent"
        if self.old is None:
            return "created"
        return "unchanged" if self.old == self.new else "updated"


@dataclass
class Verdict:
    # One for each write and each deletion, in the request's order.
    writes: list[Change]
    deletions: list[Change]
    # All that is to be stored, in an order that leaves no reference dangling.
    steps: list[Change]
    warnings: list[str] = field(default_factory=list)


class EventsPending(Conflict):
    """A change would drop or break pending events, and has not been forced."""

    def __init__(self, finding: str, fix: str) -> None:
        super().__init__(f"{finding}; {fix}")
        self.finding = finding


class Refusal(Exception):
    """An error that one of a request's writes is to blame for."""

    def __init__(self, item: int | None, error: FissileError) -> None:
        super().__init__(str(error))
        self.item = item
        self.error = error


@contextmanager
def blaming(item: int | None) -> Iterator[None]:
    try:
        yield
    except FissileError as error:
        raise Refusal(item, error) from error
