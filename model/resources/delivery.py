"""How hard an event is tried, and where its outcome goes: for triggers and for async calls."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fissile.model import defaults
from fissile.model.errors import Invalid
from fissile.model.names import check_topic
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.fields import (
    WEEK,
    Count,
    Duration,
    Positive,
    duration_within,
    shaped_like,
)
from fissile.model.resources.flow import PerKey, Rate
from fissile.model.resources.model import Model
from fissile.model.resources.problems import InvalidField
from fissile.model.resources.references import NamedFunctionRef, NamedRef, RunId, check_run_id

BUILT_IN_QUEUE_TYPES = frozenset({"fissile", "nats", "nats-streaming", "statestore"})


def check_topic_field(field: str, topic: str, *, wildcards: bool = False) -> None:
    try:
        check_topic(topic, wildcards=wildcards)
    except Invalid as error:
        raise InvalidField(field, str(error)) from None


class Backoff(Model):
    """When only one end is set, the other's default gives way to it."""

    backoff_base: Duration | None = None
    backoff_cap: Duration | None = None

    @property
    def backoff_base_seconds(self) -> float:
        if self.backoff_base is not None:
            return parse_duration(self.backoff_base)
        return min(defaults.BACKOFF_BASE, self.backoff_cap_seconds)

    @property
    def backoff_cap_seconds(self) -> float:
        if self.backoff_cap is not None:
            return parse_duration(self.backoff_cap)
        return max(defaults.BACKOFF_CAP, parse_duration(self.backoff_base or "0"))

    @model_validator(mode="after")
    def _check_backoff(self) -> Self:
        if self.backoff_cap_seconds < self.backoff_base_seconds:
            raise InvalidField("backoffCap", f"must be at least backoffBase, {self.backoff_base}")
        return self


class Delivery(Backoff):
    """The part of a spec that message queue, time and watch triggers share."""

    function_ref: NamedRef = Field(alias="functionref")
    run_id: RunId = ""
    max_retries: Count | None = None
    resp_topic: str = ""
    error_topic: str = ""
    max_age: Duration | None = None
    paused: bool = False

    @property
    def attempts(self) -> int:
        return defaults.ATTEMPTS if self.max_retries is None else self.max_retries + 1

    @property
    def max_age_seconds(self) -> float | None:
        return None if self.max_age is None else parse_duration(self.max_age)

    @property
    def outputs(self) -> dict[str, str]:
        """The built-in response and error topics, by the name of their field."""
        topics = {"respTopic": self.resp_topic, "errorTopic": self.error_topic}
        return {field: topic for field, topic in topics.items() if topic}

    @property
    def built_in(self) -> bool:
        """Whether the topics that this names are Fissile's own."""
        return True

    @model_validator(mode="after")
    def _check_outputs(self) -> Self:
        check_run_id(self.run_id, self.function_ref)
        if self.built_in:
            for field, topic in self.outputs.items():
                check_topic_field(field, topic)
        return self


class Retry(Backoff):
    max_attempts: Positive = defaults.ATTEMPTS
    jitter: bool = True


class TopicDestination(Model):
    message_queue_type: str = "statestore"
    topic: Annotated[str, shaped_like(r"[-._A-Za-z0-9]{1,249}", "a topic's name")]

    @property
    def built_in(self) -> bool:
        return self.message_queue_type in BUILT_IN_QUEUE_TYPES

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.built_in:
            check_topic_field("topic", self.topic)
        elif self.message_queue_type != "kafka":
            raise InvalidField("messageQueueType", "must be statestore (built in) or kafka")
        return self


class Destination(Model):
    function: NamedFunctionRef | None = None
    topic: TopicDestination | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.function is None) == (self.topic is None):
            raise Invalid("give exactly one of function and topic")
        return self


class Invocation(PerKey):
    """A function's policy for async calls."""

    omitted_at_default = True

    retry: Retry = Field(default_factory=Retry)
    max_age: Annotated[str, duration_within(most=WEEK)] = defaults.ASYNC_MAX_AGE
    on_success: Destination | None = None
    on_failure: Destination | None = None
    rate: Rate | None = None
    concurrency: Positive | None = None

    @property
    def max_age_seconds(self) -> float:
        return parse_duration(self.max_age)
