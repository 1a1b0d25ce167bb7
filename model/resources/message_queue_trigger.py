"""MessageQueueTrigger: runs a function for each event on a topic."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fissile.model.errors import Invalid
from fissile.model.names import topic_matches
from fissile.model.resources.base import Status
from fissile.model.resources.broker_settings import misspelt_settings, named_source
from fissile.model.resources.delivery import BUILT_IN_QUEUE_TYPES, Delivery, check_topic_field
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.fields import (
    BigCount,
    Count,
    DurationOrZero,
    OptionalName,
    Positive,
    Text,
    checked_by,
    shaped_like,
)
from fissile.model.resources.filters import parse_filter
from fissile.model.resources.flow import PerKey, Rate
from fissile.model.resources.mqtt_topics import check_mqtt_topic, mqtt_matches
from fissile.model.resources.pods import PodSpec
from fissile.model.resources.problems import InvalidField
from fissile.model.resources.reading import is_placeholder
from fissile.model.resources.trigger import EventTrigger

# The types that Fission or Fissile knows. A plug-in may bring others.
BROKER_TYPES = frozenset(
    {
        "aws-kinesis-stream",
        "aws-sqs-queue",
        "azure-servicebus",
        "azure-storage-queue",
        "gcp-pubsub",
        "kafka",
        "mqtt",
        "nats-jetstream",
        "rabbitmq",
        "redis",
        "redis-streams",
        "stan",
    }
)
# The condition in which a bridge says how it fares with the outside broker.
BROKER_READY = "BrokerReady"
# It appears, as False, once the broker has dropped records that the trigger had not read.
NOTHING_DROPPED = "NothingDropped"
_TYPE = re.compile(r"[a-z][-a-z0-9]{0,62}")
_KAFKA_TOPIC = re.compile(r"[A-Za-z0-9]([-._A-Za-z0-9]{0,247}[A-Za-z0-9])?")
_POD_FIELDS = ("nodeSelector", "tolerations", "affinity", "runtimeClassName", "containers")


def _check_queue_type(name: str) -> None:
    if not _TYPE.fullmatch(name):
        raise Invalid(
            f"{name[:80]!r} is not the name of a type; leave it out for built-in topics, "
            "or use one such as kafka"
        )


class MessageQueueTriggerSpec(Delivery, PerKey):
    topic: str
    message_queue_type: Annotated[str, checked_by(_check_queue_type, optional=True)] = ""
    mqt_kind: str = Field(default="", alias="mqtkind")
    content_type: Annotated[str, shaped_like("[ -~]{1,256}", "a content type")] = "application/json"
    polling_interval: Count | None = None
    cooldown_period: Count | None = None
    min_replica_count: Count | None = None
    max_replica_count: Count | None = None
    metadata: dict[str, Text] = Field(default_factory=dict, repr=False)
    secret: OptionalName = ""
    pod_spec: PodSpec = Field(default=None, alias="podspec")

    start: Literal["now", "earliest"] = "now"
    ordered: bool | None = None  # By default as the broker orders.
    max_concurrency: Positive | None = None
    rate: Rate | None = None  # Events a second.
    batch_size: Annotated[int, Field(strict=True, ge=1, le=1000)] = 1
    batch_window: DurationOrZero | None = None
    filter: Annotated[str, checked_by(parse_filter, optional=True)] = ""

    @property
    def built_in(self) -> bool:
        if self.message_queue_type:
            return self.message_queue_type in BUILT_IN_QUEUE_TYPES
        return not self.metadata

    @property
    def broker(self) -> str | None:
        """The outside broker's type. Metadata with no type means Kafka, as in Fission."""
        return None if self.built_in else self.message_queue_type or "kafka"

    @property
    def outside(self) -> str | None:
        """The type of the outside broker that it reads from or answers to."""
        return self.broker or next((at for at, _ in self._places().values() if at), None)

    @property
    def outputs(self) -> dict[str, str]:
        return {field: name for field, (at, name) in self._places().items() if not at}

    @property
    def outside_outputs(self) -> dict[str, str]:
        """The response and error topics at the outside broker, by the name of their field."""
        return {field: name for field, (at, name) in self._places().items() if at}

    def _places(self) -> dict[str, tuple[str | None, str]]:
        """Each output's broker, None for built in, and name. `TYPE:NAME` crosses brokers."""
        places: dict[str, tuple[str | None, str]] = {}
        if self.broker == "azure-storage-queue":
            places["errorTopic"] = (self.broker, f"{self.topic}-poison")
        for field, text in (("respTopic", self.resp_topic), ("errorTopic", self.error_topic)):
            prefix, colon, name = text.partition(":")
            if colon and prefix == "fissile":
                places[field] = (None, name)
            elif colon and (prefix in BROKER_TYPES or (self.built_in and _TYPE.fullmatch(prefix))):
                places[field] = (prefix, name)
            elif text:
                places[field] = (self.broker, text)
        return places

    @property
    def batch_window_seconds(self) -> float:
        return parse_duration(self.batch_window or "0")

    @model_validator(mode="after")
    def _check_topics(self) -> Self:
        if self.built_in:
            check_topic_field("topic", self.topic, wildcards=True)
        source = (self.broker, self.topic)
        for field, (at, topic) in ({"topic": source} | self._places()).items():
            if not topic.isprintable():
                raise InvalidField(field, "must not hold control characters")
            if field != "topic" and not at:
                check_topic_field(field, topic)
            if at and at != self.outside:
                raise InvalidField(field, f"a trigger has one outside broker, here {self.outside}")
            if at and not topic:
                raise InvalidField(field, "needs a name")
            is_checked_kafka = at == "kafka" and self.mqt_kind == "fission"
            if is_checked_kafka and not _KAFKA_TOPIC.fullmatch(topic):
                raise InvalidField(field, f"{topic[:80]!r} is not the name of a Kafka topic")
            if field != "topic" and (at, topic) == source:
                raise InvalidField(field, "must differ from topic, or the trigger feeds itself")
        return self

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.ordered and self.overlaps_keys:
            raise InvalidField(
                "concurrencyPerKey",
                "an ordered key runs one event at a time; remove one of the two",
            )
        return self

    @model_validator(mode="after")
    def _check_batch(self) -> Self:
        if self.function_ref.workflow and self.batch_size > 1:
            raise InvalidField("batchSize", "each event starts a run of its own; remove it")
        return self

    @model_validator(mode="after")
    def _check_consumers(self) -> Self:
        if self.max_replica_count and self.max_replica_count < (self.min_replica_count or 0):
            raise InvalidField("maxReplicaCount", "must be at least minReplicaCount")
        allowed = {name.lower() for name in _POD_FIELDS}
        for key, value in (self.pod_spec or {}).items():
            if key.lower() not in allowed and not is_placeholder(value):
                raise InvalidField(f"podspec.{key}", f"only {', '.join(_POD_FIELDS)} may be set")
            for index, container in enumerate(value or () if key.lower() == "containers" else ()):
                for name, setting in container.items():
                    if str(name).lower() not in ("name", "resources") and setting:
                        path = f"podspec.containers.{index}.{name}"
                        raise InvalidField(path, "only a container's resources may be set")
        return self


