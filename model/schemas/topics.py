"""The schemas of topics, as the plans have them."""

from typing import Any

from fissile.model.errors import Invalid
from fissile.model.plans import EventSchema
from fissile.model.schemas.examples import example_of
from fissile.model.schemas.schema import Schema, read_json


class TopicSchemas:
    def __init__(self) -> None:
        # By topic, and then by key. A topic with no schema is absent.
        self.typed: dict[str, dict[str, EventSchema]] = {}
        self._compiled: dict[str, Schema] = {}

    def note(self, old: object, new: object) -> None:
        """A plan has changed."""
        if isinstance(old, EventSchema):
            self._compiled.pop(old.key, None)
            del self.typed[old.topic][old.key]
            if not self.typed[old.topic]:
                del self.typed[old.topic]
        if isinstance(new, EventSchema):
            self.typed.setdefault(new.topic, {})[new.key] = new

    def check(self, topic: str, body: bytes) -> None:
        """Raises `Invalid` for an event that breaks a schema of its topic."""
        plans = self.typed.get(topic)
        if plans is None:
            return
        try:
            value = read_json(body)
        except Invalid as error:
            raise _refusal(topic, str(error)) from None
        for plan in plans.values():
            if problem := self._schema(plan).problem(value):
                whose = f" {plan.namespace}/{plan.name}" if len(plans) > 1 else ""
                raise _refusal(topic, problem, whose)

    def example(self, topic: str) -> Any:
        """A value that the topic would take, or None if none was found."""
        schemas = [self._schema(plan) for plan in self.typed.get(topic, {}).values()]
        guesses = [example_of(schema.document) for schema in schemas]
        joined = {k: v for it in guesses if isinstance(it, dict) for k, v in it.items()}
        fitting = (it for it in (*guesses, joined) if not any(s.problem(it) for s in schemas))
        return next(fitting, None) if schemas else None

    def _schema(self, plan: EventSchema) -> Schema:
        key = plan.key
        if key not in self._compiled:
            self._compiled[key] = Schema(plan.document)
        return self._compiled[key]


def _refusal(topic: str, problem: str, whose: str = "") -> Invalid:
    return Invalid(
        f"the event does not fit the schema{whose} of topic {topic!r}: {problem}; "
        f"see `fissile topic info {topic}`"
    )
