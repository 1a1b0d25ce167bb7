"""What every resource has: metadata, conditions, and one way in from a user's document."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self

import orjson
from pydantic import AwareDatetime, BeforeValidator, Field, ValidationError

from fissile.model.kinds import KIND_TABLE, KindInfo
from fissile.model.names import check_name
from fissile.model.resources.fields import BigCount, Name, Text, checked_by
from fissile.model.resources.model import Model
from fissile.model.resources.problems import InvalidResource, Problem, problems_of
from fissile.model.resources.reading import Reading

DEFAULT_NAMESPACE = "default"


class Metadata(Model):
    ignored_keys = frozenset({"managedfields", "selflink"})

    name: Name
    namespace: Annotated[str, checked_by(lambda text: check_name(text, "namespace"))] = (
        DEFAULT_NAMESPACE
    )
    uid: str = ""
    resource_version: Text = ""
    generation: BigCount = 0
    creation_timestamp: AwareDatetime | None = None
    labels: dict[str, Text] = Field(default_factory=dict)
    annotations: dict[str, Text] = Field(default_factory=dict)


def _truth_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, bool) else value


class Condition(Model):
    type: str
    status: Annotated[Literal["True", "False", "Unknown"], BeforeValidator(_truth_as_text)]
    reason: str = ""
    message: str = ""
    last_transition_time: AwareDatetime | None = None
    observed_generation: BigCount = 0


def with_condition(
    conditions: Iterable[Condition], condition: Condition, now: datetime | None = None
) -> tuple[Condition, ...]:
    """`conditions`, with `condition` in place of the one of its type.

    The transition time moves only when the status does, so a repeated report changes nothing.
    """
    by_type = {existing.type: existing for existing in conditions}
    previous = by_type.get(condition.type)
    since = condition.last_transition_time or now
    if previous is not None and previous.status == condition.status:
        since = previous.last_transition_time or since
    by_type[condition.type] = condition.model_copy(update={"last_transition_time": since})
    return tuple(by_type.values())


class Status(Model):
    conditions: tuple[Condition, ...] = ()
    observed_generation: BigCount = 0

    def condition(self, condition_type: str) -> Condition | None:
        return next((found for found in self.conditions if found.type == condition_type), None)


class Resource(Model):
    """Each subclass is named exactly as its kind."""

    plural: ClassVar[str]
    noun: ClassVar[str]

    api_version: str
    kind: str
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def key(self) -> str:
        return self.key_for(self.metadata.namespace, self.metadata.name)

    @property
    def owners(self) -> tuple[str, ...]:
        """The roles of the components that act on this resource."""
        return self.info().roles

    @classmethod
    def info(cls) -> KindInfo:
        return KIND_TABLE[cls.__name__]

    @classmethod
    def key_for(cls, namespace: str, name: str) -> str:
        return f"{cls.plural}.{namespace}.{name}"

    @classmethod
    def parse(
        cls, document: object, *, namespace: str = DEFAULT_NAMESPACE, in_specs: bool = False
    ) -> tuple[Self, list[str]]:
        """Read a document that a user wrote, and return it with the warnings that it deserves.

        Unlike `model_validate`, which is for what `to_json` wrote, this takes keys in any case,
        placeholders and short forms. `namespace` applies when the document names none.
        `in_specs` allows `archive://` URLs. Raises `InvalidResource`, which is an `Invalid`.
        """
        metadata = entry(document, "metadata")
        name, own = entry(metadata, "name"), entry(metadata, "namespace")
        subject = f"{cls.noun} {name[:64]!r}" if name and isinstance(name, str) else cls.noun
        reading = Reading(own if own and isinstance(own, str) else namespace)
        try:
            fields = reading.respell(cls, document)
            if isinstance(fields, dict) and isinstance(fields.setdefault("metadata", {}), dict):
                fields["metadata"].setdefault("namespace", namespace)
            resource = cls.model_validate(fields, context={"in_specs": in_specs})
        except ValidationError as error:
            reading.problems += problems_of(error)
        except RecursionError:
            reading.problems.append(Problem((), "it is nested too deeply"))
        else:
            reading.problems += resource._storage_problems()
        if reading.problems:
            raise InvalidResource(subject, reading.problems)
        return resource, [*reading.warnings, *resource.advice()]

    def advice(self) -> Iterator[str]:
        """Warnings about settings that are legal, but will not do what they seem to."""
        yield from ()

    def check_update(self, previous: Self) -> None:
        """Raise `Invalid` if this changes something in `previous` that is immutable."""

    def _storage_problems(self) -> list[Problem]:
        try:
            orjson.dumps(self.to_json())
        except (TypeError, ValueError):
            message = "it holds broken Unicode, a number over 64 bits, or too deep a nesting"
            return [Problem((), message)]
        return []


class FissionResource(Resource):
    api_version: Literal["fission.io/v1"] = "fission.io/v1"


def entry(mapping: object, key: str) -> Any:
    """The value under `key` in any case, in something that may not be a mapping at all."""
    if not isinstance(mapping, Mapping):
        return None
    found = [value for name, value in mapping.items() if str(name).lower() == key.lower()]
    return next((value for value in reversed(found) if value), None)
