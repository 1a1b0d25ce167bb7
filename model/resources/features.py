"""The optional sections of a function's spec. Each is off while it is absent."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fissile.model import defaults
from fissile.model.resources.cron import Schedule
from fissile.model.resources.fields import (
    BigCount,
    Count,
    Duration,
    DurationOrZero,
    OptionalName,
    Positive,
    checked_by,
    shaped_like,
    zero_means,
)
from fissile.model.resources.model import Model
from fissile.model.resources.pods import JsonObject
from fissile.model.resources.problems import InvalidField

KEYSPACE = r"[a-z0-9]([-a-z0-9._]{0,61}[a-z0-9])?"
KEYSPACE_RULE = "a keyspace: up to 63 lower-case letters, digits, '-', '_' and '.'"


class Streaming(Model):
    empty_means_on = True

    protocol: Literal["auto", "sse", "chunked", "websocket"] = "auto"
    idle_timeout_seconds: Count = 0
    max_duration_seconds: Count = 0  # 0 is no limit.

    @property
    def effective_idle_timeout(self) -> int:
        return self.idle_timeout_seconds or defaults.STREAM_IDLE_TIMEOUT

    @model_validator(mode="after")
    def _check(self) -> Self:
        if 0 < self.max_duration_seconds < self.idle_timeout_seconds:
            raise InvalidField("maxDurationSeconds", "must be at least idleTimeoutSeconds")
        return self


class Versioning(Model):
    empty_means_on = True

    mode: Literal["auto", "manual"] = "auto"
    retain: Positive = defaults.RETAINED_VERSIONS


class ProvisionedWindow(Model):
    name: Annotated[str, Field(min_length=1, max_length=63)]
    start: Annotated[str, checked_by(Schedule.parse)]
    duration: Duration
    target: Count


class ProvisionedConcurrency(Model):
    target: Positive
    windows: Annotated[tuple[ProvisionedWindow, ...], Field(max_length=32)] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [window.name for window in self.windows]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise InvalidField(f"windows.{index}.name", f"{name!r} is used twice")
        return self


class Sticky(Model):
    source: Literal["header", "queryparam"]
    name: str


class State(Model):
    empty_means_on = True

    keyspace: Annotated[str, shaped_like(KEYSPACE, KEYSPACE_RULE, optional=True)] = ""
    default_ttl: DurationOrZero | None = Field(default=None, alias="defaultTTL")
    max_value_bytes: Annotated[BigCount, zero_means(defaults.STATE_VALUE_BYTES)] = (
        defaults.STATE_VALUE_BYTES
    )
    max_keys: Annotated[BigCount, zero_means(defaults.STATE_KEYS)] = defaults.STATE_KEYS
    backend: str = ""
    sticky: Sticky | None = None


class Tool(Model):
    empty_means_on = True

    description: str
    input_schema: JsonObject | None = None
    tool_name: Annotated[
        str,
        shaped_like(
            "[-_A-Za-z0-9]{1,64}", "a name of up to 64 letters, digits, '-' and '_'", optional=True
        ),
    ] = ""
    alias: OptionalName = ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.description.strip():
            raise InvalidField("description", "is required")
        if self.input_schema is not None and "type" not in self.input_schema:
            raise InvalidField("inputSchema.type", "is required")
        return self