class MessageQueueTriggerStatus(Status):
    start_sequences: dict[str, BigCount] = Field(default_factory=dict)  # The first, by topic.
    replays: Count = 0


class MessageQueueTrigger(EventTrigger):
    plural = "messagequeuetriggers"
    noun = "message queue trigger"

    kind: Literal["MessageQueueTrigger"] = "MessageQueueTrigger"
    spec: MessageQueueTriggerSpec
    status: MessageQueueTriggerStatus = Field(default_factory=MessageQueueTriggerStatus)

    @property
    def owners(self) -> tuple[str, ...]:
        """Both, if it reads a built-in topic and answers to an outside broker."""
        owns = {"topic": self.spec.built_in, "bridge": self.spec.outside is not None}
        return tuple(role for role in self.info().roles if owns[role])

    @property
    def lane_kind(self) -> str:
        return "topic" if self.spec.built_in else "broker"

    def check_names_at_broker(self) -> None:
        """For a write. It is not part of validation, which stored triggers must still pass."""
        spec = self.spec
        sources = [name for _, name in named_source(spec.broker or "", spec.metadata)]
        if spec.broker == "mqtt":
            check_mqtt_topic(spec.topic, wildcards=True)
        for field, topic in spec.outside_outputs.items():
            if spec.outside == "mqtt":
                check_mqtt_topic(topic, wildcards=False)
            if topic in sources or (spec.broker == "mqtt" and mqtt_matches(spec.topic, topic)):
                raise Invalid(
                    f"spec.{field}: the trigger reads {topic[:80]!r}, so it would feed itself; "
                    "name another topic"
                )

    def advice(self) -> Iterator[str]:
        spec = self.spec
        for field, topic in spec.outputs.items():
            if spec.built_in and topic_matches(spec.topic, topic):
                yield f"spec.{field} {topic!r} matches {spec.topic!r}, so the trigger feeds itself"
        if spec.batch_window is not None and spec.batch_size == 1:
            yield "spec.batchWindow has no effect while spec.batchSize is 1"
        if spec.outside:
            for given, meant in misspelt_settings(spec.outside, spec.metadata):
                yield f"spec.metadata: {given!r} has no effect; did you mean {meant!r}?"
        for setting, name in named_source(spec.broker or "", spec.metadata):
            if name != spec.topic:
                yield f"spec.metadata has {setting}, so it reads {name!r} and not {spec.topic!r}"
