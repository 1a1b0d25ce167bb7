"""What every event has."""

import os
import time
from typing import ClassVar, Generic, TypeVar

from pydantic import Field

from fissile.model.record import Record

PREFIX = "fissile.events"

R = TypeVar("R", bound=Record)


class Event(Record):
    """Stored in the queue of each component that must act on it, and shown on the public feed."""

    subject: ClassVar[str]
    # The roles of which one member must act on it, and those of which every live member must.
    to: ClassVar[tuple[str, ...]] = ()
    to_each: ClassVar[tuple[str, ...]] = ()
    # The next report replaces this one, so it is read from the feed and not stored.
    periodic: ClassVar[bool] = False

    schema_version: int = 1
    id: str = Field(default_factory=lambda: os.urandom(8).hex())
    time: float = Field(default_factory=time.time)
    # No namespace can be called "-", which stands for the whole installation.
    namespace: str = "-"

    @property
    def feed_subject(self) -> str:
        return f"{PREFIX}.{self.subject}.{self.namespace}"

    @property
    def key(self) -> tuple[str, ...]:
        """A queue keeps only the latest event of each key."""
        return (self.id,)


class Question(Event, Generic[R]):
    """An event whose sender waits for an answer from each live member of a role."""

    answer: ClassVar[type[Record]]


class Done(Record):
    """The event has taken effect here, or `problem` says why it has not."""

    problem: str = ""
